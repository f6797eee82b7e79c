"""Glob patterns that match paths as `.gitignore` does, with `{a,b}` as well."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

_MOST_ALTERNATIVES = 256


def matches(pattern: str, path: str) -> bool:
    """Tell whether `pattern` matches the whole of `path`.

    `*` stays within a name and `**` spans folders. A pattern with no `/` matches at any depth.
    """
    names = path.split("/")
    return any(len(names) in _matched_depths(parts, names) for parts in _parse(pattern))


def covers(pattern: str, path: str) -> bool:
    """Tell whether `pattern` matches `path` or a folder above it."""
    return covers_from(pattern, path.split("/"), starts=range(1))


def covers_from(pattern: str, names: list[str], starts: range) -> bool:
    """Tell whether `pattern` matches the path made of `names`, or a folder above it.

    The match may begin at any index of `names` that is in `starts`.
    """
    return any(_matched_depths(parts, names, starts) for parts in _parse(pattern))


def may_cover_below(pattern: str, names: list[str], starts: range) -> bool:
    """Tell whether `pattern` could match something inside the folder made of `names`.

    The match may begin at any index of `names` that is in `starts`.
    """
    if covers_from(pattern, names, starts):
        return True
    for parts in _parse(pattern):
        for length in range(len(parts) + 1):
            if len(names) in _matched_depths(parts[:length], names, starts):
                return True
    return False


@lru_cache(maxsize=512)
def _parse(pattern: str) -> tuple[tuple[str, ...], ...]:
    """Expand the `{a,b}` choices in `pattern`, and split each alternative at its slashes.

    An alternative with no slash before its end gets `**` in front, so it matches at any depth.
    """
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


def _matched_depths(
    parts: tuple[str, ...], names: list[str], starts: Iterable[int] = (0,)
) -> set[int]:
    """Return each index of `names` at which a match of `parts` that began in `starts` can end."""
    depths = set(starts)
    for part in parts:
        if not depths:
            break
        if part == "**":
            depths = set(range(min(depths), len(names) + 1))
        else:
            depths = {
                depth + 1
                for depth in depths
                if depth < len(names) and fnmatchcase(names[depth], part)
            }
    return depths
