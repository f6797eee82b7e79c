"""Finds the repositories that a name, path or glob means, with no model."""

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
class RepositoryMatch:
    """The repositories that a query means."""

    repositories: tuple[Repository, ...]
    # A sentence for the user, if these are not quite what was typed.
    correction: str | None = None


class RepositoryMatcher:
    """Matches queries against the names and paths of repositories. `root` is the workspace."""

    def __init__(self, repositories: Sequence[Repository], root: Path) -> None:
        self._root = root
        self._by_name = {repository.name: repository for repository in repositories}
        self._by_path = {repository.path: repository for repository in repositories}

    def match(self, query: str) -> RepositoryMatch | None:
        """Return what `query` means, if only one answer is plausible. Raises OutsideWorkspace."""
        # The query is tried untouched first, since a real name may hold quotes, spaces or `\`.
        as_typed = self.locate(query)
        if as_typed:
            return as_typed
        query = readable(query).strip().strip(_QUOTES).strip().replace("\\", "/")
        for attempt in (self.locate, self._match_glob, self._match_list, self._match_misspelling):
            match = attempt(query)
            if match:
                return match
        return None

    def locate(self, path: str) -> RepositoryMatch | None:
        """Return the repository with this name, those below this path, or the one that holds it.

        Raises OutsideWorkspace.
        """
        exact = self._by_name.get(readable(path))
        if exact:
            return RepositoryMatch((exact,))
        if "\0" in path:
            raise OutsideWorkspace
        resolved = resolve_inside(self._root, os.path.expanduser(path))
        if resolved is None:
            raise OutsideWorkspace
        exact = self._by_path.get(resolved)
        if exact:
            return RepositoryMatch((exact,))
        if not os.path.lexists(resolved):
            return None
        below = [repository for top, repository in self._by_path.items() if resolved in top.parents]
        if below:
            return RepositoryMatch(tuple(below))
        for folder in resolved.parents:
            holder = self._by_path.get(folder)
            if holder:
                inside = readable(str(resolved.relative_to(self._root)))
                return RepositoryMatch((holder,), f"{inside} is inside {holder.name}.")
        return None

    def nearest(self, query: str, most: int = 5) -> list[str]:
        """Return the repositories' names that are most like `query`."""
        return fuzzy.nearest(query, self._by_name, most, in_part=True)

    def _match_glob(self, pattern: str) -> RepositoryMatch | None:
        """Match a glob against whole names, then in any case, then against their last segments."""
        if not re.search(r"[*?[]", pattern):
            return None
        pattern = pattern.removeprefix(f"{self._root}/").removeprefix("./").rstrip("/")
        folded = pattern.casefold()
        for names in (
            [name for name in self._by_name if fnmatchcase(name, pattern)],
            [name for name in self._by_name if fnmatchcase(name.casefold(), folded)],
            [name for name in self._by_name if fnmatchcase(_last_segment(name).casefold(), folded)],
        ):
            if names:
                return RepositoryMatch(tuple(self._by_name[name] for name in names))
        return None

    def _match_list(self, query: str) -> RepositoryMatch | None:
        """Match exact names that are separated by commas or spaces."""
        names = dict.fromkeys(re.findall(r"[^,\s]+", query))
        if names and names.keys() <= self._by_name.keys():
            return RepositoryMatch(tuple(self._by_name[name] for name in names))
        return None

    def _match_misspelling(self, query: str) -> RepositoryMatch | None:
        """Match the one repository whose name `query` abbreviates or misspells."""
        shown_query = query.removeprefix(f"{self._root}/").removeprefix("./").rstrip("/")
        typed = _normalise(shown_query)
        typed_last_segment = _last_segment(typed)
        most_typos = _typos_allowed(typed_last_segment)
        normalised_names = {name: _normalise(name) for name in self._by_name}
        # The guesses go from the surest to the loosest, and the first that finds anything decides.
        guesses: tuple[Callable[[str], bool], ...] = (
            lambda name: name == typed,
            lambda name: _last_segment(name) == typed_last_segment,
            lambda name: typed.startswith(f"{name}/"),
            lambda name: (
                bool(typed) and (name.startswith(typed) or _last_segment(name).startswith(typed))
            ),
            lambda name: fuzzy.count_typos(name, typed) <= most_typos,
            lambda name: fuzzy.count_typos(_last_segment(name), typed_last_segment) <= most_typos,
        )
        for is_meant in guesses:
            matching_names = [name for name, folded in normalised_names.items() if is_meant(folded)]
            if len(matching_names) == 1:
                return RepositoryMatch(
                    (self._by_name[matching_names[0]],),
                    f"Took {shown_query} to mean {matching_names[0]}.",
                )
            if matching_names:  # Several names fit, and a looser guess would not settle which.
                break
        return None


def _typos_allowed(name: str) -> int:
    if len(name) < 3:
        return 0
    return 1 if len(name) < 8 else 2


def _last_segment(name: str) -> str:
    return name.rpartition("/")[2]


def _normalise(name: str) -> str:
    """Return a name in lower case, with `-` for spaces and underscores, and without `.git`."""
    from unicodedata import normalize

    return re.sub(r"[ _]", "-", normalize("NFC", name).casefold()).removesuffix(".git")
