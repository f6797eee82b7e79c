"""Naming every file of a diff in the room there is: one a line, by folder, or as totals."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from subagents.base.text import count, one_line
from subagents.inputs.diffs.files import FileCounts, FileDiff
from subagents.runner.sizing import count_tokens


def list_files(files: Sequence[FileDiff], unlisted: Mapping[str, FileCounts], room: int) -> str:
    """`unlisted` holds, by folder, the files that were too many even to keep the names of."""
    if not unlisted and len(files) < room:
        text = "\n".join(map(file_line, files))
        if count_tokens(text) <= room * 2 // 3:
            return text
        text = _names_by_folder(files)
        if count_tokens(text) <= room:
            return text
    return _folded(files, unlisted, room // 2)


def file_line(file: FileDiff) -> str:
    remarks = [file.change] if file.change else []
    remarks += [f"{file.kind}, not shown"] if file.kind else []
    counts = "" if file.kind == "binary" else f" +{file.added} -{file.removed}"
    return one_line(file.path + counts + (f" ({'; '.join(remarks)})" if remarks else ""))


def _names_by_folder(files: Sequence[FileDiff]) -> str:
    groups = defaultdict(list)
    for file in files:
        folder, _, name = file.path.rpartition("/")
        groups[folder or ".", file.change.partition(" ")[0] or "edited"].append(name)
    return "\n".join(
        one_line(f"{folder}/ ({change}): {' '.join(names)}")
        for (folder, change), names in groups.items()
    )


def _folded(files: Sequence[FileDiff], unlisted: Mapping[str, FileCounts], room: int) -> str:
    for depth in (4, 3, 2, 1):
        groups: dict[str, list[FileDiff | FileCounts]] = defaultdict(list)
        for file in files:
            groups[folder_of(file.path, depth)].append(file)
        for folder, tally in unlisted.items():
            groups[folder_of(folder, depth)].append(tally)
        lines = [line for folder in sorted(groups) for line in _fold(folder, groups[folder])]
        text = "\n".join(lines)
        if count_tokens(text) <= room:
            return text
    lines = []
    rest = FileCounts()
    for folder in sorted(groups, key=lambda folder: -_total(groups[folder]).files):
        line = "\n".join(_fold(folder, groups[folder]))
        room = room - count_tokens(line)
        if room > 20:
            lines.append(line)
        else:
            rest.add(_total(groups[folder]))
    return "\n".join([*lines, _tally_line("other folders", rest)] if rest.files else lines)


def folder_of(path: str, depth: int) -> str:
    return "".join(f"{part}/" for part in path.split("/")[:-1][:depth])


def _fold(folder: str, members: Sequence[FileDiff | FileCounts]) -> list[str]:
    files = [member for member in members if isinstance(member, FileDiff)]
    if len(files) == len(members) <= 3:
        return [file_line(file) for file in files]
    return [_tally_line(folder or "./", _total(members))]


def _total(members: Sequence[FileDiff | FileCounts]) -> FileCounts:
    total = FileCounts()
    for member in members:
        total.add(member)
    return total


def _tally_line(name: str, tally: FileCounts) -> str:
    return one_line(f"{name} {count(tally.files, 'file')} +{tally.added} -{tally.removed}")
