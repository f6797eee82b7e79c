"""Relative paths as text, with `.` for the top."""

from collections import defaultdict
from collections.abc import Container, Iterable


def is_under(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def by_holder(
    paths: Iterable[str], folders: Container[str]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """By the nearest of `folders`, its paths as it names them and in full; then those in none."""
    held: defaultdict[str, dict[str, str]] = defaultdict(dict)
    loose = []
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folder = folder.rpartition("/")[0]
        if folder or "." in folders:
            held[folder or "."][path.removeprefix(f"{folder}/")] = path
        else:
            loose.append(path)
    return held, loose
