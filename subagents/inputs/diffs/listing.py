"""Lists the files of a diff in the room there is: one a line, by folder, or as totals."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from subagents.base.text import count, one_line
from subagents.inputs.diffs.files import FileCounts, FileDiff
from subagents.runner.sizing import count_tokens

# This much room is left for the last line, which sums up the other folders.
_LAST_LINE_TOKENS = 20
_MOST_NAMED_IN_FOLDER = 3


def list_files(files: Sequence[FileDiff], unlisted: Mapping[str, FileCounts], room: int) -> str:
    """Return the most detailed list of the files that fits in `room` tokens.

    `unlisted` holds, by folder, the files that were too many even to keep the names of.
    """
    # Each name takes a token at least.
    may_name_every_file = not unlisted and len(files) < room
    if may_name_every_file:
        text = "\n".join(map(file_line, files))
        if count_tokens(text) <= room * 2 // 3:
            return text
        text = _names_by_folder(files)
        if count_tokens(text) <= room:
            return text
    return _totals_by_folder(files, unlisted, room // 2)


def file_line(file: FileDiff) -> str:
    """Return a file's line in the list, such as `uv.lock +3 -1 (new; lockfile, not shown)`."""
    line = file.path
    if file.kind != "binary":
        line += f" +{file.added} -{file.removed}"
    remarks = []
    if file.change:
        remarks.append(file.change)
    if file.kind:
        remarks.append(f"{file.kind}, not shown")
    if remarks:
        line += f" ({'; '.join(remarks)})"
    return one_line(line)


def _names_by_folder(files: Sequence[FileDiff]) -> str:
    """Return a line for each folder and kind of change, such as `src/ (edited): a.py b.py`."""
    groups = defaultdict(list)
    for file in files:
        folder, _, name = file.path.rpartition("/")
        groups[folder or ".", file.change.partition(" ")[0] or "edited"].append(name)
    return "\n".join(
        one_line(f"{folder}/ ({change}): {' '.join(names)}")
        for (folder, change), names in groups.items()
    )


def _totals_by_folder(
    files: Sequence[FileDiff], unlisted: Mapping[str, FileCounts], room: int
) -> str:
    """Return totals for the deepest folders that fit in `room` tokens."""
    for depth in (4, 3, 2, 1):
        groups: dict[str, list[FileDiff | FileCounts]] = defaultdict(list)
        for file in files:
            groups[folder_of(file.path, depth)].append(file)
        for folder, counts in unlisted.items():
            groups[folder_of(folder, depth)].append(counts)
        lines = [
            line for folder in sorted(groups) for line in _folder_lines(folder, groups[folder])
        ]
        text = "\n".join(lines)
        if count_tokens(text) <= room:
            return text
    return _largest_folders(groups, room)


def _largest_folders(groups: Mapping[str, Sequence[FileDiff | FileCounts]], room: int) -> str:
    """Return totals for the folders with the most files, and one line for all that do not fit."""
    lines = []
    rest = FileCounts()
    for folder in sorted(groups, key=lambda folder: -_total(groups[folder]).files):
        line = "\n".join(_folder_lines(folder, groups[folder]))
        room -= count_tokens(line)
        if room > _LAST_LINE_TOKENS:
            lines.append(line)
        else:
            rest.add(_total(groups[folder]))
    if rest.files:
        lines.append(_counts_line("other folders", rest))
    return "\n".join(lines)


def folder_of(path: str, depth: int) -> str:
    """Return the first `depth` folders of `path`, with a slash after each."""
    return "".join(f"{part}/" for part in path.split("/")[:-1][:depth])


def _folder_lines(folder: str, members: Sequence[FileDiff | FileCounts]) -> list[str]:
    """Return a line for each file of a folder with at most three, else one line of totals."""
    files = [member for member in members if isinstance(member, FileDiff)]
    has_all_names = len(files) == len(members)
    if has_all_names and len(members) <= _MOST_NAMED_IN_FOLDER:
        return [file_line(file) for file in files]
    return [_counts_line(folder or "./", _total(members))]


def _total(members: Sequence[FileDiff | FileCounts]) -> FileCounts:
    total = FileCounts()
    for member in members:
        total.add(member)
    return total


def _counts_line(name: str, counts: FileCounts) -> str:
    return one_line(f"{name} {count(counts.files, 'file')} +{counts.added} -{counts.removed}")
