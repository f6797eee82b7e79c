"""The commit and the branch that a new checkout begins with."""

from dataclasses import dataclass, replace

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.topic import Topic
from subagents.forges.facts import PullRequest


@dataclass(frozen=True)
class CheckoutStart:
    """Where a checkout is to begin. At most one field is set; with none, the default branch."""

    # A branch, a tag or a commit.
    revision: str | None = None
    # A pull request of someone else's.
    pull: PullRequest | None = None
    # A branch that Gofer has pushed before, to go on with.
    own: Topic | None = None


async def start_at(work: OwnCheckout, start: CheckoutStart, branch: str) -> None:
    """Check out `start` in `work`, on a new `branch` unless one of Gofer's is continued.

    Nothing of `work` changes unless the start is found.
    """
    origin = work.origin
    await origin.fetch_all_refs()
    if start.own:
        own_tip = await origin.fetch_branch(start.own.branch)
        if own_tip:
            await work.begin(replace(start.own, conflicts=[]), own_tip)
            await work.find_base()
            return
    is_start_chosen = start != CheckoutStart()
    topic = Topic(branch=branch, is_kept=is_start_chosen)
    if start.pull:
        commit = await _start_at_pull(work, topic, start.pull)
    elif start.revision:
        commit = await _start_at_revision(work, topic, start.revision)
    else:
        topic.base = await origin.default_branch()
        commit = work.source.revision or await _fetch_default_branch(work, topic.base)
    await work.begin(topic, commit)


async def _fetch_default_branch(work: OwnCheckout, branch: str | None) -> str:
    """Return the default branch's newest commit, or raise UsageError if `branch` is unknown."""
    if branch is None:
        raise UsageError(
            f"Gofer cannot tell the default branch of {work.source.name}. "
            "Name the branch to work on."
        )
    return await _fetch_required(work, f"refs/heads/{branch}")


async def _start_at_pull(work: OwnCheckout, topic: Topic, pull: PullRequest) -> str:
    """Return the pull request's newest commit, and note in `topic` where that is from."""
    if pull.is_from_fork:
        topic.is_from_fork = True
        return await _fetch_required(work, pull.ref)
    topic.base = pull.head
    return await _fetch_required(work, f"refs/heads/{pull.head}")


async def _start_at_revision(work: OwnCheckout, topic: Topic, revision: str) -> str:
    """Return the commit that a branch, tag or id names, and note in `topic` where that is from."""
    origin = work.origin
    branch = revision.removeprefix("origin/")
    tip = await origin.fetch_branch(branch)
    if tip:
        topic.base = branch
        return tip
    store = await origin.store()
    commit = await store.commit(revision)
    topic.base = await origin.branch_holding(commit)
    topic.is_from_fork = topic.base is None and await origin.is_only_fetched(commit)
    return commit


async def _fetch_required(work: OwnCheckout, ref: str) -> str:
    """Fetch a ref and return its commit, or raise UsageError if the remote lacks it."""
    commit = await work.origin.fetch(ref)
    if commit:
        return commit
    raise UsageError(f"The remote of {work.source.name} has no {shorten(ref, 100)}. Is it pushed?")
