"""The commit and the branch that a new checkout begins with."""

from dataclasses import dataclass, replace

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.topic import Topic
from subagents.forges.facts import PullRequest


@dataclass(frozen=True)
class Start:
    """At most one of these. With none, it is the default branch."""

    # A branch, a tag or a commit.
    revision: str | None = None
    # Someone else's.
    pull: PullRequest | None = None
    # A branch that Gofer has pushed before, to go on with.
    own: Topic | None = None


async def start_at(work: OwnCheckout, start: Start, branch: str) -> None:
    """Nothing of `work` changes unless the start is found."""
    origin = work.origin
    topic = Topic(branch=branch, is_kept=start != Start())
    await origin.fetch_checkout()
    if start.own and (tip := await origin.fetch_branch(start.own.branch)):
        await work.begin(replace(start.own, conflicts=[]), tip)
        await work.find_base()
        return
    pull = start.pull
    if pull:
        ref = f"refs/pull/{pull.number}/head" if pull.is_from_fork else f"refs/heads/{pull.head}"
        commit = await _fetch(work, ref)
        topic.base = None if pull.is_from_fork else pull.head
        topic.is_from_fork = pull.is_from_fork
    elif not start.revision:
        topic.base = await origin.default_branch()
        commit = work.source.revision or await _fetch(work, f"refs/heads/{topic.base}")
    elif tip := await origin.fetch_branch(name := start.revision.removeprefix("origin/")):
        commit = tip
        topic.base = name
    else:
        commit = await (await origin.store()).commit(start.revision)
        topic.base = await origin.branch_holding(commit)
        topic.is_from_fork = topic.base is None and await origin.is_only_fetched(commit)
    await work.begin(topic, commit)


async def _fetch(work: OwnCheckout, ref: str) -> str:
    commit = await work.origin.fetch(ref)
    if commit:
        return commit
    raise UsageError(f"The remote of {work.source.name} has no {shorten(ref, 100)}.")
