"""Finding the repositories that a name, path or glob means, with no model."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from subagents.base import fuzzy
from subagents.base.errors import GoferError
from subagents.base.files import resolve_inside
from subagents.base.text import readable
from subagents.git.repository import Repository

_QUOTES = "\"'`“”‘’"


class OutsideWorkspace(GoferError):
    def __init__(self) -> None:
        super().__init__("That path is outside the workspace.")


@dataclass(frozen=True)
class Match:
    repositories: tuple[Repository, ...]
    # Why this is not quite what was typed.
    correction: str | None = None


class Matcher:
    def __init__(self, repositories: Sequence[Repository], root: Path) -> None:
        self._root = root
        self._by_name = {repository.name: repository for repository in repositories}
        self._by_path = {repository.path: repository for repository in repositories}

    def match(self, query: str) -> Match | None:
        """What `query` means where only one answer is plausible. Raises OutsideWorkspace."""
        found = self.locate(query)
        if found:
            return found
        query = readable(query).strip().strip(_QUOTES).strip().replace("\\", "/")
        return self.locate(query) or self._glob(query) or self._list(query) or self._repair(query)

    def locate(self, path: str) -> Match | None:
        """The repository with this name, or the one that holds this existing path."""
        exact = self._by_name.get(readable(path))
        if exact:
            return Match((exact,))
        resolved = (
            resolve_inside(self._root, os.path.expanduser(path)) if "\0" not in path else None
        )
        if resolved is None:
            raise OutsideWorkspace
        exact = self._by_path.get(resolved)
        if exact:
            return Match((exact,))
        if not os.path.lexists(resolved):
            return None
        below = tuple(item for at, item in self._by_path.items() if resolved in at.parents)
        if below:
            return Match(below)
        holder = next((self._by_path[at] for at in resolved.parents if at in self._by_path), None)
        inside = readable(str(resolved.relative_to(self._root)))
        return Match((holder,), f"{inside} is inside {holder.name}.") if holder else None

    def nearest(self, query: str, most: int = 5) -> list[str]:
        return fuzzy.nearest(query, self._by_name, most, in_part=True)

    def _glob(self, pattern: str) -> Match | None:
        if not re.search(r"[*?[]", pattern):
            return None
        pattern = pattern.removeprefix(f"{self._root}/").removeprefix("./").rstrip("/")
        folded = pattern.casefold()
        for names in (
            [name for name in self._by_name if fnmatchcase(name, pattern)],
            [name for name in self._by_name if fnmatchcase(name.casefold(), folded)],
            [name for name in self._by_name if fnmatchcase(_last(name).casefold(), folded)],
        ):
            if names:
                return Match(tuple(self._by_name[name] for name in names))
        return None

    def _list(self, query: str) -> Match | None:
        names = dict.fromkeys(re.findall(r"[^,\s]+", query))
        if names and names.keys() <= self._by_name.keys():
            return Match(tuple(self._by_name[name] for name in names))
        return None

    def _repair(self, query: str) -> Match | None:
        shown = query.removeprefix(f"{self._root}/").removeprefix("./").rstrip("/")
        typed = _fold(shown)
        last = _last(typed)
        typos = 0 if len(last) < 3 else 1 if len(last) < 8 else 2
        names = {name: _fold(name) for name in self._by_name}
        # From the surest guess to the loosest. The first that finds anything decides.
        guesses: tuple[Callable[[str], bool], ...] = (
            lambda name: name == typed,
            lambda name: _last(name) == last,
            lambda name: typed.startswith(f"{name}/"),
            lambda name: bool(typed) and (name.startswith(typed) or _last(name).startswith(typed)),
            lambda name: fuzzy.slips(name, typed) <= typos,
            lambda name: fuzzy.slips(_last(name), last) <= typos,
        )
        for is_meant in guesses:
            meant = [name for name, folded in names.items() if is_meant(folded)]
            if len(meant) == 1:
                return Match((self._by_name[meant[0]],), f"Took {shown} to mean {meant[0]}.")
            if meant:
                break
        return None


def _last(name: str) -> str:
    return name.rpartition("/")[2]


def _fold(name: str) -> str:
    from unicodedata import normalize

    return re.sub(r"[ _]", "-", normalize("NFC", name).casefold()).removesuffix(".git")
