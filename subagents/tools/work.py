"""The tools for Gofer's own checkout: `work_on`, `merge_branch` and `revert_commit`."""

import re
from dataclasses import dataclass, field
from typing import Any

from subagents.base.errors import Denied, GoferError, UsageError
from subagents.base.text import listed
from subagents.checkouts.origin import OWN_BRANCHES
from subagents.checkouts.starting import CheckoutStart
from subagents.checkouts.topic import Topic, TopicWork
from subagents.engine import Context
from subagents.forges.facts import PullRequest
from subagents.forges.hosts import forge_host_of, is_same_repository
from subagents.forges.pages import pull_page
from subagents.git.repository import Repository
from subagents.inputs.freshness import catch_up_for
from subagents.permissions import Action
from subagents.tools.execution import authorize
from subagents.tools.forge.descriptions import is_own_pull
from subagents.tools.in_repository import InRepository
from subagents.tools.tool import Tool

_REF = {"max_length": 300}
_SHORTEST_COMMIT_ID = 7


@dataclass(frozen=True, kw_only=True)
class WorkOnCall(InRepository):
    ref: str = field(default="", metadata=_REF | {"description": "A branch, a commit or #12."})


@dataclass(frozen=True, kw_only=True)
class MergeBranchCall(InRepository):
    branch: str = field(default="", metadata=_REF | {"description": "Leave out for the base."})


@dataclass(frozen=True, kw_only=True)
class RevertCommitCall(InRepository):
    commit: str = field(metadata=_REF)


def describe_checkout(work: TopicWork) -> str:
    """Return the sentences that tell an agent the branch, origin and pull request of its work."""
    topic = work.topic
    if topic.base:
        origin = topic.base
    elif topic.is_from_fork:
        origin = "a fork"
    else:
        origin = topic.start[:7]
    text = f"{work.source.name} is in Gofer's own checkout, on {topic.branch} from {origin}."
    if topic.url:
        text += f" Its pull request is {topic.url}."
    return text


async def _work_on(context: Context, call: WorkOnCall) -> str:
    """Run the `work_on` tool: start Gofer's own checkout from a branch, commit or pull request."""
    repository = await call.repository(context)
    ref = call.ref.strip()
    workbench = context.workbench
    assert workbench
    # Starting a checkout changes nobody's files, so it is authorized as reading, and needs approval
    # only where a rule names the tool.
    await authorize(context, Action("work_on", "reads"), f"Work on {repository.name}", ref)
    if not ref and not workbench.uses_own_checkout(repository, to_write=True):
        return f"{repository.name} is edited in place."
    start = await _start_of(context, repository, ref) if ref else None
    own_checkout = workbench.own.get(repository.folder_in(context.settings.workspace))
    if own_checkout and start and _already_starts_at(own_checkout.topic, start):
        start = None  # With a start, `check_out` would begin the checkout anew.
    return describe_checkout(await workbench.check_out(repository, start))


def _already_starts_at(topic: Topic, start: CheckoutStart) -> bool:
    """Return whether the work in `topic` is already on, or built upon, what `start` names."""
    if start.own:
        return start.own.branch == topic.branch
    if start.pull and start.pull.is_from_fork:
        return start.pull.head_sha == topic.start
    name = start.pull.head if start.pull else (start.revision or "").removeprefix("origin/")
    is_start_commit = len(name) >= _SHORTEST_COMMIT_ID and topic.start.startswith(name)
    return name in (topic.base, topic.branch) or is_start_commit


async def _start_of(context: Context, repository: Repository, ref: str) -> CheckoutStart:
    """Return where work on `ref` starts.

    An open pull request that Gofer made is continued on its own branch. Any other is built upon.
    """
    pull = await _find_pull(context, repository, ref)
    if not pull:
        return CheckoutStart(ref)
    if not pull.is_open:
        raise UsageError(f"{pull.reference} is no longer open. Work on {pull.base} instead.")
    forge = await context.engine.forges.of(repository)
    if not await is_own_pull(forge, pull):
        return CheckoutStart(pull=pull)
    return CheckoutStart(
        own=Topic(branch=pull.head, base=pull.base, is_pushed=True, pull=pull.number, url=pull.url)
    )


async def _find_pull(context: Context, repository: Repository, ref: str) -> PullRequest | None:
    """Return the pull request that `ref` names, or None if it names none.

    `ref` can be its number, its address, its last commit, or its branch if that is Gofer's.
    """
    remote = await repository.remote()
    page = pull_page(f"#{ref}" if re.fullmatch(r"\d{1,6}", ref) else ref)
    if page:
        if page.remote and not is_same_repository(remote, page.remote, context.settings):
            raise UsageError(
                f"That pull request is not one of {repository.name}. Name its own repository."
            )
        forge = await context.engine.forges.of(repository)
        return await forge.pull(page.number)
    site = forge_host_of(remote, context.settings)
    is_commit = re.fullmatch(r"[0-9a-f]{7,64}", ref)
    may_name_a_pull = is_commit or ref.startswith(OWN_BRANCHES)
    if not (site and site.is_set_up and may_name_a_pull):
        return None
    forge = await context.engine.forges.of(repository)
    for pull in await forge.pulls():
        is_named = pull.head_sha.startswith(ref) if is_commit else pull.head == ref
        if is_named:
            return pull
    return None


async def _merge_branch(context: Context, call: MergeBranchCall) -> str:
    """Run the `merge_branch` tool: merge a branch into the work, and name the conflicts."""
    assert context.workbench
    work = await context.workbench.work_in(await call.repository(context))
    branch = call.branch.strip().removeprefix("origin/") or None
    conflicts = await work.merge_in(branch)
    await context.workbench.store.save(work)
    if conflicts is None:
        return f"Nothing was merged: the work has all of {branch or work.topic.base} already."
    names = listed(conflicts, 2000)
    ending = f"Resolve the conflict markers in {names}." if conflicts else "It had no conflict."
    return f"Merged {branch or work.topic.base}. {ending} open_pull_request pushes the merge."


async def _revert_commit(context: Context, call: RevertCommitCall) -> str:
    """Run the `revert_commit` tool: undo a commit in Gofer's own checkout. A conflict raises."""
    assert context.workbench
    repository = await call.repository(context)
    history = await catch_up_for(context, repository, call.commit)
    commit = await history.commit(call.commit.strip())
    if not context.permissions.offers("edit_file"):
        raise Denied("Denied: files may not be changed here.")
    # A revert is authorized as reading: it changes only Gofer's own checkout, and a later push is
    # approved with its whole diff.
    await authorize(context, Action("revert_commit", "reads"), f"Revert {commit[:7]}", call.commit)
    work = await context.workbench.check_out(repository)
    conflicts = await work.revert(commit)
    await context.workbench.store.save(work)
    if conflicts:
        raise GoferError(
            f"Later changes conflict with taking {commit[:7]} back. "
            f"Resolve the conflict markers in {listed(conflicts, 500)}."
        )
    return f"Took back what {commit[:7]} changed. {describe_checkout(work)}"


WORK_TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        name="work_on",
        description="Before changing another branch or pull request, start from it. Otherwise "
        "edits start from the default branch.",
        arguments=WorkOnCall,
        function=_work_on,
        authorizes=True,
    ),
    Tool(
        name="merge_branch",
        description="Merge the base, or another branch, into your work.",
        arguments=MergeBranchCall,
        function=_merge_branch,
    ),
    Tool(
        name="revert_commit",
        description="Take back one commit's change in Gofer's own checkout.",
        arguments=RevertCommitCall,
        function=_revert_commit,
        authorizes=True,
    ),
)
