"""Where the files of a run are, so that a deny or ask rule finds them from any workspace.

Nobody says which folder a rule was written for. So its path may start at any folder that could
have been the workspace: the top of the file's repository, or any folder above that.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from subagents.base.globs import covers_from, may_cover_below


@dataclass(frozen=True)
class Locations:
    """The places on disk of a run's workspace and repositories, against which rules are matched.

    Paths that start with `/` are on the disk. The others are relative to the workspace.
    """

    workspace: str = "/"
    # A folder at or above the workspace that no rule means as a whole. Without this exception,
    # `read_file(data)` would guard every file of someone who keeps their code in `/data`.
    base: str = "/"
    # Whether files outside `repositories` are part of a repository around the workspace.
    is_in_repository: bool = True
    # This maps each repository's folder to the places on disk that it stands for, such as a linked
    # worktree's own place and that of its main checkout.
    repositories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # This maps a file's path on one branch to guarded paths that it has or had on another. All
    # contexts of a run share it, and it only grows, so it can only take permissions away.
    moved: dict[str, frozenset[str]] = field(default_factory=dict)

    def covers(self, pattern: str, path: str) -> bool:
        """Tell whether `pattern` matches the file, or a folder above it, under any of its names."""
        pattern = _fold_case(pattern)
        paths = [path, *self.moved.get(path, ())]
        # This runs for every file around each shell command, so a quick test comes first: a path
        # that lacks a literal piece of the pattern cannot match.
        literal = _last_literal_part(pattern)
        if literal not in self._folders_above and literal not in _fold_case("/".join(paths)):
            return False
        for known_path in paths:
            for names, last_start in self._full_names(known_path):
                if covers_from(pattern, names, self._start_indexes(pattern, names, last_start)):
                    return True
        return False

    def may_cover_below(self, pattern: str, folder: str) -> bool:
        """Tell whether `pattern` could match anything inside `folder`."""
        pattern = _fold_case(pattern)
        return any(
            may_cover_below(pattern, names, self._start_indexes(pattern, names, last_start))
            for names, last_start in self._full_names(folder)
        )

    def add_move(self, path: str, guarded: str) -> None:
        """Record that `path` is the file `guarded` under another name, so the same rules hold."""
        other_names = {guarded, *self.moved.get(guarded, ()), *self.moved.get(path, ())}
        self.moved[path] = frozenset(other_names)

    @cached_property
    def _folders_above(self) -> str:
        """Return the workspace's and the repositories' paths as one text, for a quick search."""
        places = (place for places in self.repositories.values() for place in places)
        return _fold_case("/".join([self.workspace, *places]))

    def _full_names(self, path: str) -> Iterator[tuple[list[str], int]]:
        """Yield each full path that `path` stands for, split into names.

        With each comes the last index at which a rule's pattern may start to match, which is the
        top of the innermost repository that holds the file.
        """
        names = _split_path(path)
        names_as_written = path.split("/")
        places_by_depth = {}
        for depth in range(len(names) + 1):
            folder = "/".join(names_as_written[:depth]) or "."
            if folder in self.repositories:
                places_by_depth[depth] = self.repositories[folder]
        if not places_by_depth:
            top = _split_path(self.workspace)
            yield top + names, len(top) if self.is_in_repository else len(top + names)
            return
        innermost_depth = max(places_by_depth)
        for depth, places in places_by_depth.items():
            for place in places:
                top = _split_path(place)
                yield top + names[depth:], len(top) + innermost_depth - depth
        # The path also counts as it is written, with the pattern starting at the workspace.
        yield names, 0

    def _start_indexes(self, pattern: str, names: list[str], last_start: int) -> range:
        """Return the indexes of `names`, up to `last_start`, at which `pattern` may start to match.

        A pattern that would cover the whole `base` folder may start only below it.
        """
        base = _split_path(self.base)
        is_below_base = names[: len(base)] == base
        would_cover_base = base and is_below_base and covers_from(pattern, base, range(len(base)))
        if would_cover_base:
            return range(len(base), last_start + 1)
        return range(last_start + 1)


@lru_cache(maxsize=512)
def _last_literal_part(pattern: str) -> str:
    """Return a piece of `pattern` that every covered path must contain, or "" if none is sure."""
    if "{" in pattern or "[" in pattern:
        return ""
    pieces = [piece for piece in re.split(r"[/*?]", pattern) if piece not in ("", ".")]
    return pieces[-1] if pieces else ""


def _fold_case(text: str) -> str:
    """Normalise letter case and accents, since macOS takes such variants for the same file."""
    return unicodedata.normalize("NFC", text.casefold())


def _split_path(path: str) -> list[str]:
    return [name for name in _fold_case(path).split("/") if name not in ("", ".")]
