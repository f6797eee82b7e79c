"""The making of a snapshot's commits from captured work, without what may not be pushed."""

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
from subagents.team.sharing.screening import TOO_LARGE, FileVersion, screen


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
    # This has the reason for each file that stays on the machine, by its path.
    left_out: dict[str, str]
    untracked: int
    # The ids of the content in Git LFS that has to be on the remote first.
    lfs_objects: tuple[str, ...]
    may_run: bool


async def pack(
    local: LocalCheckout, work: Capture, pushed: Sequence[str], max_bytes: float, *, may_run: bool
) -> SnapshotPack:
    """Commit the work as a snapshot, without the files and commits that may not leave.

    `pushed` are the tips of the remote's branches: whatever they reach is public already.
    """
    messages = await _unpushed_messages(local, work.head, pushed)
    # A draft with all of the work shows which files would leave, so that they can be screened.
    draft = await _commit_snapshot(local, work.head, work.index_tree, work.working_tree, "Draft")
    changes = await _unpushed_changes(local, draft, pushed)
    barred = await screen(local, _all_entries(changes), max_bytes, work.index_tree)

    head = work.head
    subjects = tuple(message.partition("\n")[0] for message in messages.values())
    withheld_commits = 0
    if _has_unfit_commit(messages, changes, barred):
        head = await _squash_unpushed(local, head, pushed, barred)
        subjects = ()
        withheld_commits = len(messages)
    index_tree = await _revert_barred_files(local, work.index_tree, head, barred)
    working_tree = await _revert_barred_files(local, work.working_tree, index_tree, barred)
    left_out = dict.fromkeys(work.oversized, TOO_LARGE)
    left_out |= {version.path: reason for version, reason in barred.items()}
    message = snapshot_message(work.branch, len(left_out), may_run=may_run)
    sha = await _commit_snapshot(local, head, index_tree, working_tree, message)

    leaving = _all_entries(await _unpushed_changes(local, sha, pushed))
    files = {readable(entry.path) for entry in leaving if entry.mode != ABSENT}
    deleted = {readable(entry.path) for entry in leaving} - files
    return SnapshotPack(
        sha=sha,
        branch=work.branch,
        commits=subjects,
        withheld_commits=withheld_commits,
        files=tuple(sorted(files)),
        deleted=tuple(sorted(deleted)),
        left_out={readable(path): left_out[path] for path in sorted(left_out)},
        untracked=work.untracked,
        lfs_objects=await _lfs_objects(local, leaving),
        may_run=may_run,
    )


def _all_entries(changes: dict[str, list[RawEntry]]) -> list[RawEntry]:
    return [entry for entries in changes.values() for entry in entries]


def _has_unfit_commit(
    messages: dict[str, str], changes: dict[str, list[RawEntry]], barred: Container[FileVersion]
) -> bool:
    """Return whether one of the commits has a secret in its message, or brings a barred file."""
    for sha, message in messages.items():
        if find_secrets(message):
            return True
        if any(FileVersion.of(entry) in barred for entry in changes.get(sha, ())):
            return True
    return False


async def _lfs_objects(local: LocalCheckout, leaving: list[RawEntry]) -> tuple[str, ...]:
    """Return the ids of the Git LFS content that the `leaving` files point to.

    Content that is not on this machine came from the remote, and is skipped.
    """
    pointers = (await lfs.pointers_among(local.git, leaving)).values()
    if not pointers:
        return ()
    store = await lfs.store_of(local.git, local.layout)
    return tuple(sorted({pointer.oid for pointer in pointers if pointer.file_in(store).exists()}))


def _unpushed_range(tip: str, pushed: Sequence[str]) -> bytes:
    """Return the `--stdin` lines that select the commits of `tip` which no `pushed` tip has."""
    return as_lines([tip, *(f"^{sha}" for sha in pushed)])


async def _unpushed_messages(
    local: LocalCheckout, tip: str, pushed: Sequence[str]
) -> dict[str, str]:
    """Return the message of each commit of `tip` that is not pushed, by the commit's id."""
    output = await local.git(
        "log", "-z", "--format=%H %B", "--stdin", stdin=_unpushed_range(tip, pushed)
    )
    messages = {}
    for record in filter(None, output.text.split("\0")):
        sha, _, message = record.partition(" ")
        messages[sha] = message
    return messages


async def _unpushed_changes(
    local: LocalCheckout, tip: str, pushed: Sequence[str]
) -> dict[str, list[RawEntry]]:
    """Return, for each commit of `tip` that is not pushed, the files that no parent has."""
    commits = await local.git("rev-list", "--stdin", stdin=_unpushed_range(tip, pushed))
    output = await local.git("diff-tree", "--stdin", "--root", "-c", *RAW, stdin=commits.stdout)
    return dict(parse_raw(output.stdout))


async def _squash_unpushed(
    local: LocalCheckout, head: str, pushed: Sequence[str], barred: Container[FileVersion]
) -> str:
    """Return one commit in place of all the unpushed ones, without the barred files."""
    walk = await local.git("rev-list", "--boundary", "--stdin", stdin=_unpushed_range(head, pushed))
    # Git marks with "-" the pushed commits that the unpushed ones are built on.
    forks = [line[1:] for line in walk.text.splitlines() if line.startswith("-")]
    if len(forks) > 1:
        forks = await independent_commits(local.git, forks)
    before = forks[0] if forks else await empty_tree(local.git)
    tree = await _revert_barred_files(local, f"{head}^{{tree}}", before, barred)
    return await create_commit(
        local.git, tree, forks, "Unpushed commits, without the files left out"
    )


async def _revert_barred_files(
    local: LocalCheckout, tree: str, before: str, barred: Container[FileVersion]
) -> str:
    """Return `tree` with each barred file put back as it is in `before`."""
    entries = await raw_changes(local.git, before, tree)
    unwanted = [entry for entry in entries if FileVersion.of(entry) in barred]
    if not unwanted:
        return tree
    index = local.scratch.git_dir / "screened"
    index.unlink(missing_ok=True)
    git = partial(local.git, index=index)
    await git("read-tree", "--no-sparse-checkout", tree)
    await unstage(git, unwanted)
    return await write_index_tree(git)


async def _commit_snapshot(
    local: LocalCheckout, head: str, index_tree: str, working_tree: str, message: str
) -> str:
    """Commit the two trees on top of `head` in the shape of a stash, and return the commit."""
    index_commit = await create_commit(local.git, index_tree, [head], "The index")
    return await create_commit(local.git, working_tree, [head, index_commit], message)
