"""Finds the lines of a log that tell of an error, and orders them by how likely the cause is."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from subagents.base.text import PIECE, plain_spaces, split_into_pieces

# A line that has none of these is not looked at.
_CLUES = (
    "err", "fail", "fatal", "panic", "exception", "traceback", "fault", "denied", "refused",
    "timed out", "killed", "cannot", "not found", "undefined", "critical", "abort", "caused by",
    "e   ", "not ok", "assert", "expected", "received", "sigsegv", "sigabrt", "dumped",
    "data race", "no space", "no such file", "of memory", "quota exceeded", "already in use",
    "●", "✕", "✖", "✗", "✘", "╰─▶",
)  # fmt: skip
# From the surest sign of the cause to the weakest. Passing tests log errors too, so a test
# runner's verdict and a crash come before them.
SIGNS = (
    re.compile(
        r"--- FAIL|(?<![^\s\[])FAIL(?:ED|URE)?(?![^\s\]:!])|\.\.\.Failed$|^\s*not ok |^E   "
        r"|● (?!Console)|[✕✖✗✘] |\bpanic(?::|ked at)|Segmentation fault|SIGSEGV|SIGABRT|core dumped"
        r"|Fatal Python error|ERROR: \w+Sanitizer|DATA RACE|<<< ERROR|##\[error\]"
    ),
    re.compile(
        r"Traceback \(most|\b(?:FATAL|[Ff]atal(?: error)?:)|(?:Error|Exception)(?::| in thread|$)"
        r"|\berror(?:\[\w+\]| [A-Z]+\d+)?:|Caused by:|Assertion .{0,200}failed|undefined reference"
        r"|^\s*(?:Expected|Received)(?: \w+)?:|Error \[\w+\]:|╰─▶ "
    ),
    re.compile(
        r"\b(?:ERROR|ERR[!_]|CRITICAL|Killed|npm error)|\[error\]|level\W{1,4}error|No such file"
        r"|[Nn]o space left|[Oo]ut of memory|quota exceeded|already in use|command not found"
    ),
    re.compile(
        r"(?<!\b0 )(?<!\bno )\b(?:errors?|fail(?:ed|ures?)?|exception|denied|refused|timed out"
        r"|killed|cannot|not found|undefined|aborted)\b(?![=:] ?0)",
        re.IGNORECASE,
    ),
)
_PASSED = re.compile(
    r"\s*(?:[✓✔√]|ok |PASS|--- PASS|=== RUN|XFAIL)|.{0,300}(?: PASSED|\.\.\. ok$|\(0 errors)"
)
_WORD = re.compile(r"[^\W\d]+")
_DIGITS = b"0123456789"
_MOST_ERRORS = 2000
# This many errors that begin alike are shown before all other kinds have had their turn.
_OF_A_KIND = 4
# Errors are of one kind if these first words, within this many characters of the sign, are equal.
_OPENING_WORDS = 3
_OPENING_WIDTH = 60
# A sign starts at most this far before its clue, and ends at most this far after it.
_BEFORE_CLUE = 20
_AFTER_CLUE = 220

# This gives what `find_sign` finds in a log's line, by the line's number.
SignOnLine = Callable[[int], re.Match[str] | None]


@dataclass(frozen=True)
class ErrorLines:
    """The lines of a log that tell of an error."""

    # Line numbers, the likeliest cause first.
    likely: list[int]
    # These only have a word like "failed", are more of one kind, or follow the failing step.
    doubtful: list[int]
    # For each of those lines, how many others differ from it in digits at most.
    repeats: dict[int, int]


def shape_of(line: str) -> int:
    """Return a hash that is the same for lines that differ only in their digits."""
    return hash(line.encode("utf-8", "replace").translate(None, _DIGITS))


def find_sign(line: str) -> re.Match[str] | None:
    """Return the first match of the surest of `SIGNS` that a line has."""
    # The signs are slow to search for, so a long line is searched only near its clues.
    is_long = len(line) > _AFTER_CLUE
    spans = list(_spans_with_clues(line)) if is_long else [(0, len(line))]
    for sign in SIGNS:
        for start, end in spans:
            match = sign.search(line, start, end + _AFTER_CLUE)
            # A match beyond the span may have taken the search's end for the line's.
            if match and match.start() <= end:
                return match
    return None


def _spans_with_clues(line: str) -> Iterator[tuple[int, int]]:
    """Yield the first and last index of each part of a line in which a sign may start.

    As among lines, a place is passed over if it differs from an earlier one only in its digits.
    """
    seen_shapes = set()
    for offset in range(0, len(line), PIECE):
        # Some signs take in a line's indentation, so the first span starts where the line does.
        start = offset
        end = offset
        for index in _clue_indexes(line[offset : offset + PIECE + _AFTER_CLUE]):
            position = offset + index
            shape = shape_of(line[max(0, position - _BEFORE_CLUE) : position + _AFTER_CLUE])
            if shape in seen_shapes:
                continue
            seen_shapes.add(shape)
            if position > end + _AFTER_CLUE:
                yield start, end
                start = position - _BEFORE_CLUE
            end = position
        yield start, end


def _clue_indexes(text: str) -> list[int]:
    """Return where the clues in `text` start, in order."""
    # This is the only letter that gets longer in lower case, which would shift the indexes.
    lowered = text.replace("İ", "I").lower()
    indexes = []
    for clue in _clues_in(lowered):
        indexes += [match.start() for match in re.finditer(re.escape(clue), lowered)]
    return sorted(indexes)


def _clues_in(lowered: str) -> list[str]:
    # Plain substring search is many times faster than a regular expression.
    return [clue for clue in _CLUES if clue in lowered]


def find_errors(text: str, step_end: int, sign_on_line: SignOnLine) -> ErrorLines:
    """Return the errors in a log. `step_end` is the number of the failing step's last line."""
    # For each of SIGNS, these are the first words of each match, by line number.
    openings_by_sign: list[dict[int, str]] = [{} for _ in SIGNS]
    shape_counts: Counter[int] = Counter()
    shapes = {}
    for number, line, shape in _lines_with_clues(text):
        shape_counts[shape] += 1
        if shape_counts[shape] > 1 or _PASSED.match(line):
            continue
        match = sign_on_line(number)
        if match:
            start = match.start()
            words = _WORD.findall(match.string, start, start + _OPENING_WIDTH)
            openings = openings_by_sign[SIGNS.index(match.re)]
            openings[number] = " ".join(words[:_OPENING_WORDS])
            shapes[number] = shape
    likely, doubtful = _rank_errors(openings_by_sign, step_end)
    repeats = {number: shape_counts[shapes[number]] - 1 for number in likely + doubtful}
    return ErrorLines(likely, doubtful, repeats)


def _rank_errors(
    openings_by_sign: list[dict[int, str]], step_end: int
) -> tuple[list[int], list[int]]:
    """Return the line numbers of the likely errors and of the doubtful ones, the best first.

    `openings_by_sign` has, for each of SIGNS, the first words of its matches by line number.
    `step_end` is the number of the failing step's last line.
    """
    likely: list[int] = []
    weak: list[int] = []
    repeated: list[int] = []
    weak_and_repeated: list[int] = []
    after_step: list[int] = []
    for index, openings in enumerate(openings_by_sign):
        is_weakest_sign = index == len(SIGNS) - 1
        first_of_kind = weak if is_weakest_sign else likely
        more_of_kind = weak_and_repeated if is_weakest_sign else repeated
        count_by_opening: Counter[str] = Counter()
        for number in _from_both_ends([number for number in openings if number <= step_end]):
            count_by_opening[openings[number]] += 1
            if count_by_opening[openings[number]] <= _OF_A_KIND:
                first_of_kind.append(number)
            else:
                more_of_kind.append(number)
        after_step += (number for number in openings if number > step_end)
    doubtful = []
    for group in (weak, repeated, weak_and_repeated, after_step):
        doubtful += group[:_MOST_ERRORS]
    return likely[:_MOST_ERRORS], doubtful


def _lines_with_clues(text: str) -> Iterator[tuple[int, str, int]]:
    """Yield the number, text and shape of each line that holds one of `_CLUES`.

    A very long line comes in several pieces.
    """
    start = 0
    for piece in map(plain_spaces, split_into_pieces(text)):
        lowered = piece.lower()
        clues = _clues_in(lowered)
        if clues:
            lines = piece.split("\n")
            lowered_lines = lowered.split("\n")
            indexes: set[int] = set()
            for clue in clues:
                indexes.update(index for index, line in enumerate(lowered_lines) if clue in line)
            for index in sorted(indexes):
                # Every traceback begins with the same line, so its shape includes the next.
                size = 2 if "Traceback" in lines[index] else 1
                yield start + index, lines[index], shape_of("".join(lines[index : index + size]))
        start += piece.count("\n")


def _from_both_ends(numbers: list[int]) -> Iterator[int]:
    """Yield the last number, the first, the last but one, and so on.

    A crash is the last error of a log, and a failed build's cause is the first.
    """
    for step in range(len(numbers)):
        yield numbers[step // 2] if step % 2 else numbers[-1 - step // 2]
