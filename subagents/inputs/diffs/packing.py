"""Writes the text that the model reads of a diff, and says what was left out of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from subagents.base.text import count, one_line, shorten
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.files import FileDiff, Hunk, Stretch
from subagents.inputs.diffs.listing import list_files
from subagents.inputs.diffs.shares import fit_files
from subagents.runner.sizing import (
    CHARACTERS_PER_TOKEN,
    MAX_PARTS,
    PART_TOKENS,
    count_tokens,
    parts_of,
    start_of,
)

# A part ends at a line's end and repeats its file's name, so it is not quite full.
THOROUGH_TOKENS = MAX_PARTS * PART_TOKENS * 9 // 10
_MOST_NAMED = 5
_LONGEST_SHOWN_PATH = 40
# This much room is left for the headings that `PackedDiff.text` adds.
_HEADINGS_TOKENS = 10


@dataclass(frozen=True)
class PackedDiff:
    """A diff as the text of a prompt: its list of files, and the hunks that fit."""

    listing: str
    hunks: str
    # The line numbers that the model sees, by path.
    shown: Mapping[str, set[int]]
    # Completes "Not read: …"; empty when every line worth reading is there.
    unread: str
    # Whether a thorough run would show more.
    has_more: bool

    @property
    def text(self) -> str:
        changes = f"\n\n# Changes\n{self.hunks}" if self.hunks else ""
        return f"# Files\n{self.listing}{changes}"

    def parts(self, tokens: int = PART_TOKENS) -> Iterator[str]:
        """Yield the hunks in parts for a thorough run. Each part starts with its file's name."""
        last_title = ""
        for part in parts_of(self.hunks, tokens):
            if not part.startswith("## "):
                part = f"{last_title}\n{part}"
            yield part
            last_file = f"\n{part}".rpartition("\n## ")[2]
            last_title = "## " + last_file.partition("\n")[0]


def pack(diff: DiffCollector, room: int, *, numbered: bool = False) -> PackedDiff:
    """Return as much of the diff as fits in `room` tokens, with a fair share for each file.

    With `numbered`, each line has its number in the new file.
    """
    listing = list_files(diff.files, diff.unlisted, min(room * 3 // 4, PART_TOKENS // 2))
    has_lines = any(file.hunks for file in diff.files)
    # The lockfiles' packages get a tenth of the room, or half if there are no lines to show.
    listing += _packages_section(diff.files, room // (10 if has_lines else 2))
    # Lines are dropped from copies, because one diff may be packed several times.
    files = [
        replace(file, hunks=[replace(hunk) for hunk in file.hunks])
        for file in diff.files
        if file.hunks
    ]
    room = max(room - count_tokens(listing) - _HEADINGS_TOKENS, 0)
    hunks = _fit_and_write(files, room, numbered)

    shown: defaultdict[str, set[int]] = defaultdict(set)
    lines_read = 0
    for file in files:
        for stretch in file.stretches():
            # Removed lines have no numbers of their own, and go by that of the line after them.
            shown[file.path].update(_line_numbers(file, stretch) or [stretch.number])
            if stretch.sign != " ":
                lines_read += stretch.lines
    readable_lines = diff.total.lines - diff.skipped.lines
    return PackedDiff(
        listing,
        hunks,
        shown=dict(shown),
        unread=unread_lines(files, lines_read, readable_lines),
        # A room this large is a thorough run's already, so no other run would show more.
        has_more=lines_read < readable_lines and room < THOROUGH_TOKENS // 2,
    )


def _fit_and_write(files: Sequence[FileDiff], room: int, numbered: bool) -> str:
    """Drop lines from `files` until their text fits in `room` tokens, and return that text.

    `fit_files` goes by estimates, so its target shrinks until the real count fits.
    """
    target_tokens = room
    while True:
        fit_files(files, target_tokens)
        text = "\n".join(_file_lines(files, numbered))
        counted_tokens = count_tokens(text)
        if counted_tokens <= room or not text:
            return text
        estimated_tokens = sum(file.tokens for file in files if file.hunks)
        # Shrink by as much as the text is over, and by one more so that the loop always ends.
        target_tokens = min(target_tokens, estimated_tokens) * room // counted_tokens - 1


def _packages_section(files: Sequence[FileDiff], room: int) -> str:
    """Return the section on what the lockfiles change, in `room` tokens, or "" if nothing."""
    changes = (line for file in files if file.packages for line in file.packages.lines())
    lines = list(dict.fromkeys(changes))
    if not lines:
        return ""
    shown_lines = start_of("".join(f"{line}\n" for line in lines), room).split("\n")[:-1]
    if len(shown_lines) < len(lines):
        shown_lines.append(f"and {len(lines) - len(shown_lines)} more")
    return "\n".join(["\n\n# Packages that the lockfiles change", *shown_lines])


def thorough_size(diff: DiffCollector, part_tokens: int) -> tuple[int, int]:
    """Return about how many tokens a thorough run sends, and in how many parts."""
    lines = diff.total.lines - diff.skipped.lines
    tokens = min(diff.readable_size // CHARACTERS_PER_TOKEN + lines * 3, THOROUGH_TOKENS)
    return tokens, tokens // part_tokens + 1


def describe_skipped_files(diff: DiffCollector) -> str:
    """Return a sentence that names the files that are never read, or "" if there are none."""
    if not diff.skipped.files:
        return ""
    names = [f"{short_path(file.path)} ({file.kind})" for file in diff.files if file.kind]
    names = names[:_MOST_NAMED]
    more = diff.skipped.files - len(names)
    if more:
        names.append(count(more, "more file"))
    return f"By name only: {', '.join(names)}."


def unread_lines(files: Sequence[FileDiff], read: int, total: int) -> str:
    """Return what completes "Not read: …" when `read` of `total` changed lines were read.

    Return "" if every line was read to its end.
    """
    if read < total:
        return f"{total - read:,} of {count(total, 'changed line')}"
    clipped = [short_path(file.path) for file in files if file.is_clipped]
    if clipped:
        return f"the ends of very long lines in {', '.join(clipped[:_MOST_NAMED])}"
    return ""


def short_path(path: str) -> str:
    """Return the path in at most 40 characters. A longer one loses its start."""
    return shorten(one_line(path)[::-1], _LONGEST_SHOWN_PATH)[::-1]


def _file_lines(files: Sequence[FileDiff], numbered: bool) -> Iterator[str]:
    """Yield each file's hunks as the model reads them, under `## path`."""
    for file in files:
        if file.hunks:
            yield f"## {one_line(file.path)}"
        for hunk in file.hunks:
            yield from hunk_lines(file, hunk, numbered)


def hunk_lines(file: FileDiff, hunk: Hunk, numbered: bool) -> Iterator[str]:
    """Yield a hunk as the model reads it, with `…` wherever lines were left out."""
    yield f"@@ {hunk.heading}".rstrip()
    position = hunk.stretches[0].position
    for stretch in hunk.stretches:
        if stretch.position != position:
            yield "…"
        if numbered and (numbers := _line_numbers(file, stretch)):
            lines = zip(numbers, stretch.contents(), strict=True)
            yield from (f"{number} {stretch.sign}{line}" for number, line in lines)
        else:
            yield stretch.text[1:]
        position = stretch.position + stretch.lines
    if position < hunk.length:
        yield "…"


def _line_numbers(file: FileDiff, stretch: Stretch) -> range:
    """Return a stretch's line numbers. Removed lines have none, unless the file was deleted."""
    if stretch.sign == "-" and file.change != "deleted":
        return range(0)
    return range(stretch.number, stretch.number + stretch.lines)
