"""Replacing pieces of a file's text, and finding the lines that a mistaken edit was meant for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from rapidfuzz import fuzz

from subagents.base.errors import GoferError
from subagents.base.text import with_newlines
from subagents.secrets.redaction import REDACTED, Redactor
from subagents.tools.document import MAX_FILE_BYTES, Document
from subagents.tools.reading import MAX_CHARACTERS, numbered_line

_MOST_PLACES_NAMED = 20
# Similar lines are looked for in a file up to this length, by this much of the text's start.
_LONGEST_COMPARED_FILE = 1_000_000
_COMPARED_LINES = 12
_COMPARED_CHARACTERS = 500
# Lines that score less than this, out of 100, are not what the edit meant.
_LEAST_SIMILARITY = 60
_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)


@dataclass(frozen=True)
class Edit:
    old: str
    new: str
    replace_all: bool = False


class TextNotFound(GoferError):
    """The text that `edit` replaces is not in the file."""

    def __init__(self, message: str, edit: Edit) -> None:
        super().__init__(message)
        self.edit = edit


def apply_edits(document: Document, edits: Sequence[Edit]) -> str:
    """Return a file's text after all the edits, each made on the result of the one before.

    Raises GoferError if one of them cannot be made.
    """
    text = document.text
    for number, edit in enumerate(edits, 1):
        which = ""
        if len(edits) > 1:
            which = f"Edit {number} of {len(edits)} failed, so none was made. "
        # The model need not know which line endings the file has. A match may not start between
        # the `\r` and the `\n` of one.
        old_lines = edit.old.replace("\r\n", "\n").split("\n")
        pattern = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old_lines)))
        places = _lines_of_matches(pattern, text)
        if not places and REDACTED in edit.old:
            raise GoferError(f"{which}{REDACTED} stands for a secret. Edit the text around it.")
        if not places:
            after = " after the edits before it" if pattern.search(document.text) else ""
            raise TextNotFound(f"{which}That text is not in the file{after}.", edit)
        if len(places) > 1 and not edit.replace_all:
            raise GoferError(which + _describe_repeats(places, is_after_edits=number > 1))
        kept_parts = pattern.split(text)
        new = document.styled(edit.new)
        if sum(map(len, kept_parts)) + len(new) * (len(kept_parts) - 1) > MAX_FILE_BYTES:
            raise GoferError(f"{which}The file would be over {MAX_FILE_BYTES // 10**6} MB.")
        text = new.join(kept_parts)
    return text


def _lines_of_matches(pattern: re.Pattern[str], text: str) -> list[int]:
    """Return the line numbers of the first matches, including those that overlap."""
    numbers: list[int] = []
    match = pattern.search(text)
    while match and len(numbers) <= _MOST_PLACES_NAMED:
        numbers.append(text.count("\n", 0, match.start()) + 1)
        match = pattern.search(text, match.start() + 1)
    return numbers


def _describe_repeats(places: list[int], *, is_after_edits: bool) -> str:
    """Return the sentences for a text that occurs on each of the lines `places`."""
    numbers = list(dict.fromkeys(places[:_MOST_PLACES_NAMED]))
    where = "line " if len(numbers) == 1 else "lines "
    where += ", ".join(map(str, numbers))
    if len(places) > _MOST_PLACES_NAMED:
        where += " and further on"
    if is_after_edits:
        where += ", counted after the edits before it"
    return (
        f"That text occurs more than once, on {where}. "
        "Give more of the text around it, or set replace_all."
    )


def closest_lines(document: Document, old: str, redact: Redactor) -> str:
    """Return the numbered, redacted lines of a file that are most like `old`, or "" if none are."""
    if len(document.text) > _LONGEST_COMPARED_FILE:
        return ""
    lines = redact(with_newlines(document.text)).removesuffix("\n").split("\n")
    old_lines = _LINE_NUMBER.sub("", old).strip().split("\n")
    start = _start_of_closest(lines, old_lines[:_COMPARED_LINES])
    if start is None:
        return ""
    # One more line is shown at each end, since the mistake may be a line too few.
    wanted = islice(enumerate(lines, 1), max(start - 1, 0), start + len(old_lines) + 1)
    shown = "\n".join(numbered_line(number, line) for number, line in wanted)
    return shown if len(shown) <= MAX_CHARACTERS else shown[:MAX_CHARACTERS].rpartition("\n")[0]


def _start_of_closest(lines: list[str], old_lines: list[str]) -> int | None:
    """Return the index at which `lines` are most like `old_lines`, whatever their spaces."""
    wanted = _without_spaces("".join(old_lines))[:_COMPARED_CHARACTERS]
    if not wanted:
        return None
    bare_lines = [_without_spaces(line) for line in lines]

    def similarity(start: int) -> float:
        candidate = "".join(bare_lines[start : start + len(old_lines)])
        may_be_part_of_line = len(old_lines) == 1 and len(candidate) > len(wanted)
        if may_be_part_of_line:
            return fuzz.partial_ratio(wanted, candidate, score_cutoff=_LEAST_SIMILARITY)
        return fuzz.ratio(wanted, candidate[:_COMPARED_CHARACTERS])

    best = max(range(len(lines)), key=similarity)
    return best if similarity(best) >= _LEAST_SIMILARITY else None


def _without_spaces(text: str) -> str:
    return "".join(text.split())
