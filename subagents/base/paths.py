"""Operations on relative paths that are given as text, with `.` for the top folder."""

from collections import defaultdict
from collections.abc import Container, Iterable


def is_under(path: str, folder: str) -> bool:
    """Tell whether `path` is `folder` or lies inside it."""
    return folder in (".", path) or path.startswith(f"{folder}/")


def group_by_folder(
    paths: Iterable[str], folders: Container[str]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Group `paths` by the nearest of `folders` that contains each.

    Return the groups, and the paths that are in none of the folders. Each group maps a path
    relative to its folder to the full path.
    """
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    ungrouped = []
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folder = folder.rpartition("/")[0]
        if folder or "." in folders:
            groups[folder or "."][path.removeprefix(f"{folder}/")] = path
        else:
            ungrouped.append(path)
    return groups, ungrouped
