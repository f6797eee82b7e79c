"""A throwaway bare repository that borrows another's objects, in which merges are tried.

`git merge-tree` writes objects and runs the merge drivers that a repository configures.
Here the objects go away with the folder, and there is no configuration to name a driver.
"""

import asyncio
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from subagents.base.concurrency import together
from subagents.base.errors import GitError
from subagents.base.files import read_regular
from subagents.base.process import Output
from subagents.git.command import run_git
from subagents.git.divergence import as_lines
from subagents.git.environment import git_environment
from subagents.git.layout import borrow_objects, layout_of
from subagents.git.raw_diff import RAW, parse_raw
from subagents.git.repository import Repository
from subagents.team.radar.footprints import Footprint

T = TypeVar("T")
Pair = tuple[str, str]

# Starting git costs more than most merges; a longer batch would risk the time limit.
_BATCH = 128
_SHA256_LENGTH = 64
# Git moves a file that is in a folder's way to `name~<commit>`.
_MOVED_ASIDE = re.compile(r"~[0-9a-f]{40,64}(?:_\d+)?$")


@dataclass(frozen=True)
class Merge:
    # Holds conflict markers unless the merge is clean.
    tree: str
    clean: bool
    # May be empty in a merge that is not clean, as when a folder was split in two.
    conflicts: tuple[str, ...]


class Scratch:
    def __init__(
        self,
        folder: Path,
        attributes: bytes,
        timeout: float,
        slots: asyncio.Semaphore,
        objects: Path | None,
    ) -> None:
        self._folder, self._timeout, self._slots = folder, timeout, slots
        self._env = git_environment() | {
            "GIT_DIR": str(folder),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_OBJECT_DIRECTORY": str(objects or folder / "objects"),
        }
        # Stands for what decides a merge besides its commits.
        self.rules = hashlib.sha256(attributes).hexdigest()
        self.merges = 0

    async def git(
        self,
        *arguments: str,
        lines: Sequence[str] = (),
        ok: Container[int] = (0,),
        limit: int | None = None,
    ) -> Output:
        async with self._slots:
            return await run_git(
                arguments,
                cwd=self._folder,
                env=self._env,
                timeout=self._timeout,
                stdin=as_lines(lines),
                ok=ok,
                limit=limit,
            )

    async def merge(self, pairs: Sequence[Pair]) -> dict[Pair, Merge | GitError]:
        """Merge each two commits. One that git cannot even try does not spoil the others."""
        self.merges += len(set(pairs))
        return await _in_batches(pairs, self._merge)

    async def footprints(self, spans: Sequence[Pair]) -> dict[Pair, Footprint]:
        """What changed from the first commit of each span to its second."""
        return await _in_batches(spans, self._footprints)

    async def commit(self, merges: dict[Pair, Merge]) -> dict[Pair, str]:
        """A commit for each merge, with its two sides as parents."""
        if not merges:
            return {}
        signature = f"Gofer <> {int(time.time())} +0000"

        def draft() -> list[str]:
            for (one, other), merge in merges.items():
                (self._folder / f"{one}-{other}").write_text(
                    f"tree {merge.tree}\nparent {one}\nparent {other}\n"
                    f"author {signature}\ncommitter {signature}\n\nTrial merge\n"
                )
            return [f"{one}-{other}" for one, other in merges]

        drafts = await asyncio.to_thread(draft)
        output = await self.git("hash-object", "-w", "-t", "commit", "--stdin-paths", lines=drafts)
        return dict(zip(merges, output.text.split(), strict=True))

    async def _merge(self, pairs: Sequence[Pair]) -> list[Merge | GitError]:
        arguments = ("merge-tree", "--write-tree", "--stdin", "--name-only", "--no-messages")
        try:
            output = await self.git(*arguments, lines=[" ".join(pair) for pair in pairs])
        except GitError as error:
            if len(pairs) == 1:
                return [error]
            return [merge for pair in pairs for merge in await self._merge([pair])]
        records = (record.split("\0") for record in os.fsdecode(output.stdout).split("\0\0")[:-1])
        return [
            Merge(tree, status == "1", tuple(sorted({_MOVED_ASIDE.sub("", at) for at in paths})))
            for status, tree, *paths in records
        ]

    async def _footprints(self, spans: Sequence[Pair]) -> list[Footprint]:
        lines = [f"{end} {start}" for start, end in spans]
        output = await self.git("diff-tree", "--stdin", "--always", "-t", *RAW, lines=lines)
        return await asyncio.to_thread(
            lambda: [Footprint.of(entries) for _, entries in parse_raw(output.stdout)]
        )


@asynccontextmanager
async def open_scratch(
    repository: Repository, trunk: str, slots: asyncio.Semaphore, objects: Path | None = None
) -> AsyncIterator[Scratch]:
    """Its merges follow the `.gitattributes` of `trunk`, which being bare it would not read.

    With `objects`, a folder that borrows the repository's, what it makes is kept there.
    """
    attributes = await replace(repository, revision=trunk).read(".gitattributes") or b""
    try:
        with tempfile.TemporaryDirectory(prefix="gofer-radar-") as name:
            folder = Path(name)
            await asyncio.to_thread(_lay_out, folder, repository.path, len(trunk), attributes)
            yield Scratch(folder, attributes, repository.timeout, slots, objects)
            await asyncio.to_thread(shutil.rmtree, folder / "objects")
    except OSError as error:
        raise GitError(f"no room for trial merges ({error.strerror}); check TMPDIR") from None


def _lay_out(folder: Path, source: Path, id_length: int, attributes: bytes) -> None:
    layout = layout_of(source)
    borrow_objects(folder, layout)
    algorithm = b"sha256" if id_length == _SHA256_LENGTH else b"sha1"
    files = {
        "HEAD": b"ref: refs/heads/none\n",
        # Nothing here outlives the run, so it need be neither small nor safely on disk.
        "config": b"[core]\nrepositoryFormatVersion=1\nbare=true\ncompression=0\nfsync=none\n"
        b"[extensions]\nobjectFormat=%s\n" % algorithm,
        "info/attributes": attributes,
        "shallow": read_regular(layout.common_dir / "shallow"),
    }
    (folder / "refs").mkdir()
    for name, content in files.items():
        if content:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


async def _in_batches(
    pairs: Sequence[Pair], work: Callable[[Sequence[Pair]], Awaitable[list[T]]]
) -> dict[Pair, T]:
    unique = list(dict.fromkeys(pairs))
    starts = range(0, len(unique), _BATCH)
    results = await together(*(work(unique[start : start + _BATCH]) for start in starts))
    return dict(zip(unique, (item for batch in results for item in batch), strict=True))
