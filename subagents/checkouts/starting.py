"""The commit and the branch that a new checkout begins with."""

from dataclasses import dataclass, replace

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.topic import Topic
from subagents.forges.facts import PullRequest
from subagents.mirrors.mirror import Mirror


@dataclass(frozen=True)
class Start:
    """At most one of these. With none, it is the default branch."""

    # A branch, a tag or a commit.
    revision: str | None = None
    # Someone else's.
    pull: PullRequest | None = None
    # A branch that Gofer has pushed before, to go on with.
    own: Topic | None = None


async def start_at(work: OwnCheckout, start: Start) -> None:
    topic, origin = work.topic, work.origin
    if start.own:
        work.topic = replace(start.own, conflicts=[])
        await work.begin(await _fetch(work, f"refs/heads/{start.own.branch}"))
        await work.find_base()
        return
    if pull := start.pull:
        ref = f"refs/pull/{pull.number}/head" if pull.is_from_fork else f"refs/heads/{pull.head}"
        commit = await _fetch(work, ref)
        topic.base, topic.is_from_fork = None if pull.is_from_fork else pull.head, pull.is_from_fork
    elif start.revision:
        commit = await _named(work, start.revision)
    else:
        topic.base = await origin.default_branch()
        commit = work.source.revision or await _fetch(work, f"refs/heads/{topic.base}")
    topic.is_chosen = start != Start()
    await work.begin(commit)


async def _named(work: OwnCheckout, revision: str) -> str:
    topic, origin, name = work.topic, work.origin, revision.removeprefix("origin/")
    ref = f"refs/heads/{name}"
    is_a_name = not (await work.git.git("check-ref-format", ref, ok=(0, 1))).code
    if is_a_name and (commit := await origin.fetch(ref)):
        topic.base = name
        return commit
    commit = await work.source.commit(revision)
    topic.base = await origin.branch_holding(commit)
    topic.is_from_fork = topic.base is None and isinstance(work.source, Mirror)
    return commit


async def _fetch(work: OwnCheckout, ref: str) -> str:
    if commit := await work.origin.fetch(ref):
        return commit
    raise UsageError(f"The remote of {work.source.name} has no {shorten(ref, 100)}.")
