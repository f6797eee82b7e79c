"""What a line of work touches, and from that, which two could clash at all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from subagents.git.raw_diff import ABSENT, FOLDER, RawEntry


@dataclass(frozen=True)
class Footprint:
    # The object that each changed path now holds.
    files: Mapping[str, str]
    # Folders that are gone, which git may take for renamed.
    emptied: frozenset[str]
    # Every folder above a new file.
    filled: frozenset[str]

    @classmethod
    def of(cls, entries: Iterable[RawEntry]) -> "Footprint":
        files: dict[str, str] = {}
        emptied: set[str] = set()
        filled: set[str] = set()
        for entry in entries:
            if FOLDER not in (entry.old_mode, entry.mode):
                files[entry.path] = entry.id
                if entry.old_mode == ABSENT:
                    filled.update(_folders_above(entry.path))
            elif entry.mode == ABSENT:
                emptied.add(entry.path)
        return cls(files, frozenset(emptied), frozenset(filled))

    def including(self, paths: Sequence[str]) -> "Footprint":
        """With the places to which the default branch has moved these files since."""
        if not paths:
            return self
        filled = self.filled.union(*map(_folders_above, paths))
        return Footprint({**dict.fromkeys(paths, ""), **self.files}, self.emptied, filled)

    @property
    def changes_attributes(self) -> bool:
        return any(path.endswith(".gitattributes") for path in self.files)

    def shared(self, other: "Footprint") -> set[str]:
        return self.files.keys() & other.files.keys()

    def contested(self, other: "Footprint") -> set[str]:
        """Folders that one adds to while the other removes them, or has a file of that name."""
        return {
            folder
            for one, two in ((self, other), (other, self))
            for folder in one.filled
            if folder in two.emptied or folder in two.files
        }

    def meets(self, other: "Footprint") -> bool:
        return bool(self.shared(other) or self.contested(other))


def meeting_pairs(footprints: Sequence[Footprint]) -> list[tuple[int, int]]:
    """The positions of every two footprints that meet, found without trying every two."""
    touching, emptying, filling = (defaultdict[str, list[int]](list) for _ in range(3))
    for position, footprint in enumerate(footprints):
        for index, paths in (
            (touching, footprint.files),
            (emptying, footprint.emptied),
            (filling, footprint.filled),
        ):
            for path in paths:
                index[path].append(position)
    pairs: set[tuple[int, int]] = set()
    for group in set(map(tuple, touching.values())):
        pairs.update(combinations(group, 2))
    for folder, adders in filling.items():
        others = (*emptying.get(folder, ()), *touching.get(folder, ()))
        pairs.update((min(pair), max(pair)) for pair in product(adders, others))
    return sorted((one, other) for one, other in pairs if one != other)


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
