"""What the model reads of a diff, and what the reply must say was left out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from subagents.base.text import count, one_line, shorten
from subagents.inputs.diffs.collector import Collector
from subagents.inputs.diffs.files import FileDiff, Hunk, Stretch
from subagents.inputs.diffs.listing import list_files
from subagents.inputs.diffs.shares import fit_files
from subagents.runner.sizing import MAX_PARTS, PART_TOKENS, count_tokens, parts_of, start_of

# A part ends at a line's end and repeats its file's name, so it is not quite full.
THOROUGH_TOKENS = MAX_PARTS * PART_TOKENS * 9 // 10
_NAMED = 5


@dataclass(frozen=True)
class Packed:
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
        """The hunks in pieces for a thorough run, each of which starts with its file's name."""
        title = ""
        for part in parts_of(self.hunks, tokens):
            yield (part := part if part.startswith("## ") else f"{title}\n{part}")
            title = "## " + f"\n{part}".rpartition("\n## ")[2].partition("\n")[0]


def pack(diff: Collector, room: int, *, numbered: bool = False) -> Packed:
    """At most `room` tokens. With `numbered`, each line has its number in the new file."""
    listing = list_files(diff.files, diff.unlisted, min(room * 3 // 4, PART_TOKENS // 2))
    has_lines = any(file.hunks for file in diff.files)
    listing += _packages(diff.files, room // (10 if has_lines else 2))
    files = [
        replace(file, hunks=[replace(hunk) for hunk in file.hunks])
        for file in diff.files
        if file.hunks
    ]
    room = allowed = max(room - count_tokens(listing) - 10, 0)
    while True:
        fit_files(files, allowed)
        hunks = "\n".join(_lines(files, numbered))
        used = count_tokens(hunks)
        if used <= room or not hunks:
            break
        allowed = min(allowed, sum(file.tokens for file in files if file.hunks)) * room // used - 1

    shown: defaultdict[str, set[int]] = defaultdict(set)
    read = 0
    for file in files:
        for stretch in (stretch for hunk in file.hunks for stretch in hunk.stretches):
            shown[file.path].update(_numbers(file, stretch) or [stretch.number])
            read += stretch.lines if stretch.sign != " " else 0
    worth_reading = diff.total.lines - diff.skipped.lines
    has_more = read < worth_reading and room < THOROUGH_TOKENS // 2
    return Packed(listing, hunks, dict(shown), unread_lines(files, read, worth_reading), has_more)


def _packages(files: Sequence[FileDiff], room: int) -> str:
    each = (line for file in files if file.packages for line in file.packages.lines())
    lines = list(dict.fromkeys(each))
    if not lines:
        return ""
    kept = start_of("".join(f"{line}\n" for line in lines), room).split("\n")[:-1]
    more = [f"and {len(lines) - len(kept)} more"] * (len(kept) < len(lines))
    return "\n".join(["\n\n# Packages that the lockfiles change", *kept, *more])


def thorough_size(diff: Collector, each: int) -> tuple[int, int]:
    """About how many tokens a thorough run sends, and in how many parts."""
    lines = diff.total.lines - diff.skipped.lines
    tokens = min(diff.readable_size // 3 + lines * 3, THOROUGH_TOKENS)
    return tokens, tokens // each + 1


def by_name_only(diff: Collector) -> str:
    """A sentence on the files that are never read; empty if there are none."""
    if not diff.skipped.files:
        return ""
    names = [f"{short_path(file.path)} ({file.kind})" for file in diff.files if file.kind][:_NAMED]
    more = diff.skipped.files - len(names)
    if more:
        names.append(count(more, "more file"))
    return f"By name only: {', '.join(names)}."


def unread_lines(files: Sequence[FileDiff], read: int, total: int) -> str:
    if read < total:
        return f"{total - read:,} of {count(total, 'changed line')}"
    clipped = [short_path(file.path) for file in files if file.is_clipped]
    return f"the ends of very long lines in {', '.join(clipped[:_NAMED])}" if clipped else ""


def short_path(path: str) -> str:
    return shorten(one_line(path)[::-1], 40)[::-1]


def _lines(files: Sequence[FileDiff], numbered: bool) -> Iterator[str]:
    for file in files:
        if file.hunks:
            yield f"## {one_line(file.path)}"
        for hunk in file.hunks:
            yield from hunk_lines(file, hunk, numbered)


def hunk_lines(file: FileDiff, hunk: Hunk, numbered: bool) -> Iterator[str]:
    yield f"@@ {hunk.heading}".rstrip()
    position = hunk.stretches[0].position
    for stretch in hunk.stretches:
        if stretch.position != position:
            yield "…"
        if numbered and (numbers := _numbers(file, stretch)):
            lines = zip(numbers, stretch.contents(), strict=True)
            yield from (f"{number} {stretch.sign}{line}" for number, line in lines)
        else:
            yield stretch.text[1:]
        position = stretch.position + stretch.lines
    if position < hunk.length:
        yield "…"


def _numbers(file: FileDiff, stretch: Stretch) -> range:
    """Removed lines have none of their own, unless the whole file was deleted."""
    has_own = stretch.sign != "-" or file.change == "deleted"
    return range(stretch.number, stretch.number + stretch.lines if has_own else 0)
