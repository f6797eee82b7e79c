"""Finding the error in a log that is too long to send whole."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from subagents.base.text import Lines, pieces_of
from subagents.inputs.lines import quote, search
from subagents.runner.sizing import count_tokens
from subagents.secrets.redaction import Redactor

_CLUES = (
    *("err", "fail", "fatal", "panic", "exception", "traceback", "fault", "denied", "refused"),
    *("timed out", "killed", "cannot", "not found", "undefined", "critical", "abort", "caused by"),
)
# From the surest sign of the cause to the weakest.
_SIGNS = (
    re.compile(
        r"Traceback \(most|\bpanic(?::|ked at)|\b(?:FATAL|[Ff]atal(?: error)?:)|Segmentation fault"
        r"|(?:Error|Exception)(?::| in thread|$)|\berror(?:\[E\d+\]| [A-Z]+\d+)?:|Caused by:"
    ),
    re.compile(r"\b(?:ERROR|ERR!|CRITICAL|FAIL(?:ED|URE)?|Killed)|\[error\]|level\W{1,4}error"),
    re.compile(
        r"(?<!\b0 )(?<!\bno )\b(?:errors?|fail(?:ed|ures?)?|exception|denied|refused|timed out"
        r"|killed|cannot|not found|undefined|aborted)\b(?![=:] ?0)",
        re.IGNORECASE,
    ),
)
_TRACE_LINE = re.compile(r"(?:\S{8,35} )?(?:\s|at |goroutine |Caused by|[\w./*]+\(.*\)$)|$")
_DIGITS = b"0123456789"
_WIDTH, _MOST_ERRORS, _LONGEST_TRACE = 500, 2000, 2000
_GAP_TOKENS = 12


@dataclass(frozen=True)
class Excerpt:
    # Redacted, with a mark for every gap.
    text: str
    # Completes "Not read: …"; empty when it is whole.
    left_out: str = ""


class Log:
    """Slow on a large text, so use it off the event loop."""

    def __init__(self, text: str, redact: Redactor) -> None:
        self._text, self._redact = text, redact
        self._lines = Lines(text.rstrip("\n"))
        self._errors: list[int] | None = None

    def excerpt(self, tokens: int) -> Excerpt:
        """All of it if that fits; else its errors with their traces, its start and its end."""
        if len(self._text) <= tokens * 3:
            whole = self._redact(self._text)
            if count_tokens(whole) <= tokens:
                return Excerpt(whole)
        if self._errors is None:
            self._errors = _find_errors(self._text)
        total = len(self._lines)
        kept: dict[int, str] = {}
        width = max(_WIDTH, tokens // total)
        used = _GAP_TOKENS

        def keep(numbers: Iterable[int], limit: float) -> None:
            nonlocal used
            for number in numbers:
                if 0 <= number < total and number not in kept:
                    line = self._quote(self._lines[number], width)
                    is_apart = number - 1 not in kept and number + 1 not in kept
                    cost = count_tokens(line) + 1 + _GAP_TOKENS * is_apart
                    if used + cost > limit:
                        return
                    kept[number], used = line, used + cost

        keep(islice(reversed(range(total)), 10), tokens * 0.15 if self._errors else tokens)
        for error in self._errors:
            if used > tokens * 0.85:
                break
            keep(self._around(error), tokens * 0.9)
        keep(range(5), tokens)
        keep(reversed(range(total)), tokens)
        if len(kept) == total:
            is_cut = any(len(line) > width for line in self._lines)
            return Excerpt("\n".join(_with_gaps(kept, total)), "parts of long lines" * is_cut)
        what = "away from the errors and the end" if self._errors else "before the end"
        left_out = f"{total - len(kept):,} of {total:,} lines, {what}"
        return Excerpt("\n".join(_with_gaps(kept, total)), left_out)

    def _quote(self, line: str, width: int) -> str:
        signs = _SIGNS if len(line) > width else ()
        return quote(line, self._redact, width, next((s for s in signs if search(s, line)), None))

    def _around(self, error: int) -> Iterator[int]:
        """An error's line, both ends of the trace under it, and a little before and after."""
        end, limit = error + 1, min(len(self._lines), error + _LONGEST_TRACE)
        while end < limit and _TRACE_LINE.match(self._lines[end][:_WIDTH]):
            end += 1
        yield error
        yield from range(end, max(error, end - 12), -1)
        yield from range(error + 1, min(end + 3, error + 24))
        yield from range(error - 1, error - 6, -1)


def _find_errors(text: str) -> list[int]:
    """Line numbers, the likeliest cause first. Lines that differ only in digits count once."""
    by_sign: list[list[int]] = [[] for _ in _SIGNS]
    seen: set[int] = set()
    start = 0
    for piece in pieces_of(text):
        batch = piece.split("\n")
        # Plain substring search is many times faster than a regular expression.
        lowered = piece.lower()
        clues = [clue for clue in _CLUES if clue in lowered]
        rows = lowered.split("\n") if clues else []
        for offset in sorted({at for clue in clues for at, row in enumerate(rows) if clue in row}):
            line, after = batch[offset], batch[offset + 1 : offset + 2]
            shape = line + "".join(after) if "Traceback" in line else line
            if (key := hash(shape.encode("utf-8", "replace").translate(None, _DIGITS))) not in seen:
                seen.add(key)
                rank = next((n for n, sign in enumerate(_SIGNS) if sign.search(line)), None)
                # A very long line comes in several pieces.
                if rank is not None and start + offset not in by_sign[rank][-1:]:
                    by_sign[rank].append(start + offset)
        start += len(batch) - 1
    return list(islice((n for numbers in by_sign for n in _from_both_ends(numbers)), _MOST_ERRORS))


def _from_both_ends(numbers: list[int]) -> Iterator[int]:
    """A crash is the last error of a log, and a failed build's cause is the first."""
    for step in range(len(numbers)):
        yield numbers[step // 2] if step % 2 else numbers[-1 - step // 2]


def _with_gaps(kept: dict[int, str], total: int) -> Iterator[str]:
    previous = -1
    for number in (*sorted(kept), total):
        if number - previous > 1:
            yield f"[{number - previous - 1} lines left out]"
        if number < total:
            yield kept[number]
        previous = number
