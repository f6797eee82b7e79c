"""A checkout of a mirror that lasts for one run, and the patch of what was changed in it."""

import asyncio
import os
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import LimitError
from subagents.checkouts.folder import NO_CONFIG, LooseFolder
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.layout import layout_of
from subagents.git.repository import Repository
from subagents.secrets.redaction import is_secret_file

MAX_PATCH_BYTES = 8_000_000
# Writing a whole tree takes longer than the reads that the git timeout is meant for.
WHOLE_TREE_FACTOR = 10


@dataclass(frozen=True)
class TempCheckout:
    mirror: Repository
    # The tree, with a copy of its `.git` that the shell cannot reach.
    folder: LooseFolder
    made: float

    def borrowing(self, tree: Path) -> list[str]:
        """Options of bubblewrap that lend the mirror's objects to the checkout at `tree`."""
        git_dir = self.folder.git_dir
        lent = f"/objects/{git_dir.name}"
        if not (git_dir / "lent").exists():
            (git_dir / "lent").write_text(lent)
        objects = layout_of(self.mirror.path).common_dir / "objects"
        alternates = tree / ".git/objects/info/alternates"
        return [
            "--ro-bind",
            str(objects),
            lent,
            "--ro-bind",
            str(git_dir / "lent"),
            str(alternates),
        ]

    async def patch(self, written: Iterable[str]) -> tuple[bytes, list[str]]:
        """Every change since the checkout, committed or not, and the secret files left out of it.

        Ignored files count if `written`.
        """
        git = self.folder.git
        await git("add", "--all", "--ignore-errors", ok=(0, 1))
        await git("update-index", "--add", "--remove", "-z", "--stdin", stdin=_listed(written))
        compare = ("diff-index", "--cached", self.mirror.revision or "HEAD")
        added = _names((await git(*compare, "--name-only", "--diff-filter=A", "-z")).stdout)
        secrets = list(filter(is_secret_file, added))
        await git("update-index", "--force-remove", "-z", "--stdin", stdin=_listed(secrets))
        output = await git(*compare, "--patch", "--binary", "-M", limit=MAX_PATCH_BYTES)
        if output.truncated:
            raise LimitError(
                f"the patch is over {MAX_PATCH_BYTES // 10**6} MB; change less at once"
            )
        return output.stdout, secrets


async def check_out(mirror: Repository, tree: Path, git_dir: Path) -> TempCheckout:
    timeout = mirror.timeout * WHOLE_TREE_FACTOR
    env = git_environment({"safe.directory": "*"}) | NO_CONFIG | {"GIT_ALLOW_PROTOCOL": "file"}

    async def git(*arguments: str, stdin: bytes | None = None) -> bytes:
        return (await run_git(arguments, cwd=tree, env=env, timeout=timeout, stdin=stdin)).stdout

    tree.mkdir(parents=True)
    # Unlike a linked worktree, a clone can neither block the mirror's fetch nor move its branches.
    await git("clone", "-q", "--shared", "--no-checkout", "--template=", str(mirror.path), ".")
    await git("config", "--remove-section", "remote.origin")
    await git("checkout", "-q", "--detach", mirror.revision or "HEAD")
    entries = [entry.split("\t", 1) for entry in _names(await git("ls-files", "--stage", "-z"))]
    submodules = [path for facts, path in entries if facts.startswith("160000")]
    secrets = [path for _, path in entries if is_secret_file(path) and path not in submodules]
    # Git then takes them as unchanged, and runs nothing that is planted in a submodule's place.
    await git(
        "update-index", "--skip-worktree", "-z", "--stdin", stdin=_listed(secrets + submodules)
    )
    for path in secrets:
        (tree / path).unlink()
    await asyncio.to_thread(shutil.copytree, tree / ".git", git_dir)
    folder = LooseFolder(
        name=mirror.name, path=tree, timeout=timeout, scratch=git_dir, git_dir=git_dir
    )
    return TempCheckout(mirror, folder, time.time())


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _listed(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
