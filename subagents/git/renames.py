"""The files that commits touched, and the other names that a file has had."""

import os
from collections.abc import Collection, Sequence

from subagents.git.repository import LITERAL_PATHS, Repository

# These options make git print what `parse_touched_files` reads.
NAME_STATUS_OPTIONS = (
    "-z",
    "--name-status",
    "--find-renames",
    "--root",
    "--no-ext-diff",
    "--no-textconv",
)
# These options make git print what `parse_moves` reads.
ONLY_MOVES = ("-z", "--name-status", "--find-renames", "--diff-filter=R")
_MOST_MOVES = 10
_SHORTEST_ID_LENGTH = 40


def parse_touched_files(output: bytes) -> dict[str, list[tuple[str, ...]]]:
    """Return each commit's files from output under `NAME_STATUS_OPTIONS`, by the commit's id.

    A file is a tuple of its one name or, if it was moved or copied, of its old and its new name.
    """
    words = iter(os.fsdecode(output).split("\0")[:-1])
    commits: dict[str, list[tuple[str, ...]]] = {}
    files: list[tuple[str, ...]] = []
    for word in map(str.strip, words):
        is_commit_id = len(word) >= _SHORTEST_ID_LENGTH
        if is_commit_id:
            files = commits.setdefault(word, [])
        elif word[0] in "RC":  # The status letter is that of a rename or a copy.
            files.append((next(words), next(words)))
        else:
            files.append((next(words),))
    return commits


async def deleted_names(repository: Repository, tip: str) -> set[str]:
    """Return the paths that were deleted or moved away in the history of `tip`, or in a range."""
    options = ("--format=", "--name-only", "-z", "--no-renames", "--diff-filter=D")
    output = await repository.git("log", *options, tip, "--")
    return set(output.names)


async def former_names(repository: Repository, tip: str, paths: Collection[str]) -> set[str]:
    """Return the names that these files had before they were moved, in the history of `tip`."""
    return await _follow_moves(repository, tip, paths, backwards=True)


async def later_names(
    repository: Repository, paths: Collection[str], commits: str = "--all"
) -> set[str]:
    """Return the names that these files were moved to, in a range of commits or on any branch."""
    return await _follow_moves(repository, commits, paths, backwards=False)


async def staged_moves(repository: Repository) -> list[tuple[str, str]]:
    """Return the old and the new name of each file whose move is staged."""
    output = await repository.git("diff-index", "--cached", *ONLY_MOVES, "HEAD", "--")
    return parse_moves(output.names)


def parse_moves(words: Sequence[str]) -> list[tuple[str, str]]:
    """Return the old and the new name of each file from output under `ONLY_MOVES`."""
    # Git prints three words for each move: a status, the old name and the new name.
    return list(zip(words[1::3], words[2::3], strict=True))


async def _follow_moves(
    repository: Repository, revisions: str, paths: Collection[str], *, backwards: bool
) -> set[str]:
    """Return the other names that `paths` have in the commits `revisions`, up to ten moves away.

    With `backwards` these are the files' earlier names, and without it their later ones.
    """
    other_names: set[str] = set()
    pending = set(paths)
    # A move to a path shows as adding (`A`) that path, and a move away from it as deleting (`D`).
    change = "A" if backwards else "D"
    for _ in range(_MOST_MOVES):
        reached = set()
        for old, new in await _moves_in_commits(repository, revisions, pending, change):
            known, other = (new, old) if backwards else (old, new)
            if known in pending:
                reached.add(other)
        pending = reached.difference(other_names, paths)
        other_names |= pending
    return other_names


async def _moves_in_commits(
    repository: Repository, revisions: str, paths: Collection[str], change: str
) -> list[tuple[str, ...]]:
    """Return every move, as an old and a new name, in the commits that change one of `paths`.

    `change` is `A` for the commits that add such a path, and `D` for those that delete one.
    """
    lines = [os.fsencode(path) + b"\n" for path in paths if "\n" not in path]
    if not lines:
        return []
    only_ids = ("--format=%H", "--no-patch")
    selection = ("--no-follow", "--no-renames", "--full-history", f"--diff-filter={change}")
    stdin = b"".join([b"--\n", *lines])
    commits = await repository.git(
        "log", *only_ids, *selection, "--stdin", revisions, stdin=stdin, env=LITERAL_PATHS
    )
    moves = await repository.git(
        "diff-tree", "-r", "--stdin", "--diff-filter=R", *NAME_STATUS_OPTIONS, stdin=commits.stdout
    )
    return [move for files in parse_touched_files(moves.stdout).values() for move in files]
