"""Posting a review's findings on their pull request, each of them once."""

import asyncio
import re
from dataclasses import dataclass, replace

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count, one_line
from subagents.engine import Context
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import STYLE, PullFinding
from subagents.forges.facts import Issue, LineComment
from subagents.forges.pages import PullPage
from subagents.git.queries import read_blob
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.pull_requests import repository_with_pull
from subagents.inputs.diffs.source import changes_in, history_with_changes
from subagents.inputs.selection.names import find_named
from subagents.secrets.redaction import REDACTED
from subagents.tools.forge.placing import LinePlace, place_of
from subagents.tools.forge.posting import Poster, Receipt, mark_of, screened, signature
from subagents.tools.forge.suggestions import suggestion_block, without_suggestions

TOOL = "post_review"
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)


@dataclass(frozen=True)
class ReviewDraft:
    repo: str
    number: int
    # The commit that was reviewed.
    sha: str
    findings: list[PullFinding]
    # Completes "Not read: …".
    unread: str | None
    summary: str = ""


@dataclass(frozen=True)
class _Placed:
    finding: PullFinding
    place: LinePlace
    # The block that a forge offers to commit.
    suggestion: str | None

    @property
    def marks(self) -> list[str]:
        """A finding is known by its line, since a model rewords it, and also by its words."""
        path = self.finding.path
        place = self.place
        return [
            mark_of(path, place.text.strip(), place.twins_above),
            mark_of(path, self.finding.message),
        ]


def draft_of(review: Review) -> ReviewDraft:
    if not review.pull or not review.repo:
        raise UsageError("Only a pull request's review can be posted. Name one, as in '#12'.")
    if not review.reviewed:
        raise GoferError("Nothing was posted, since nothing could be reviewed and verified.")
    unread = review.unread.what if review.unread else None
    findings = [PullFinding(**vars(finding)) for finding in (*review.findings, *review.style_notes)]
    return ReviewDraft(review.repo, *review.pull, findings, unread, review.summary)


async def check_postable(context: Context, repo: str | None, page: PullPage) -> None:
    """Before a review is paid for."""
    poster = await Poster.open(context, await repository_with_pull(context, repo, page), TOOL)
    await _opening(poster, page.number)


async def _opening(poster: Poster, number: int) -> Issue:
    opening = await poster.forge.issue(number)
    if not opening.is_open:
        raise GoferError(f"#{number} is merged or closed. Only an open one takes a review.")
    return opening


async def post_review(context: Context, draft: ReviewDraft) -> Receipt:
    [repository] = find_named(context.scope.repositories, draft.repo)
    poster = await Poster.open(context, repository, TOOL)
    number = draft.number
    if not draft.findings:
        return Receipt(None, False, "There is no finding, so nothing was posted.")
    opening = await _opening(poster, number)
    repository = await history_with_changes(context, repository, f"#{number}")
    now = await changes_in(context, repository, f"#{number}")
    every = [await _place(repository, one, draft.sha, now) for one in draft.findings]

    async def posted_among(findings: list[_Placed]) -> dict[_Placed, str]:
        marks = await poster.marks_in(await poster.forge.comments(opening))
        return {one: marks[mark] for one in findings for mark in one.marks if mark in marks}

    posted = await posted_among(every)
    new = [one for one in every if one not in posted]
    if not new:
        return Receipt(posted[every[0]], False, "Nothing is new: every finding is posted already.")
    comments = [
        LineComment(one.finding.path, one.place.line, _said(context, one))
        for one in new
        if one.place.line and one.finding.severity != STYLE
    ]
    body = _body(context, draft, new, len(posted))

    async def earlier() -> str | None:
        return next(iter((await posted_among(new)).values()), None)

    receipt = await poster.post(
        f"Post a review on {repository.name}#{number}",
        "\n\n".join([body, *(f"On {one.path}:{one.line}\n{one.body}" for one in comments)]),
        earlier,
        lambda: poster.forge.post_review(number, now.head or draft.sha, body, comments),
    )
    words = f"Posted {count(len(new), 'finding')} on {repository.name}#{number}"
    words += f"; {len(posted)} had been posted before." if posted else "."
    return replace(receipt, words=words) if receipt.is_new else receipt


async def _place(
    repository: Repository, finding: PullFinding, reviewed: str, now: Changes
) -> _Placed:
    place = await place_of(repository, finding.path, finding.line, reviewed, now)
    if not place.line or not finding.replacement:
        return _Placed(finding, place, None)
    blob = await read_blob(repository.git, now.head or reviewed, finding.path)
    if blob is None:  # A later push has renamed the file.
        return _Placed(finding, place, None)
    block = await asyncio.to_thread(
        suggestion_block, finding.path, blob, place.line, finding.replacement
    )
    return _Placed(finding, place, block)


def _body(context: Context, draft: ReviewDraft, new: list[_Placed], old: int) -> str:
    notes = [one for one in new if one.finding.severity == STYLE]
    faults = [one for one in new if one not in notes]
    number = count(len(faults), "new finding" if old else "finding")
    parts = [screened(context, draft.summary), f"**{number}** in {draft.sha[:10]}, by a model."]
    parts += [screened(context, f"Not read: {draft.unread}.")] if draft.unread else []
    for one in faults:
        if not one.place.line:
            where = _where(context, one.finding)
            parts.append(f"{where}, which is not in the diff now:\n{_said(context, one)}")
    if notes:
        parts.append(f"<details><summary>{count(len(notes), 'style note')}</summary>")
        for one in notes:
            words = screened(context, one_line(f"{one.finding.message} {one.finding.suggestion}"))
            parts.append(f"{_where(context, one.finding)} {words.strip()} {''.join(one.marks)}")
        parts.append("</details>")
    return "\n\n".join([*filter(None, parts), signature(context)])


def _where(context: Context, finding: PullFinding) -> str:
    return screened(context, f"`{one_line(finding.path)}:{finding.line}`")


def _prose(context: Context, text: str) -> str:
    return without_suggestions(screened(context, text))


def _said(context: Context, placed: _Placed) -> str:
    finding = placed.finding
    parts = [_prose(context, f"**{finding.severity}** · {finding.message}")]
    fix = _prose(context, finding.suggestion)
    if fix:
        parts.append(f"Fix:\n{fix}" if fix.startswith("```") else f"Fix: {fix}")
    # A suggestion is committed with one click, so it is exact or left out.
    block = placed.suggestion
    if block and screened(context, block) == block and REDACTED not in block:
        # A code block that the model left open would swallow it, unless it comes first.
        is_fence_open = len(_FENCE.findall("\n".join(parts))) % 2 == 1
        parts.insert(0 if is_fence_open else len(parts), block)
    return "\n\n".join([*parts, "".join(placed.marks)])
