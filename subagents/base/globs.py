"""Matching paths as `.gitignore` does, with `{a,b}` as well."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

_MOST_ALTERNATIVES = 256


def matches(pattern: str, path: str) -> bool:
    """`*` stays within a name and `**` spans folders. With no `/`, a pattern fits at any depth."""
    names = path.split("/")
    return any(len(names) in _reach(parts, names) for parts in _parse(pattern))


def covers(pattern: str, path: str) -> bool:
    """Whether `pattern` matches `path` or a folder above it."""
    return covers_from(pattern, path.split("/"), range(1))


def covers_from(pattern: str, names: list[str], starts: range) -> bool:
    """As `covers`, for the path of `names` with any number in `starts` of them left off."""
    return any(_reach(parts, names, starts) for parts in _parse(pattern))


def may_cover_below(pattern: str, names: list[str], starts: range) -> bool:
    """Whether `covers_from` could hold for anything in the folder of `names`."""
    if covers_from(pattern, names, starts):
        return True
    openings = (parts[:end] for parts in _parse(pattern) for end in range(len(parts) + 1))
    return any(len(names) in _reach(opening, names, starts) for opening in openings)


@lru_cache(maxsize=512)
def _parse(pattern: str) -> tuple[tuple[str, ...], ...]:
    pending = [pattern]
    parsed: list[tuple[str, ...]] = []
    while pending:
        text = pending.pop()
        choice = re.search(r"\{([^{}]*,[^{}]*)\}", text)
        if choice and len(pending) + len(parsed) < _MOST_ALTERNATIVES:
            before = text[: choice.start()]
            after = text[choice.end() :]
            pending += [before + option + after for option in choice[1].split(",")]
        else:
            parts = tuple(part for part in text.split("/") if part not in ("", "."))
            parsed.append(parts if "/" in text.rstrip("/") else ("**", *parts))
    return tuple(parsed)


def _reach(parts: tuple[str, ...], names: list[str], starts: Iterable[int] = (0,)) -> set[int]:
    """Each number of leading `names` that `parts` can stand for."""
    taken = set(starts)
    for part in parts:
        if not taken:
            break
        if part == "**":
            taken = set(range(min(taken), len(names) + 1))
        else:
            taken = {at + 1 for at in taken if at < len(names) and fnmatchcase(names[at], part)}
    return taken
