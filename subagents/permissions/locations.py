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
    """Paths that start with `/` are on the disk. The others are relative to the workspace."""

    workspace: str = "/"
    # A folder at or above the workspace that no rule means as a whole. Without this exception,
    # `read_file(data)` would guard every file of someone who keeps their code in `/data`.
    base: str = "/"
    # Whether files outside `repositories` are part of a repository around the workspace.
    is_in_repository: bool = True
    # By each repository's folder, the places that it stands for, such as a linked worktree's own
    # and that of its main checkout.
    repositories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # By a file's path on some branch, guarded paths that it has or had on another. All contexts
    # of a run share this, and it only grows, so it can only take permissions away.
    moved: dict[str, frozenset[str]] = field(default_factory=dict)

    def covers(self, pattern: str, path: str) -> bool:
        """Whether `pattern` matches the file, or a folder above it, under any of its names."""
        pattern = _folded(pattern)
        paths = [path, *self.moved.get(path, ())]
        # This is asked of every file around each shell command, and most can be ruled out at once.
        text = _last_plain_text(pattern)
        if text not in self._folders_above and text not in _folded("/".join(paths)):
            return False
        return any(
            covers_from(pattern, names, self._starts(pattern, names, last_start))
            for one in paths
            for names, last_start in self._spellings(one)
        )

    def may_cover_below(self, pattern: str, folder: str) -> bool:
        """Whether `pattern` could cover anything in `folder`."""
        pattern = _folded(pattern)
        return any(
            may_cover_below(pattern, names, self._starts(pattern, names, last_start))
            for names, last_start in self._spellings(folder)
        )

    def add_move(self, path: str, guarded: str) -> None:
        """From now on, the rules about `guarded` hold for `path` too."""
        nothing = frozenset[str]()
        known = self.moved.get(path, nothing)
        self.moved[path] = known | self.moved.get(guarded, nothing) | {guarded}

    @cached_property
    def _folders_above(self) -> str:
        places = (place for places in self.repositories.values() for place in places)
        return _folded("/".join([self.workspace, *places]))

    def _spellings(self, path: str) -> Iterator[tuple[list[str], int]]:
        """Yield each full name of `path`, with the depth of the last folder where a rule starts."""
        names = _split(path)
        typed = path.split("/")
        holders = [
            depth
            for depth in range(len(names) + 1)
            if ("/".join(typed[:depth]) or ".") in self.repositories
        ]
        if not holders:
            top = _split(self.workspace)
            yield top + names, len(top) if self.is_in_repository else len(top + names)
        for depth in holders:
            for place in self.repositories["/".join(typed[:depth]) or "."]:
                top = _split(place)
                yield top + names[depth:], len(top) + holders[-1] - depth
        if holders:
            yield names, 0

    def _starts(self, pattern: str, names: list[str], last_start: int) -> range:
        base = _split(self.base)
        is_below_base = names[: len(base)] == base
        if base and is_below_base and covers_from(pattern, base, range(len(base))):
            return range(len(base), last_start + 1)
        return range(last_start + 1)


@lru_cache(maxsize=512)
def _last_plain_text(pattern: str) -> str:
    """Return a piece of `pattern` that every path which it covers must contain."""
    if "{" in pattern or "[" in pattern:
        return ""
    pieces = [piece for piece in re.split(r"[/*?]", pattern) if piece not in ("", ".")]
    return pieces[-1] if pieces else ""


def _folded(text: str) -> str:
    """On macOS another letter case, or another way to encode an accent, is the same file."""
    return unicodedata.normalize("NFC", text.casefold())


def _split(path: str) -> list[str]:
    return [name for name in _folded(path).split("/") if name not in ("", ".")]
