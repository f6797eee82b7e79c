"""From captured work to the commits that may be pushed."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial

from subagents.base.text import readable
from subagents.git import lfs
from subagents.git.attributes import unstage
from subagents.git.command import as_lines
from subagents.git.queries import (
    create_commit,
    empty_tree,
    independent_commits,
    raw_changes,
    write_index_tree,
)
from subagents.git.raw_diff import ABSENT, RAW, RawEntry, parse_raw
from subagents.git.snapshots import snapshot_message
from subagents.secrets.redaction import find_secrets
from subagents.team.sharing.capture import Capture
from subagents.team.sharing.local_checkout import LocalCheckout
from subagents.team.sharing.screening import TOO_LARGE, Version, screen


@dataclass(frozen=True, kw_only=True)
class SnapshotPack:
    """A snapshot, and everything in it that the remote does not have yet."""

    sha: str
    branch: str | None
    # The subjects of the unpushed commits that go along.
    commits: tuple[str, ...]
    # How many unpushed commits stay, because one of them holds something that may not leave.
    withheld_commits: int
    files: tuple[str, ...]
    deleted: tuple[str, ...]
    # The reason by path.
    left_out: dict[str, str]
    untracked: int
    # The ids of the content in Git LFS that has to be on the remote first.
    lfs_objects: tuple[str, ...]
    may_run: bool


async def pack(
    local: LocalCheckout, work: Capture, pushed: Sequence[str], max_bytes: float, *, may_run: bool
) -> SnapshotPack:
    """`pushed` are the tips of the remote's branches: whatever they reach is public already."""
    unpushed = await _log(local, work.head, pushed)
    draft = await _snapshot(local, work.head, work.index_tree, work.working_tree, "Draft")
    changes = await _introduced(local, draft, pushed)
    barred = await screen(local, [one for group in changes.values() for one in group], max_bytes)

    head = work.head
    is_tainted = any(
        find_secrets(message) or any((one.path, one.id) in barred for one in changes.get(sha, ()))
        for sha, message in unpushed.items()
    )
    if is_tainted:
        head = await _fold(local, head, pushed, barred)
    index_tree = await _without(local, work.index_tree, head, barred)
    working_tree = await _without(local, work.working_tree, index_tree, barred)
    left_out = dict.fromkeys(work.oversized, TOO_LARGE)
    left_out |= {path: reason for (path, _), reason in barred.items()}
    message = snapshot_message(work.branch, len(left_out), may_run=may_run)
    sha = await _snapshot(local, head, index_tree, working_tree, message)

    leaving = [one for group in (await _introduced(local, sha, pushed)).values() for one in group]
    files = {readable(one.path) for one in leaving if one.mode != ABSENT}
    return SnapshotPack(
        sha=sha,
        branch=work.branch,
        commits=() if is_tainted else tuple(text.partition("\n")[0] for text in unpushed.values()),
        withheld_commits=len(unpushed) if is_tainted else 0,
        files=tuple(sorted(files)),
        deleted=tuple(sorted({readable(one.path) for one in leaving} - files)),
        left_out={readable(path): left_out[path] for path in sorted(left_out)},
        untracked=work.untracked,
        lfs_objects=await _lfs_objects(local, leaving),
        may_run=may_run,
    )


async def _lfs_objects(local: LocalCheckout, leaving: list[RawEntry]) -> tuple[str, ...]:
    """Content that is not on this machine came from the remote, and is passed over."""
    pointers = (await lfs.pointers_among(local.git, leaving)).values()
    if not pointers:
        return ()
    store = await lfs.store_of(local.git, local.layout)
    return tuple(sorted({one.oid for one in pointers if one.file_in(store).exists()}))


def _beyond(tip: str, pushed: Sequence[str]) -> bytes:
    return as_lines([tip, *(f"^{sha}" for sha in pushed)])


async def _log(local: LocalCheckout, tip: str, pushed: Sequence[str]) -> dict[str, str]:
    output = await local.git("log", "-z", "--format=%H %B", "--stdin", stdin=_beyond(tip, pushed))
    return dict(record.partition(" ")[::2] for record in output.text.split("\0") if record)


async def _introduced(
    local: LocalCheckout, tip: str, pushed: Sequence[str]
) -> dict[str, list[RawEntry]]:
    """For each commit that would be sent, the files that none of its parents has."""
    commits = await local.git("rev-list", "--stdin", stdin=_beyond(tip, pushed))
    output = await local.git("diff-tree", "--stdin", "--root", "-c", *RAW, stdin=commits.stdout)
    return dict(parse_raw(output.stdout))


async def _fold(
    local: LocalCheckout, head: str, pushed: Sequence[str], barred: Container[Version]
) -> str:
    """One commit in place of all the unpushed ones, without what may not leave."""
    walk = await local.git("rev-list", "--boundary", "--stdin", stdin=_beyond(head, pushed))
    forks = [line[1:] for line in walk.text.splitlines() if line.startswith("-")]
    if len(forks) > 1:
        forks = await independent_commits(local.git, forks)
    before = forks[0] if forks else await empty_tree(local.git)
    tree = await _without(local, f"{head}^{{tree}}", before, barred)
    return await create_commit(
        local.git, tree, forks, "Unpushed commits, without the files left out"
    )


async def _without(local: LocalCheckout, tree: str, before: str, barred: Container[Version]) -> str:
    """`tree`, with each barred file as it is in `before`."""
    entries = await raw_changes(local.git, before, tree)
    unwanted = [one for one in entries if (one.path, one.id) in barred]
    if not unwanted:
        return tree
    index = local.scratch.git_dir / "screened"
    index.unlink(missing_ok=True)
    await local.git("read-tree", "--no-sparse-checkout", tree, index=index)
    await unstage(partial(local.git, index=index), unwanted)
    return await write_index_tree(partial(local.git, index=index))


async def _snapshot(local: LocalCheckout, head: str, index: str, working: str, message: str) -> str:
    staged = await create_commit(local.git, index, [head], "The index")
    return await create_commit(local.git, working, [head, staged], message)
