"""Posting a review's findings on their pull request, each of them once."""

import asyncio
import re
from dataclasses import dataclass, replace

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count, fenced, one_line
from subagents.engine import Context
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import STYLE, TriedFinding
from subagents.forges.facts import Issue, LineComment
from subagents.git.queries import read_blob
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.source import changes_in, history_with_changes
from subagents.inputs.selection.names import find_named
from subagents.secrets.redaction import REDACTED
from subagents.tools.forge.placing import LinePlace, locate_line
from subagents.tools.forge.posting import (
    Poster,
    Receipt,
    mark_of,
    screened,
    signature,
)
from subagents.tools.forge.suggestions import suggestion_block, without_suggestions

TOOL = "post_review"
_FINDING = re.compile(r"^\*\*(\w+)\*\* · (.+)", re.MULTILINE)
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)


@dataclass(frozen=True)
class ReviewDraft:
    """A review of a pull request, with all that posting it takes. A button's memo stores it."""

    repo: str
    number: int
    # The commit that was reviewed.
    sha: str
    findings: list[TriedFinding]
    # Completes "Not read: …".
    unread: str | None
    summary: str = ""


@dataclass(frozen=True)
class _PlacedFinding:
    """A finding, with where its line is in the pull request now."""

    finding: TriedFinding
    place: LinePlace
    # The block that a forge offers to commit.
    suggestion: str | None

    @property
    def marks(self) -> list[str]:
        """Return the two marks of a finding: one for its line, and one for its words.

        The words alone would not do, since a model rewords a finding from one review to the next.
        """
        path = self.finding.path
        place = self.place
        return [
            mark_of(path, place.text.strip(), place.twins_above),
            mark_of(path, self.finding.message),
        ]


def review_draft(review: Review) -> ReviewDraft:
    """Return the draft that posts `review`, or raise if the review cannot be posted."""
    if not review.pull or not review.repo:
        raise UsageError("Only a pull request's review can be posted. Name one, as in '#12'.")
    if not review.reviewed:
        raise GoferError("Nothing was posted, since nothing could be reviewed and verified.")
    unread = review.unread.what if review.unread else None
    findings = [
        TriedFinding(**vars(finding)) for finding in (*review.findings, *review.style_notes)
    ]
    return ReviewDraft(review.repo, *review.pull, findings, unread, review.summary)


def finding_in(posted: str) -> tuple[str, str] | None:
    """Return the severity and message of a posted finding, or None for any other comment."""
    finding = _FINDING.search(posted)
    return (finding[1], finding[2].strip()) if finding else None


async def post_review(context: Context, draft: ReviewDraft) -> Receipt:
    """Post, once that is approved, the findings that the pull request does not have yet."""
    [repository] = find_named(context.scope.repositories, draft.repo)
    poster = await Poster.open(context, repository, TOOL)
    number = draft.number
    if not draft.findings:
        return Receipt(None, is_new=False, words="There is no finding, so nothing was posted.")
    opening = await poster.require_open(number)
    subject = repository.name + opening.reference
    repository = await history_with_changes(context, repository, f"#{number}")
    now = await changes_in(context, repository, f"#{number}")
    findings = [
        await _place_finding(repository, finding, draft.sha, now) for finding in draft.findings
    ]

    posted = await _find_posted(poster, opening, findings)
    new_findings = [placed for placed in findings if placed not in posted]
    if not new_findings:
        words = "Nothing is new: every finding is posted already."
        return Receipt(posted[findings[0]], is_new=False, words=words)
    comments = [
        LineComment(placed.finding.path, placed.place.line, _comment_text(context, placed))
        for placed in new_findings
        if placed.place.line and placed.finding.severity != STYLE
    ]
    body = _review_body(context, draft, new_findings, is_follow_up=bool(posted))

    has_begun = False

    async def send() -> str:
        nonlocal has_begun
        has_begun = True
        return await poster.forge.post_review(number, now.head or draft.sha, body, comments)

    async def find_review() -> str | None:
        addresses = await _find_posted(poster, opening, new_findings)
        # Where each comment is a request of its own, an error can leave some of them unposted.
        if has_begun and len(addresses) < len(set(new_findings)):
            return None
        return next(iter(addresses.values()), None)

    on_lines = [f"On {comment.path}:{comment.line}\n{comment.body}" for comment in comments]
    receipt = await poster.post(
        f"Post a review on {subject}",
        "\n\n".join([body, *on_lines]),
        find_review,
        send,
    )
    if not receipt.is_new:
        return receipt
    words = f"Posted {count(len(new_findings), 'finding')} on {subject}"
    if posted:
        words += f"; {len(posted)} had been posted before"
    return replace(receipt, words=f"{words}.")


async def _find_posted(
    poster: Poster, opening: Issue, findings: list[_PlacedFinding]
) -> dict[_PlacedFinding, str]:
    """Return the address of each of these findings that the pull request has already.

    `opening` is the pull request's opening post, by which the forge finds its comments.
    """
    addresses = await poster.marks_in(await poster.forge.comments(opening))
    posted = {}
    for placed in findings:
        for mark in placed.marks:
            if mark in addresses:
                posted[placed] = addresses[mark]
    return posted


async def _place_finding(
    repository: Repository, finding: TriedFinding, reviewed: str, now: Changes
) -> _PlacedFinding:
    """Find where a finding's line is `now`, and suggest its replacement if that is safe.

    `reviewed` is the commit in which the finding's line number was counted.
    """
    place = await locate_line(repository, finding.path, finding.line, reviewed, now)
    if not place.line or not finding.replacement:
        return _PlacedFinding(finding, place, None)
    blob = await read_blob(repository.git, now.head or reviewed, finding.path)
    if blob is None:  # A later push has renamed the file.
        return _PlacedFinding(finding, place, None)
    block = await asyncio.to_thread(
        suggestion_block, finding.path, blob, place.line, finding.replacement
    )
    return _PlacedFinding(finding, place, block)


def _review_body(
    context: Context, draft: ReviewDraft, new: list[_PlacedFinding], *, is_follow_up: bool
) -> str:
    """Return a review's main text: the summary, the findings with no line, and the style notes.

    `new` has the findings that are not posted yet. `is_follow_up` says that others are.
    """
    style_notes = [placed for placed in new if placed.finding.severity == STYLE]
    faults = [placed for placed in new if placed.finding.severity != STYLE]
    finding_count = count(len(faults), "new finding" if is_follow_up else "finding")
    parts = [
        screened(context, draft.summary),
        f"**{finding_count}** in {draft.sha[:10]}, by a model.",
    ]
    if draft.unread:
        parts.append(screened(context, f"Not read: {draft.unread}."))
    for placed in faults:
        if not placed.place.line:
            location = _path_and_line(context, placed.finding)
            parts.append(
                f"{location}, which is not in the diff now:\n{_comment_text(context, placed)}"
            )
    if style_notes:
        parts.append(f"<details><summary>{count(len(style_notes), 'style note')}</summary>")
        parts += [_style_note(context, placed) for placed in style_notes]
        parts.append("</details>")
    return "\n\n".join([*filter(None, parts), signature(context)])


def _style_note(context: Context, placed: _PlacedFinding) -> str:
    finding = placed.finding
    words = screened(context, one_line(f"{finding.message} {finding.suggestion}"))
    return f"{_path_and_line(context, finding)} {words.strip()} {''.join(placed.marks)}"


def _path_and_line(context: Context, finding: TriedFinding) -> str:
    return screened(context, f"`{one_line(finding.path)}:{finding.line}`")


def _prose(context: Context, text: str) -> str:
    """Return a model's text screened, and with no suggestion block of its own making."""
    return without_suggestions(screened(context, text))


def _comment_text(context: Context, placed: _PlacedFinding) -> str:
    """Return the comment for a finding: its message, its fix, its suggestion and its marks."""
    finding = placed.finding
    parts = [_prose(context, f"**{finding.severity}** · {finding.message}")]
    fix = _prose(context, finding.suggestion)
    if fix:
        parts.append(f"Fix:\n{fix}" if fix.startswith("```") else f"Fix: {fix}")
    if finding.proof and finding.is_reproduced:
        shown = f"{fenced(finding.proof.test)}\n{fenced(finding.proof.output)}"
        parts.append(_prose(context, f"**Reproduced** by this test:\n{shown}"))
    elif finding.proof:
        parts.append("_Not reproduced._")
    # A suggestion is committed with one click, so it is left out if screening would alter it or
    # if it holds a redacted secret.
    block = placed.suggestion
    if block and screened(context, block) == block and REDACTED not in block:
        # A code block that the model left open would swallow a suggestion that came after it.
        is_fence_open = len(_FENCE.findall("\n".join(parts))) % 2 == 1
        parts.insert(0 if is_fence_open else len(parts), block)
    return "\n\n".join([*parts, "".join(placed.marks)])
