"""Which files commits touched, and what else a file has been called."""

import os
from collections.abc import Collection, Iterator

from subagents.git.repository import LITERAL_PATHS, Repository

# What `touched` reads.
WITH_NAMES = ("-z", "--name-status", "--find-renames", "--root", "--no-ext-diff", "--no-textconv")
_MOST_MOVES = 10


def touched(output: bytes) -> dict[str, list[tuple[str, ...]]]:
    """By commit, each file as its name, or as its old and its new name."""
    words = iter(os.fsdecode(output).split("\0")[:-1])
    commits: dict[str, list[tuple[str, ...]]] = {}
    files: list[tuple[str, ...]] = []
    for word in map(str.strip, words):
        if len(word) >= 40:
            files = commits.setdefault(word, [])
        else:
            files.append((next(words), next(words)) if word[0] in "RC" else (next(words),))
    return commits


async def deleted_names(repository: Repository, tip: str) -> set[str]:
    options = ("--format=", "--name-only", "-z", "--no-renames", "--diff-filter=D")
    return set((await repository.git("log", *options, tip, "--")).names)


async def former_names(repository: Repository, tip: str, paths: Collection[str]) -> set[str]:
    """The names that these files had before they were moved."""
    return await _follow(repository, tip, paths, backwards=True)


async def later_names(
    repository: Repository, paths: Collection[str], commits: str = "--all"
) -> set[str]:
    """The names that these files were moved to, in a range of commits or on any branch."""
    return await _follow(repository, commits, paths, backwards=False)


async def staged_moves(repository: Repository) -> list[tuple[str, str]]:
    """The old and the new name of each file whose move is staged."""
    options = ("--cached", "-z", "--name-status", "--find-renames", "--diff-filter=R")
    words = (await repository.git("diff-index", *options, "HEAD", "--")).names
    return list(zip(words[1::3], words[2::3], strict=True))


async def _follow(
    repository: Repository, start: str, paths: Collection[str], *, backwards: bool
) -> set[str]:
    found = set[str]()
    wanted = set(paths)
    # Only a commit that adds a name can have moved a file there, and one that deletes it, away.
    change, step = ("A", -1) if backwards else ("D", 1)
    for _ in range(_MOST_MOVES):
        lines = list(_as_lines(wanted))
        if not lines:
            break
        commits = await repository.git(
            *("log", "--format=%H", "--no-patch", "--no-follow", "--no-renames"),
            *("--full-history", f"--diff-filter={change}", "--stdin", start),
            stdin=b"".join([b"--\n", *lines]),
            env=LITERAL_PATHS,
        )
        moves = await repository.git(
            "diff-tree", "-r", "--stdin", "--diff-filter=R", *WITH_NAMES, stdin=commits.stdout
        )
        pairs = (pair[::step] for files in touched(moves.stdout).values() for pair in files)
        wanted = {other for known, other in pairs if known in wanted}.difference(found, paths)
        found |= wanted
    return found


def _as_lines(paths: Collection[str]) -> Iterator[bytes]:
    return (os.fsencode(path) + b"\n" for path in paths if "\n" not in path)
