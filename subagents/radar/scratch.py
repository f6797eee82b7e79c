"""Trial merges, made in a temporary scratch repository that borrows another's objects.

`git merge-tree` writes objects and runs the merge drivers that a repository configures. Here the
objects go away with the folder, and there is no configuration to name a driver. Git reads a merge's
attributes from the working tree, so each set of them gets a folder as one.
"""

import asyncio
import hashlib
import os
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from subagents.base.concurrency import together
from subagents.base.errors import GitError
from subagents.base.process import ProcessOutput
from subagents.git.command import as_lines, run_git
from subagents.git.layout import SHALLOW_FILE, layout_of
from subagents.git.queries import empty_tree, read_objects
from subagents.git.raw_diff import RAW, SUBMODULE, entries_of, parse_raw
from subagents.git.repository import Repository
from subagents.git.scratch_repository import ScratchRepository, temporary_repository
from subagents.radar.attributes import PATHSPEC, MergeAttributes
from subagents.radar.footprints import Footprint

T = TypeVar("T")
CommitPair = tuple[str, str]

# Starting git costs more than most merges; a longer batch would risk the time limit.
_BATCH_SIZE = 128

# Git moves a file that is in a folder's way to `name~<commit>`.
_MOVED_ASIDE = re.compile(r"~[0-9a-f]{40,64}(?:_\d+)?$")
# Unlike an exit code, the status that `git merge-tree --stdin` prints is 1 for a clean merge.
_CLEAN_STATUS = "1"
# A path that both sides have changed has three stages: base, ours and theirs.
_ALL_STAGES = 3

_NO_ATTRIBUTES = MergeAttributes()


@dataclass(frozen=True)
class SubmoduleMove:
    """A submodule that both sides of a merge have moved, with its three commits."""

    path: str
    base: str
    ours: str
    theirs: str


@dataclass(frozen=True)
class MergeResult:
    """The result of one trial merge."""

    # The tree holds conflict markers unless the merge is clean.
    tree: str
    clean: bool
    # The conflicts may be empty in a merge that is not clean, as when a folder was split in two.
    conflicts: tuple[str, ...]
    # Git takes each for a conflict here, where it lacks the submodule's commits.
    submodules: tuple[SubmoduleMove, ...] = ()
    # The paths of which nothing is known. Only `merge_as_in_source` sets them apart.
    needs_driver: tuple[str, ...] = ()
    needs_submodule: tuple[str, ...] = ()


class TrialRepository:
    """Merges commits of `source`, and compares them, without changing anything in `source`."""

    def __init__(
        self,
        storage: ScratchRepository,
        source: Repository,
        trunk: str,
        drivers: Sequence[str],
        slots: asyncio.Semaphore,
        objects: Path | None,
    ) -> None:
        self.source = source
        # The keys under which the source's configuration defines merge drivers.
        self.drivers = drivers
        # This digest stands for what decides a merge besides its commits and attributes.
        self.rules = hashlib.sha256(ascii(drivers).encode()).hexdigest()
        # This counts the trial merges so far.
        self.merges = 0
        self._storage = storage
        self._trunk = trunk
        self._slots = slots
        self._variables = {
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_OBJECT_DIRECTORY": str(objects or storage.objects),
        }
        self._attributes_by_commit: dict[str, MergeAttributes] = {}
        self._blobs: dict[str, bytes] = {}
        self._written_attributes = {_NO_ATTRIBUTES}
        self._writing_attributes = asyncio.Lock()

    async def git(
        self,
        *arguments: str,
        stdin: bytes = b"",
        ok: Container[int] = (0,),
        limit: int | None = None,
        attributes: MergeAttributes = _NO_ATTRIBUTES,
        config: dict[str, str] | None = None,
    ) -> ProcessOutput:
        """Run git in the scratch repository, in a working tree that holds only `attributes`."""
        tree = await self._working_tree(attributes)
        env = self._storage.environment(tree, config) | self._variables
        async with self._slots:
            return await run_git(
                arguments,
                cwd=tree,
                env=env,
                timeout=self.source.timeout,
                stdin=stdin,
                ok=ok,
                limit=limit,
            )

    async def merge(
        self,
        pairs: Sequence[CommitPair],
        attributes: MergeAttributes | None = None,
        *,
        drivers_pass: bool | None = None,
    ) -> dict[CommitPair, MergeResult | GitError]:
        """Merge each two commits. A pair that git cannot even try gets its error as its result.

        Without `attributes`, those of the first commit hold, as if that were checked out.
        A file with a custom merge driver is merged as text, unless `drivers_pass` is given: True
        then makes every driver succeed, and False makes every driver report a conflict.
        """
        self.merges += len(set(pairs))
        config = {}
        if drivers_pass is not None:
            config = dict.fromkeys(self.drivers, "exit 0" if drivers_pass else "exit 1")
        pairs_by_attributes: dict[MergeAttributes, list[CommitPair]] = defaultdict(list)
        if attributes:
            pairs_by_attributes[attributes] = list(pairs)
        else:
            by_commit = await self.attributes_of([first for first, _second in pairs])
            for first, second in pairs:
                pairs_by_attributes[by_commit[first]].append((first, second))
        merges: dict[CommitPair, MergeResult | GitError] = {}
        for group_attributes, group in pairs_by_attributes.items():
            merges |= await _in_batches(group, partial(self._merge_batch, group_attributes, config))
        return merges

    async def attributes_of(self, commits: Sequence[str]) -> dict[str, MergeAttributes]:
        """Return the `.gitattributes` files of each commit."""
        known = self._attributes_by_commit
        if commits and self._trunk not in known:
            nothing = await empty_tree(self.git)
            output = await self.git("diff-tree", *RAW, nothing, self._trunk, "--", PATHSPEC)
            known[self._trunk] = _NO_ATTRIBUTES.changed_by(entries_of(output.stdout))
        # Comparing with the default branch reads far fewer trees than listing each commit would.
        lines = [f"{commit} {self._trunk}" for commit in set(commits) - known.keys()]
        if lines:
            command = ("diff-tree", "--stdin", "--always", *RAW, "--", PATHSPEC)
            output = await self.git(*command, stdin=as_lines(lines))
            for commit, entries in parse_raw(output.stdout):
                known[commit] = known[self._trunk].changed_by(entries)
        return {commit: known[commit] for commit in commits}

    async def footprints(self, spans: Sequence[CommitPair]) -> dict[CommitPair, Footprint]:
        """Return what has changed from the first commit of each span to its second."""
        return await _in_batches(spans, self._read_footprints)

    async def commit(self, merges: dict[CommitPair, MergeResult]) -> dict[CommitPair, str]:
        """Write a commit for each merge, with its two sides as parents, and return their ids."""
        if not merges:
            return {}
        signature = f"Gofer <> {int(time.time())} +0000"

        def write_drafts() -> list[str]:
            for (first, second), merge in merges.items():
                (self._storage.git_dir / f"{first}-{second}").write_text(
                    f"tree {merge.tree}\nparent {first}\nparent {second}\n"
                    f"author {signature}\ncommitter {signature}\n\nTrial merge\n"
                )
            # Git runs in a working tree that is a folder inside the git folder.
            return [f"../{first}-{second}" for first, second in merges]

        # Hashing files makes all the commits in one process, where `commit-tree` would make one.
        with _writing_to_tmpdir():
            drafts = await asyncio.to_thread(write_drafts)
        output = await self.git(
            "hash-object", "-w", "-t", "commit", "--stdin-paths", stdin=as_lines(drafts)
        )
        return dict(zip(merges, output.text.split(), strict=True))

    async def _working_tree(self, attributes: MergeAttributes) -> Path:
        """Return the folder that holds just these attribute files, writing it on first use."""
        tree = self._storage.git_dir / attributes.digest
        if attributes not in self._written_attributes:
            async with self._writing_attributes:
                if attributes not in self._written_attributes:
                    await self._read_blobs({blob for _, blob in attributes.files})
                    with _writing_to_tmpdir():
                        await asyncio.to_thread(attributes.write, tree, self._blobs)
                    self._written_attributes.add(attributes)
        return tree

    async def _read_blobs(self, blobs: set[str]) -> None:
        """Read the blobs that `_blobs` lacks into it, or raise GitError if one is missing."""
        unread = sorted(blobs - self._blobs.keys())
        self._blobs |= await read_objects(self.git, unread)
        if blobs - self._blobs.keys():
            raise GitError("a .gitattributes file is not here; fetch the missing objects")

    async def _merge_batch(
        self, attributes: MergeAttributes, config: dict[str, str], pairs: Sequence[CommitPair]
    ) -> list[MergeResult | GitError]:
        """Merge the pairs in one git process or, if that fails, each in its own."""
        arguments = ("merge-tree", "--write-tree", "--stdin", "--no-messages")
        lines = [" ".join(pair) for pair in pairs]
        try:
            output = await self.git(
                *arguments, stdin=as_lines(lines), attributes=attributes, config=config
            )
        except GitError as error:
            if len(pairs) == 1:
                return [error]
            results = []
            for pair in pairs:
                results += await self._merge_batch(attributes, config, [pair])
            return results
        return [_parse_merge(record) for record in os.fsdecode(output.stdout).split("\0\0")[:-1]]

    async def _read_footprints(self, spans: Sequence[CommitPair]) -> list[Footprint]:
        """Return the footprint of each span, in order, from one git process."""
        lines = [f"{end} {start}" for start, end in spans]
        output = await self.git(
            "diff-tree", "--stdin", "--always", "-t", *RAW, stdin=as_lines(lines)
        )
        return await asyncio.to_thread(
            lambda: [Footprint.of(entries) for _, entries in parse_raw(output.stdout)]
        )


@asynccontextmanager
async def open_trial_repository(
    repository: Repository, trunk: str, slots: asyncio.Semaphore, objects: Path | None = None
) -> AsyncIterator[TrialRepository]:
    """Yield a temporary repository for trial merges of the repository's commits.

    `trunk` is a commit that is near those to be merged, such as the default branch's. `slots` limit
    how many git processes run at once. With `objects`, a folder that borrows the repository's
    objects, the new objects are kept there.
    """
    defined = await repository.original.git(
        "config", "-z", "--name-only", "--get-regexp", r"^merge\..*\.driver$", ok=(0, 1)
    )
    drivers = sorted(set(defined.names))
    async with AsyncExitStack() as stack:
        with _writing_to_tmpdir():
            storage = await stack.enter_async_context(temporary_repository("gofer-radar-"))
            await asyncio.to_thread(_create_storage, storage, repository, trunk)
        yield TrialRepository(storage, repository, trunk, drivers, slots, objects)


@contextmanager
def _writing_to_tmpdir() -> Iterator[None]:
    """Turn a failure to write the temporary repository into a GitError that names TMPDIR."""
    try:
        yield
    except OSError as error:
        raise GitError(
            f"Gofer cannot write its trial merges to the temporary folder ({error.strerror}); "
            "check that TMPDIR is writable and has free space"
        ) from None


def _parse_merge(record: str) -> MergeResult:
    """Return the merge that one record of `git merge-tree --stdin` describes."""
    status, tree, *entries = record.split("\0")
    conflicts = set()
    # By path, a submodule's commits in the order of their stages: base, ours and theirs.
    commits = defaultdict(list)
    for entry in entries:
        details, _, path = entry.partition("\t")
        mode, object_id, _ = details.split()
        conflicts.add(_MOVED_ASIDE.sub("", path))
        if mode == SUBMODULE and not _MOVED_ASIDE.search(path):
            commits[path].append(object_id)
    moves = [SubmoduleMove(path, *ids) for path, ids in commits.items() if len(ids) == _ALL_STAGES]
    return MergeResult(
        tree,
        clean=status == _CLEAN_STATUS,
        conflicts=tuple(sorted(conflicts)),
        submodules=tuple(moves),
    )


def _create_storage(storage: ScratchRepository, source: Repository, trunk: str) -> None:
    """Create the git folder for trial merges, with an empty working tree in it."""
    layout = layout_of(source.path)
    storage.create_disposable(trunk)
    storage.borrow_from(layout)
    storage.carry_over(layout, SHALLOW_FILE)
    (storage.git_dir / _NO_ATTRIBUTES.digest).mkdir()


async def _in_batches(
    pairs: Sequence[CommitPair], work: Callable[[Sequence[CommitPair]], Awaitable[list[T]]]
) -> dict[CommitPair, T]:
    """Return the result of `work` for each distinct pair, running its batches side by side."""
    unique = list(dict.fromkeys(pairs))
    starts = range(0, len(unique), _BATCH_SIZE)
    results = await together(*(work(unique[start : start + _BATCH_SIZE]) for start in starts))
    return dict(zip(unique, (item for batch in results for item in batch), strict=True))
