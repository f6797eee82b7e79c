"""Finding the error in a log that is too long to send whole."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice

from subagents.base.logs import clean_log
from subagents.base.text import Lines, pieces_of, plain_spaces
from subagents.inputs.lines import quote, search
from subagents.inputs.logs.signs import SIGNS, Errors, find_errors, shape_of
from subagents.runner.sizing import count_tokens
from subagents.secrets.redaction import Redactor

# What a runner says when a step fails. Uploads and cleaning up may follow for thousands of lines.
_STEP_END = re.compile(
    r"\n(?:##\[error\]|Error: Process completed|ERROR: Job failed|Exited with code"
    r'|The command ".{1,500}" (?:failed and )?exited with [1-9])'
)
# A service's or a level's name may stand before each line of a trace.
_LABEL = re.compile(r"[\w.-]{1,40} +\| |\[[A-Z]{4,7}\] |[\w@/.-]{1,40}:[\w:-]{1,20}: ")
_TRACE_LINE = re.compile(r"\s|$|at |goroutine |Caused by|#\d+ |E |[\w./*()]+\(.*\)$|\d+ +\|")
# pytest and `go test -v` give their verdict below what they have to say.
_VERDICT = re.compile(r"\s*--- FAIL|E   ")
_TEST_START = re.compile(r"=== RUN|_+ .* _+$")
_WIDTH = 1000
_LONGEST_TRACE = 2000
_LONGEST_WALK = 20_000
_GAP_TOKENS = 10
_NOTE_TOKENS = 14
# Fewer repeated tokens than this are sent again, so that a block reads as it was written.
_SHORT_REPEAT = 40


@dataclass(frozen=True)
class Excerpt:
    # Redacted, with a mark for every gap.
    text: str
    # Completes "Not read: …"; empty when it is whole.
    left_out: str = ""


class Log:
    """Slow on a large text, so use it off the event loop."""

    def __init__(self, text: str, redact: Redactor) -> None:
        self.text = clean_log(text)
        self._redact = redact
        self._lines = Lines(self.text.rstrip("\n"))

    def excerpt(self, tokens: int) -> Excerpt:
        """All of it if that fits; else the failing step's end, and errors with their blocks."""
        if len(self.text) <= tokens * 3:
            whole = self._redact(self.text)
            if count_tokens(whole) <= tokens:
                return Excerpt(whole)
        total = len(self._lines)
        errors = self._errors
        width = max(min(_WIDTH, tokens // 4), tokens // total)
        kept = _Selection(self._lines, self._redact, width, errors.repeats)
        ending = range(self._step_end, max(-1, self._step_end - _LONGEST_WALK), -1)

        def keep_blocks(numbers: list[int], limit: float, parts: int) -> None:
            for number in numbers:
                if kept.tokens > limit - _GAP_TOKENS * 3:
                    break
                share = min(limit, kept.tokens + tokens * 0.4)
                for part in islice(self._block(number), parts):
                    kept.add(part, share)

        kept.add(ending[:1], tokens)
        kept.add(ending, tokens * 0.2, alike=3)
        kept.add(self._titles(), tokens * 0.25)
        # Each error gets its first lines before any gets all of its own.
        keep_blocks(errors.likely, tokens * 0.5, parts=1)
        keep_blocks(errors.likely, tokens * 0.8, parts=4)
        keep_blocks(errors.likely, tokens * 0.8, parts=5)
        kept.add(ending[:150], min(tokens * 0.9, kept.tokens + tokens * 0.25), alike=3)
        keep_blocks(errors.doubtful, tokens * 0.9, parts=4)
        kept.add(range(min(total, 3)), tokens * 0.93)
        kept.add(ending, tokens, alike=3)
        kept.add(ending, tokens)
        kept.add(range(self._step_end, min(total, self._step_end + _LONGEST_WALK)), tokens)
        text = "\n".join(kept.with_gaps())
        if len(kept.lines) == total:
            return Excerpt(text, "parts of long lines" * any(len(it) > width for it in self._lines))
        what = "away from the errors and the end" if errors.repeats else "before the end"
        return Excerpt(text, f"{total - len(kept.lines):,} of {total:,} lines, {what}")

    @cached_property
    def _errors(self) -> Errors:
        return find_errors(self.text, self._step_end)

    @cached_property
    def _step_end(self) -> int:
        last = len(self._lines) - 1
        start = 0
        for piece in pieces_of(self.text):
            found = list(_STEP_END.finditer(f"\n{piece}"))
            if found:
                last = start + piece.count("\n", 0, found[-1].start())
            start += piece.count("\n")
        return last

    def _titles(self) -> Iterator[int]:
        """The lines in which GitHub names the job, and the command of the failing step."""
        above = range(self._step_end, max(-1, self._step_end - _LONGEST_WALK), -1)
        for title, numbers in (("Complete job name: ", range(200)), ("Run ", above)):
            lines = (n for n in numbers if n < len(self._lines))
            yield from [n for n in lines if self._lines[n].startswith(title)][:1]

    def _block(self, error: int) -> Iterator[range]:
        """In parts: an error's start, the end of what hangs under it, its lead-up, the rest."""
        end = error + 1
        limit = min(len(self._lines), error + _LONGEST_TRACE)
        # A message may have a few lines, and one line at the margin does not end a trace.
        while any(map(self._hangs, range(end, min(limit, max(end + 2, error + 5))))):
            end += 1
        start = max(0, error - 4)
        if _VERDICT.match(self._bare(error)):
            above = range(error - 1, max(-1, error - 40), -1)
            start = next((n for n in above if _TEST_START.match(self._bare(n))), start)
        last = min(end + 1, len(self._lines) - 1)
        yield range(error, min(last + 1, error + 5))
        yield range(last, max(error, last - 10), -1)
        yield range(error - 1, start - 1, -1)
        yield range(error, min(last + 1, error + 30))
        yield range(error, last + 1)

    def _hangs(self, number: int) -> bool:
        return bool(_TRACE_LINE.match(self._bare(number)))

    def _bare(self, number: int) -> str:
        line = plain_spaces(self._lines[number][:200])
        label = _LABEL.match(line)
        return line[label.end() :] if label else line


def failing_lines(output: str, redact: Redactor, tokens: int = 250) -> str:
    """The little of a test run's output that a message has room for."""
    return Log(output, redact).excerpt(tokens).text.strip("\n")


class _Selection:
    """The lines chosen so far. What repeats them is counted instead."""

    def __init__(self, lines: Lines, redact: Redactor, width: int, repeats: dict[int, int]) -> None:
        self.lines: dict[int, str] = {}
        self.tokens = _GAP_TOKENS
        self._all = lines
        self._redact = redact
        self._width = width
        self._repeats = repeats
        self._quote = cache(self._quoted)
        self._texts: set[str] = set()
        self._shapes: Counter[int] = Counter()

    def add(self, numbers: Iterable[int], limit: float, alike: int | None = None) -> None:
        """As many as fit under `limit`, but only `alike` of the lines that differ in digits."""
        skipped: list[int] = []
        for number in numbers:
            line = self._all[number][: self._width * 2]
            is_new = number not in self.lines
            is_common = alike is not None and self._shapes[shape_of(line)] >= alike
            if is_new and (line in self._texts or is_common):
                skipped.append(number)
                continue
            if skipped and not self._is_short(skipped):
                skipped = []
            if not all(self._keep(one, limit) for one in [*skipped, number]):
                return
            skipped = []
        if self._is_short(skipped):
            all(self._keep(one, limit) for one in skipped)

    def _is_short(self, numbers: list[int]) -> bool:
        texts = (self._all[number][: self._width] for number in numbers)
        return len(numbers) < 8 and sum(map(count_tokens, texts)) < _SHORT_REPEAT

    def _keep(self, number: int, limit: float) -> bool:
        if number in self.lines:
            return True
        line = self._all[number]
        quoted = self._quote(number)
        neighbours = (number - 1 in self.lines) + (number + 1 in self.lines)
        cost = count_tokens(quoted) + 1 + _GAP_TOKENS * (1 - neighbours)
        repeats = self._repeats.get(number, 0)
        if repeats > 2 and len(line) > 15:
            quoted += f" [and {repeats:,} more like it]"
            cost += _NOTE_TOKENS
        if self.tokens + cost > limit:
            return False
        self.lines[number] = quoted
        self.tokens = self.tokens + cost
        self._texts.add(line[: self._width * 2])
        self._shapes[shape_of(line[: self._width * 2])] += 1
        return True

    def _quoted(self, number: int) -> str:
        line = self._all[number]
        signs = SIGNS if len(line) > self._width else ()
        focus = next((sign for sign in signs if search(sign, line)), None)
        # A line that is too long anyway, and names no error, is a command or a list.
        is_filler = signs and not focus and self._repeats
        return quote(line, self._redact, self._width // (5 if is_filler else 1), focus)

    def with_gaps(self) -> Iterator[str]:
        previous = -1
        total = len(self._all)
        for number in (*sorted(self.lines), total):
            if number - previous > 1:
                yield f"[{number - previous - 1} lines left out]"
            if number < total:
                yield self.lines[number]
            previous = number
