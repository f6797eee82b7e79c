"""Which lines of a log tell of an error, and which of them most likely tell of its cause."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from subagents.base.text import pieces_of, plain_spaces

# A line that has none of these is not looked at.
_CLUES = (
    *("err", "fail", "fatal", "panic", "exception", "traceback", "fault", "denied", "refused"),
    *("timed out", "killed", "cannot", "not found", "undefined", "critical", "abort", "caused by"),
    *("e   ", "not ok", "assert", "expected", "received", "sigsegv", "dumped", "data race"),
    *("no space", "no such file", "of memory", "quota exceeded", "already in use"),
    *("●", "✕", "✖", "✗", "✘"),
)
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
        r"|^\s*(?:Expected|Received)(?: \w+)?:|Error \[\w+\]:"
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
# So many errors that begin alike are shown before all other kinds have had their turn.
_OF_A_KIND = 4


@dataclass(frozen=True)
class Errors:
    # Line numbers, the likeliest cause first.
    likely: list[int]
    # Those that only have a word like "failed", are more of one kind, or follow the failing step.
    doubtful: list[int]
    # How many lines differ from this one in digits at most.
    repeats: dict[int, int]


def shape_of(line: str) -> int:
    return hash(line.encode("utf-8", "replace").translate(None, _DIGITS))


def find_errors(text: str, last: int) -> Errors:
    """`last` is the number of the failing step's last line."""
    by_sign: list[dict[int, str]] = [{} for _ in SIGNS]
    times: Counter[int] = Counter()
    shapes = {}
    for number, line, shape in _lines_with_clues(text):
        times[shape] += 1
        if times[shape] == 1 and not _PASSED.match(line):
            for kinds, sign in zip(by_sign, SIGNS, strict=True):
                found = sign.search(line)
                if found:
                    start = found.start()
                    kinds[number] = " ".join(_WORD.findall(line, start, start + 60)[:3])
                    shapes[number] = shape
                    break
    turns: dict[int, list[int]] = defaultdict(list)
    for rank, kinds in enumerate(by_sign):
        seen: Counter[str] = Counter()
        for number in _from_both_ends([number for number in kinds if number <= last]):
            seen[kinds[number]] += 1
            is_weak = rank == len(SIGNS) - 1
            turn = 2 if seen[kinds[number]] > _OF_A_KIND else int(is_weak)
            turns[turn + (turn == 2 and is_weak)].append(number)
        turns[4] += (number for number in kinds if number > last)
    likely = turns[0][:_MOST_ERRORS]
    doubtful = [number for turn in (1, 2, 3, 4) for number in turns[turn][:_MOST_ERRORS]]
    repeats = {number: times[shapes[number]] - 1 for number in likely + doubtful}
    return Errors(likely, doubtful, repeats)


def _lines_with_clues(text: str) -> Iterator[tuple[int, str, int]]:
    """Each with its number and shape. A very long line comes in several pieces."""
    start = 0
    for piece in map(plain_spaces, pieces_of(text)):
        # Plain substring search is many times faster than a regular expression.
        lowered = piece.lower()
        clues = [clue for clue in _CLUES if clue in lowered]
        if clues:
            batch = piece.split("\n")
            rows = lowered.split("\n")
            for at in sorted({at for clue in clues for at, row in enumerate(rows) if clue in row}):
                # Every traceback begins with the same line.
                size = 2 if "Traceback" in batch[at] else 1
                yield start + at, batch[at], shape_of("".join(batch[at : at + size]))
        start += piece.count("\n")


def _from_both_ends(numbers: list[int]) -> Iterator[int]:
    """A crash is the last error of a log, and a failed build's cause is the first."""
    for step in range(len(numbers)):
        yield numbers[step // 2] if step % 2 else numbers[-1 - step // 2]
