"""The branches, tags and stash entries of a checkout, and bringing back those that were lost."""

from subagents.base.errors import GitError
from subagents.git.queries import has_object, list_commits, list_refs
from subagents.git.repository import Repository

# A stash entry has no name of its own, so it goes by this and its commit.
_STASH = "stash "
_REASON = ("-m", "gofer undo")


async def saved_refs(checkout: Repository) -> dict[str, str]:
    """Return the object of each branch, tag and stash entry, the oldest entry first."""
    refs = await list_refs(checkout.git, "refs/heads", "refs/tags", "refs/stash")
    if refs.pop("refs/stash", None):
        refs |= {_STASH + sha: sha for sha in reversed(await stash_commits(checkout))}
    return refs


async def stash_commits(checkout: Repository) -> list[str]:
    """Return the commit of each stash entry, the newest first. There must be a stash."""
    return await list_commits(checkout.git, "--walk-reflogs", "refs/stash", "--")


def ref_label(ref: str) -> str:
    """Return what a person calls a ref, such as `branch fix` or `stash 1a2b3c4`."""
    if ref.startswith(_STASH):
        return ref[: len(_STASH) + 7]
    return ref.replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1)


async def restore_ref(checkout: Repository, ref: str, sha: str, now: str) -> None:
    """Point `ref` at `sha` again, or raise GitError.

    `now` is the object that `ref` must point to at present. It is empty if the ref was deleted.
    """
    if not await has_object(checkout.git, sha):
        raise GitError("git no longer has its commit")
    if ref.startswith(_STASH):
        subject = (await checkout.git("log", "-1", "--format=%s", sha, "--")).text
        message = ("-m", subject or "gofer undo")
        await checkout.git("update-ref", "--create-reflog", *message, "refs/stash", sha)
        return
    if now:
        worktree = await checkout.git("for-each-ref", "--format=%(worktreepath)", ref)
        if worktree.text:
            raise GitError(f"it is checked out; it was at {sha[:10]}")
    await checkout.git("update-ref", *_REASON, ref, sha, now)
