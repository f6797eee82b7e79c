"""The tools with which an agent reads a forge and writes to it."""

from dataclasses import dataclass, field, replace
from typing import Any

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.errands.code_review import ERRAND as REVIEW
from subagents.errands.code_review import ReviewRequest
from subagents.forges.hosts import pull_reference
from subagents.forges.pages import PullPage
from subagents.git.repository import Repository
from subagents.inputs.forge_text import QUOTES_ARE_DATA
from subagents.permissions import Action
from subagents.tools.forge import issues, pulls, reading, reviews, updates
from subagents.tools.forge.posting import Poster, check_postable
from subagents.tools.in_repository import InRepository
from subagents.tools.tool import Tool


@dataclass(frozen=True, kw_only=True)
class IssueSearch(InRepository):
    words: str = field(default="", metadata={"description": "All must be in the title or body."})


@dataclass(frozen=True, kw_only=True)
class Numbered(InRepository):
    number: int


@dataclass(frozen=True, kw_only=True)
class IssueOrPull(Numbered):
    is_pull: bool | None = field(default=None, metadata={"description": "GitLab needs it."})

    async def means_pull(self, context: Context, repository: Repository) -> bool:
        """Return `is_pull`. Raise UsageError if it is left out where a number can mean either."""
        reference = await pull_reference(repository, self.number, context.settings)
        if self.is_pull is None and reference != f"#{self.number}":
            raise UsageError(f"Set is_pull: true for {reference}, and false for #{self.number}.")
        return bool(self.is_pull)


@dataclass(frozen=True, kw_only=True)
class NewComment(IssueOrPull):
    body: str
    thread: int = field(default=0, metadata={"description": "To reply in, from read_issue."})


@dataclass(frozen=True, kw_only=True)
class NewIssue(InRepository):
    title: str
    body: str = ""
    despite_duplicates: bool = False


@dataclass(frozen=True, kw_only=True)
class NewPull(InRepository):
    title: str = ""
    body: str = field(default="", metadata={"description": "What changed, and why."})


@dataclass(frozen=True, kw_only=True)
class PullChange(Numbered):
    title: str = ""
    body: str = ""
    ready: bool = False
    reviewers: tuple[str, ...] = ()


async def _find_issues(context: Context, search: IssueSearch) -> str:
    return await reading.find_issues(context, await search.repository(context), search.words)


async def _read_issue(context: Context, call: IssueOrPull) -> str:
    repository = await call.repository(context)
    is_pull = await call.means_pull(context, repository)
    return await reading.read_issue(context, repository, call.number, is_pull=is_pull)


async def _post_review(context: Context, call: Numbered) -> str:
    """Review a pull request, and post the new findings on it."""
    name = (await call.repository(context)).name
    await check_postable(context, name, PullPage(call.number, None), reviews.TOOL)
    request = ReviewRequest(repo=name, changes=f"#{call.number}")
    outcome = await REVIEW.run(replace(context, model=None), request)
    return str(await reviews.post_review(context, reviews.review_draft(outcome.result)))


async def _create_issue(context: Context, call: NewIssue) -> str:
    """File an issue. An agent that needs no approval is first shown the likely duplicates."""
    poster = await Poster.open(context, await call.repository(context), issues.TOOL)
    draft = issues.IssueDraft(call.title, call.body)
    # Where a person is asked, `file_issue` shows the duplicates in the request for approval.
    needs_no_approval = context.permissions.decide(Action(issues.TOOL, "outside")).answer == "allow"
    if needs_no_approval and not call.despite_duplicates:
        duplicates = issues.likely_duplicates(await poster.forge.issues(), draft)
        is_filed_already = any(draft.mark in issue.body for issue in duplicates)
        if duplicates and not is_filed_already:
            advice = "Not filed: these look like duplicates. If none is, set despite_duplicates."
            titles = [reading.describe_title(context, issue) for issue in duplicates]
            return "\n".join([advice, QUOTES_ARE_DATA, *titles])
    return str(await issues.file_issue(poster, draft))


async def _comment(context: Context, call: NewComment) -> str:
    repository = await call.repository(context)
    is_pull = bool(call.thread) or await call.means_pull(context, repository)
    receipt = await issues.post_comment(
        context, repository, call.number, call.body, call.thread, is_pull=is_pull
    )
    return str(receipt)


async def _open_pull_request(context: Context, call: NewPull) -> str:
    repository = await call.repository(context)
    return await pulls.open_pull_request(context, repository, call.title, call.body)


async def _update_pull_request(context: Context, call: PullChange) -> str:
    repository = await call.repository(context)
    update = updates.PullUpdate(call.title, call.body, call.ready, call.reviewers)
    return await updates.update_pull_request(context, repository, call.number, update)


FORGE_TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        name="find_issues",
        description="List a repository's latest issues and open pull requests on its forge.",
        arguments=IssueSearch,
        function=_find_issues,
        effect="reads",
    ),
    Tool(
        name="read_issue",
        description="Read an issue or a pull request, with its comments and checks.",
        arguments=IssueOrPull,
        function=_read_issue,
        effect="reads",
    ),
    Tool(
        name=reviews.TOOL,
        description="Review a pull request and post the new findings on it. Only when asked to.",
        arguments=Numbered,
        function=_post_review,
        effect="outside",
        authorizes=True,
    ),
    Tool(
        name=issues.TOOL,
        description="File an issue on the forge. Only when asked to.",
        arguments=NewIssue,
        function=_create_issue,
        effect="outside",
        authorizes=True,
    ),
    Tool(
        name="comment",
        description="Comment on an issue or a pull request. Only when asked to.",
        arguments=NewComment,
        function=_comment,
        effect="outside",
        authorizes=True,
    ),
    Tool(
        name=pulls.TOOL,
        description="Commit your changes, push them and open a draft pull request, or push to the "
        "one that you opened. Only when asked to. Run the tests first.",
        arguments=NewPull,
        function=_open_pull_request,
        effect="outside",
        authorizes=True,
    ),
    Tool(
        name=updates.TOOL,
        description="Edit your pull request, mark it ready or ask reviewers. Only when asked to.",
        arguments=PullChange,
        function=_update_pull_request,
        effect="outside",
        authorizes=True,
    ),
)
