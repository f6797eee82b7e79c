"""The paths that a line of work touches, which tell whether two lines could conflict at all."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from subagents.git.raw_diff import ABSENT, FOLDER, RawEntry


@dataclass(frozen=True)
class Footprint:
    """The files that a change touches, and the folders that it removes or adds to."""

    # The object that each changed path now holds.
    files: Mapping[str, str]
    # Folders that are gone, which git may take for renamed.
    emptied: frozenset[str]
    # Every folder above a new file.
    filled: frozenset[str]

    @classmethod
    def of(cls, entries: Iterable[RawEntry]) -> "Footprint":
        """Return the footprint of a raw diff that lists folders too, as `diff-tree -t` does."""
        files: dict[str, str] = {}
        emptied: set[str] = set()
        filled: set[str] = set()
        for entry in entries:
            is_file = FOLDER not in (entry.old_mode, entry.mode)
            if is_file:
                files[entry.path] = entry.id
                if entry.old_mode == ABSENT:
                    filled.update(_folders_above(entry.path))
            elif entry.mode == ABSENT:
                emptied.add(entry.path)
        return cls(files, frozenset(emptied), frozenset(filled))

    def including(self, paths: Sequence[str]) -> "Footprint":
        """Return the footprint with `paths` added.

        They are the places to which the default branch has since moved the changed files.
        """
        if not paths:
            return self
        filled = self.filled.union(*map(_folders_above, paths))
        return Footprint({**dict.fromkeys(paths, ""), **self.files}, self.emptied, filled)

    @property
    def changes_attributes(self) -> bool:
        return any(path.endswith(".gitattributes") for path in self.files)

    def shared_files(self, other: "Footprint") -> set[str]:
        """Return the files that both footprints touch."""
        return self.files.keys() & other.files.keys()

    def contested_folders(self, other: "Footprint") -> set[str]:
        """Return the folders that one side adds to while the other removes or replaces them."""
        return {
            folder
            for adding, removing in ((self, other), (other, self))
            for folder in adding.filled
            if folder in removing.emptied or folder in removing.files
        }

    def meets(self, other: "Footprint") -> bool:
        """Return whether the two changes could conflict."""
        return bool(self.shared_files(other) or self.contested_folders(other))


def meeting_pairs(
    footprints: Sequence[Footprint], ignored: Container[str]
) -> list[tuple[int, int]]:
    """Return the indexes of every two footprints that meet, found without trying every two.

    To share one of the `ignored` files does not count as meeting.
    """
    touching = _index_by_path(footprint.files for footprint in footprints)
    emptying = _index_by_path(footprint.emptied for footprint in footprints)
    filling = _index_by_path(footprint.filled for footprint in footprints)
    pairs: set[tuple[int, int]] = set()
    for group in {tuple(indexes) for path, indexes in touching.items() if path not in ignored}:
        pairs.update(combinations(group, 2))
    for folder, adders in filling.items():
        # Whoever touches a file at the folder's path has the file where the folder would be.
        removers = (*emptying.get(folder, ()), *touching.get(folder, ()))
        pairs.update((min(pair), max(pair)) for pair in product(adders, removers))
    return sorted((first, second) for first, second in pairs if first != second)


def _index_by_path(groups: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    """Return, for each path, the indexes of the groups that hold it."""
    indexes = defaultdict(list)
    for index, paths in enumerate(groups):
        for path in paths:
            indexes[path].append(index)
    return indexes


def _folders_above(path: str) -> Iterator[str]:
    """Yield `a/b` and `a` for the path `a/b/c`."""
    folder = path.rpartition("/")[0]
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]
