"""A command's output as an agent reads it: without progress, and with the failure first."""

import re

from subagents.base.text import count, shorten, split_into_pieces
from subagents.inputs.logs import failing_lines
from subagents.inputs.logs.signs import SIGNS
from subagents.runner.sizing import CHARACTERS_PER_TOKEN
from subagents.secrets.redaction import Redactor

_PERCENT = r" *\[ *\d{1,3}%\]"


def _whole_lines(*patterns: str) -> re.Pattern[str]:
    """Return a regex for lines that match one of `patterns`, each with the newline before it."""
    return re.compile(rf"\n(?:{'|'.join(patterns)})(?=\n)")


# These patterns are narrow, because a command may also print a file or a program's data.
_PROGRESS = _whole_lines(
    rf"(?:\S{{1,300}} )?[.sxX]++{_PERCENT}",  # pytest
    r"\.[.i]*+ \d+/\d+",  # cargo test --quiet
    r"[.sxFE*]++(?=\n(?:={70}\n|-{70}\n|\nFailures:|\nFinished in ))",  # unittest and RSpec
    r" {1,5}(?:Compiling|Checking|Downloaded) [\w-]+ v\d.*",  # cargo
    r" *━{5}[━╸╺ ]*+[\d.]+/[\d.]+ [kMG]?B.*",  # pip
    r"Progress: resolved \d+, reused .*",  # pnpm
    r"(?:[\w .-]{1,60}: )? {0,2}\d{1,3}%\|[^|\n]*+\| [\w./]+ \[[^\]\n]*+\]",  # tqdm
)
# Until pytest has printed its summary, these lines are all that tells of a failure.
_PYTEST_FAILURE_MARKS = _whole_lines(
    rf"(?:\S{{1,300}} )?[.sxXFE]++{_PERCENT}", rf"\S.{{0,500}} (?:FAILED|ERROR){_PERCENT}"
)
_PASSED_TESTS = _whole_lines(
    rf"\S.{{0,500}} PASSED{_PERCENT}",  # pytest
    r"\[gw\d+\] \[ *\d+%\] PASSED .*",  # pytest-xdist
    r"test.{1,500} \.\.\. ok",  # cargo and unittest
    r" *+[✓✔√] .*|PASS +\S+\.\w+(?: \(.*\))?",  # Jest, Vitest, Mocha and Node
    r"(?: *+# Subtest: .*\n)? *+ok \d+ - .*(?:\n +---(?:\n +\w+: .*){1,3}\n +\.\.\.)?",  # TAP
    r"(?:=== RUN .*\n)? *+--- PASS: .*",  # Go
)
# TAP needs no dash after a test's number. Such a line counts only in output that is plainly TAP.
_TAP_MARK = re.compile(r"^(?:TAP version \d+|1\.\.\d+)$", re.MULTILINE)
_PASSED_TAP_TESTS = _whole_lines(
    r"# .*(?:\nok \d+ .*)++(?=\n# |\n\n1\.\.)",  # tape's heading, if all under it passed
    r"ok \d+ .*",
)
# A text that a carriage return wrote over is an earlier state of a meter if it matches this.
_METER = re.compile(r"\d ?%|\d/\d|\d ?[kKMG]i?B|--:--|^\W*$")
_FAILURE_HEADING = re.compile(r"=+ (?:FAILURES|ERRORS) =+$|=== RUN ")
_SURE_SIGNS = SIGNS[:2]
# Only this much of a line is examined for a sign of failure.
_EXAMINED_WIDTH = 1000
_LEAD_UP_LINES = 4
# Fewer lines than this are neither moved nor left out as a repeat.
_FEWEST_MOVED_LINES = 4
_FEWEST_REPEATED_LINES = 8
_LONGEST_QUOTE = 60
# This many characters are kept free for the notes on what was left out and moved.
_ROOM_FOR_NOTES = 100


def without_progress(output: str, *, keep_passed_tests: bool = False) -> str:
    """Return output without progress dots, bars and passed tests, and with a count of those."""
    lines, note = _remove_progress(output, keep_passed_tests=keep_passed_tests)
    return "\n".join(filter(None, [note, lines]))


def failure_first(output: str, redact: Redactor, most_characters: int) -> str:
    """Return a failed command's output, starting at its first failure, without progress or repeats.

    `output` must be redacted. If it is too long, its errors and its end are kept. This is slow on
    a large text, so call it off the event loop.
    """
    text, note = _remove_progress(output, keep_passed_tests=False)
    if len(text) > most_characters:
        room = most_characters - _ROOM_FOR_NOTES
        tokens = int(room / CHARACTERS_PER_TOKEN)
        text = failing_lines(text, redact, tokens, most_characters=room)
    lines = text.split("\n")
    start = _failure_start(lines)
    if start >= _FEWEST_MOVED_LINES:
        lines = [*lines[start:], "[Before the failure, it printed:]", *lines[:start]]
    return "\n".join([*_without_repeats(lines), note]).strip("\n")


def _remove_progress(output: str, *, keep_passed_tests: bool) -> tuple[str, str]:
    """Return the output without its progress, and a note if that took any lines."""
    if "\r" in output:
        output = "\n".join(map(_without_redrawn_meters, output.split("\n")))
    patterns = [_PROGRESS]
    if "= short test summary info =" in output:
        patterns.append(_PYTEST_FAILURE_MARKS)
    if not keep_passed_tests:
        patterns.append(_PASSED_TESTS)
        if _TAP_MARK.search(output):
            patterns.append(_PASSED_TAP_TESTS)
    text = "".join(_without_lines(patterns, piece) for piece in split_into_pieces(f"{output}\n"))
    text = f"\n{text}"
    removed = output.count("\n") + 2 - text.count("\n")
    note = f"[{count(removed, 'line')} of progress left out]" if removed else ""
    return text[1:-1], note


def _without_lines(patterns: list[re.Pattern[str]], piece: str) -> str:
    """Return a piece of the output without the lines that match any of the patterns."""
    text = f"\n{piece}"
    for pattern in patterns:
        text = pattern.sub("", text)
    return text[1:]


def _without_redrawn_meters(line: str) -> str:
    """Return what a line ended as, after any text written over that was more than a meter."""
    *earlier, last = line.rstrip("\r").split("\r")
    kept = [text for text in earlier if _tells_of_failure(text) or not _METER.search(text)]
    return "\n".join([*dict.fromkeys(kept), last])


def _tells_of_failure(line: str) -> bool:
    return any(sign.search(line, 0, _EXAMINED_WIDTH) for sign in _SURE_SIGNS)


def _failure_start(lines: list[str]) -> int:
    """Return the index of the line at which the first failure begins, or 0 if there is none."""
    for index, line in enumerate(lines):
        if _FAILURE_HEADING.match(line):
            return index
        if _tells_of_failure(line):
            return max(index - _LEAD_UP_LINES, 0)
    return 0


def _without_repeats(lines: list[str]) -> list[str]:
    """Return `lines` with a note in place of each long run of them that has come before."""
    first_seen: dict[tuple[str, ...], int] = {}
    kept = []
    index = 0
    while index < len(lines):
        opening = tuple(lines[index : index + _FEWEST_REPEATED_LINES])
        earlier = first_seen.setdefault(opening, index)
        length = 0
        for before, again in zip(lines[earlier:index], lines[index:], strict=False):
            if before != again:
                break
            length += 1
        if length >= _FEWEST_REPEATED_LINES and lines[index].strip():
            quote = shorten(lines[index].strip(), _LONGEST_QUOTE)
            kept.append(f"[The same {length} lines as above, from “{quote}”]")
            index += length
        else:
            kept.append(lines[index])
            index += 1
    return kept
