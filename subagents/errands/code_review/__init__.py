"""Reviews code. A finding is shown only if its place is among the lines that the model read."""

import asyncio
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from subagents.base.concurrency import for_each, together
from subagents.base.errors import GitError, GoferError, LimitError, ModelError, UsageError
from subagents.base.text import count, decode_without_zeros, one_line, shorten
from subagents.engine import Context
from subagents.errands import Errand
from subagents.errands.code_review.ceiling import ReviewCostLimit
from subagents.errands.code_review.findings import (
    MOST_FINDINGS,
    STYLE,
    Finding,
    Findings,
    Gist,
    merge_findings,
    verified_findings,
)
from subagents.errands.code_review.parts import risk_rank
from subagents.errands.code_review.planning import (
    ReviewCall,
    ReviewPlan,
    find_unread,
    quick_plan,
    whole_plan,
)
from subagents.errands.code_review.rejected import without_rejected
from subagents.forges.hosts import with_known_forge
from subagents.git.repository import MAX_FILE_BYTES, Repository
from subagents.inputs.diffs.collector import BARRED, DiffCollector
from subagents.inputs.diffs.report import DiffReport, report_on_diff, warning_even_on_failure
from subagents.inputs.diffs.source import DiffRequest, DiffSource, find_source, read_diff
from subagents.inputs.files import Files
from subagents.mirrors.mirror import Mirror
from subagents.runner.sizing import PARTS_AT_ONCE
from subagents.settings.models import is_local

_MOST_PATH_CHARACTERS = 4000
# A hosted model gets this many calls at once, which is as many as the default budget buys. A local
# server gets fewer, since it would only queue them.
_HOSTED_AT_ONCE = 12
# This is what `risk_rank` gives code that is not sensitive.
_ORDINARY_RISK = 1


@dataclass(frozen=True, kw_only=True)
class ReviewRequest(DiffRequest):
    quick: bool = field(
        default=False, metadata={"description": "One call, which reads less of a large change."}
    )
    # Whether to have a test written for each finding, and run.
    prove: bool = field(default=False, metadata={"tool": False})


@dataclass(frozen=True, kw_only=True)
class Review(DiffReport):
    """The result of a code review."""

    # What the change does, in the model's words. Empty if it did not say.
    summary: str = ""
    findings: tuple[Finding, ...]
    style_notes: tuple[Finding, ...] = ()
    # These are the findings' URLs by `path:line`, if the forge has the commit that was read.
    links: Mapping[str, str] = field(default_factory=dict)
    # False when having no findings means nothing: no line was read, or no finding was verified.
    reviewed: bool
    # How many of the model's findings were dropped, since their place is not in the diff.
    unverified: int = 0
    # The files with changed lines that were not read, the riskiest first. A quick review has none.
    unread_files: tuple[str, ...] = ()
    # The files that a range changes and the caller may read, as the workspace has them.
    paths: tuple[str, ...] = field(default=(), metadata={"json": False})
    # For a pull request, this is its number and the commit that was read.
    pull: tuple[int, str] | None = field(default=None, metadata={"json": False})
    # The commits that were read, as `base..head`, unless the changes are uncommitted.
    commits: str | None = field(default=None, metadata={"json": False})
    # For uncommitted changes, this is a digest of the files that the findings are in.
    files_digest: str | None = field(default=None, metadata={"json": False})
    # False for a patch or a snippet.
    has_history: bool = field(default=False, metadata={"json": False})

    def link_to(self, finding: Finding) -> str | None:
        """Return the URL of a finding's line on the forge, if there is one."""
        return self.links.get(f"{finding.path}:{finding.line}")


class NothingToReview(GoferError):
    """The error for a diff that is empty."""


@dataclass(frozen=True)
class _AnsweredCall:
    """One call of a review, and the findings that the model gave in it."""

    call: ReviewCall
    answer: Findings


async def code_review(context: Context, request: ReviewRequest) -> Review:
    """Review the changes, patch or snippet that the request names."""
    if request.quick and request.thorough:
        raise UsageError("A review is either quick or thorough. Choose one.")
    source = await find_source(context, request)
    if request.prove:
        from subagents.testing.proof.change import require_testable

        await require_testable(context, source, "prove")  # Before the review is paid for.
    source, diff = await read_diff(context, source, thorough=not request.quick)
    if not diff.total.files:
        raise NothingToReview(f"Nothing to review: no change in {source.label}.")

    report = report_on_diff(context, source, diff)
    with warning_even_on_failure(report):
        if request.quick:
            plan = await quick_plan(context, source, diff)
        else:
            plan = await whole_plan(context, source, diff, thorough=request.thorough)
        # A plan has a separate call for the summary only if the change is read in parts.
        limits = context.limits
        if plan.gist and not request.thorough:
            limits = (ReviewCostLimit(context.settings.review_budget), *limits)
        answered, summary = await _make_calls(replace(context, limits=limits), plan)

    verified, dropped_count = _verify_findings(context, answered)
    faulted_paths = {finding.path for finding in verified}
    risks = {file.path: risk_rank(file) for file in diff.files if file.path in faulted_paths}
    # Among findings of one severity, those in riskier files come first. A path outside the diff is
    # a caller's, and ranks as ordinary code.
    findings = merge_findings(
        sorted(verified, key=lambda finding: risks.get(finding.path, _ORDINARY_RISK))
    )
    findings = await without_rejected(context, source, findings)
    unread = plan.rest
    unread_files: list[str] = []
    if not request.quick:
        calls = [item.call for item in answered]
        unread, unread_files = await asyncio.to_thread(find_unread, diff, calls, plan.rest)
    changes = source.changes
    is_committed = changes and changes.head and changes.source == "range"
    review = Review(
        **vars(replace(report, unread=unread)),
        summary=summary,
        findings=tuple(finding for finding in findings if finding.severity != STYLE),
        style_notes=tuple(finding for finding in findings if finding.severity == STYLE),
        links=await _finding_links(context, source, diff, findings),
        unverified=dropped_count,
        # If every finding was dropped, "no findings" would be a false all-clear.
        reviewed=bool(verified if dropped_count else answered),
        unread_files=tuple(unread_files),
        paths=_changed_paths(context, source, diff),
        pull=(changes.pull, changes.head) if changes and changes.pull and changes.head else None,
        commits=f"{changes.base}..{changes.head}" if changes and is_committed else None,
        has_history=changes is not None,
    )
    # With `prove`, a checkout's files would only be compared with themselves. A shared snapshot,
    # which has a `head`, may have been replaced during the review.
    needs_digest = changes and not is_committed and (changes.head or not request.prove)
    if needs_digest and review.findings:
        digest = await _digest_of_files(context, source, review.findings)
        review = replace(review, files_digest=digest)
    return await with_reproductions(context, review) if request.prove else review


async def with_reproductions(context: Context, review: Review) -> Review:
    """Return the review with what came of a test for each finding, the reproduced ones first."""
    if not review.findings:
        return review
    from subagents.errands.code_review.reproduction import reproduce_findings

    reviewed = DiffRequest(repo=review.repo, changes=review.commits)
    if review.files_digest:
        # Only reading the diff tells whether the index or the working tree would be tested now.
        source, _ = await read_diff(context, await find_source(context, reviewed))
        if await _digest_of_files(context, source, review.findings) != review.files_digest:
            raise GoferError("The files have changed since this review. Review them again.")
    tried = await reproduce_findings(context, reviewed, review.findings)
    return replace(review, findings=tuple(tried))


async def _digest_of_files(
    context: Context, source: DiffSource, findings: Sequence[Finding]
) -> str:
    """Return a digest of the findings' files. For staged changes, they are read from the index."""
    assert source.repository
    files = Files.of(context, replace(source.repository, revision=source.new_revision))
    texts = []
    for path in sorted({finding.path for finding in findings}):
        data = await files.read(path, MAX_FILE_BYTES, secrets=True)
        if data:
            texts.append((path, decode_without_zeros(data)))
    return hashlib.sha256(ascii(texts).encode()).hexdigest()


async def _make_calls(context: Context, plan: ReviewPlan) -> tuple[list[_AnsweredCall], str]:
    """Make the plan's calls, and return those that were answered, and the change's summary.

    When one call fails, the answers of the others are kept. The review fails only if all calls do.
    """
    if not plan.calls:
        return [], ""
    runner = context.engine.runner
    failures: list[GoferError] = []

    async def ask(call: ReviewCall) -> _AnsweredCall | None:
        def is_verified(answer: Findings) -> bool:
            return not answer.findings or bool(verified_findings(answer.findings, call.shown))

        # Several failures are no accident, and the remaining calls would only add to the wait.
        if len(failures) >= PARTS_AT_ONCE:
            return None
        prompt = replace(call.prompt, is_worth_keeping=is_verified)
        try:
            return _AnsweredCall(call, await runner.ask(context, prompt))
        except (ModelError, LimitError) as error:
            failures.append(error)
            return None

    async def ask_for_summary() -> Gist:
        try:
            return await runner.ask(context, plan.gist) if plan.gist else Gist()
        except (ModelError, LimitError):
            context.span.notice("The model gave no summary.")
            return Gist()

    is_local_model = is_local(context.settings, context.model_names()[0])
    at_once = PARTS_AT_ONCE if is_local_model else _HOSTED_AT_ONCE
    results, gist = await together(for_each(plan.calls, ask, at_once), ask_for_summary())
    answered = [result for result in results if result is not None]
    if not answered:
        raise failures[0]
    if failures:
        missing = f"{len(results) - len(answered)} of {len(results)} parts"
        context.span.notice(f"{missing} got no answer; the others are cached. {failures[0]}")
    # A call that read the whole change has summed it up too.
    if isinstance(answered[0].answer, Gist):
        gist = answered[0].answer
    return answered, gist.sentences


def _verify_findings(
    context: Context, answered: Sequence[_AnsweredCall]
) -> tuple[list[Finding], int]:
    """Return the findings that are on lines the model was shown, and how many others there were."""
    if any(len(item.answer.findings) == MOST_FINDINGS for item in answered):
        context.span.notice(
            f"The model reached its limit of {MOST_FINDINGS} findings per answer, so there may be "
            "more. Fix these, and review again."
        )
    verified = []
    for item in answered:
        verified += verified_findings(item.answer.findings, item.call.shown)
    dropped = sum(len(item.answer.findings) for item in answered) - len(verified)
    if dropped:
        context.span.notice(f"Dropped {count(dropped, 'finding')} with no place in the diff.")
    if dropped and not verified:
        context.span.notice("Could not verify any finding, so nothing was cached. Ask again.")
    return verified, dropped


def _changed_paths(context: Context, source: DiffSource, diff: DiffCollector) -> tuple[str, ...]:
    """Return the workspace's paths of the files that a range changes and the caller may read."""
    if not (source.changes and source.changes.head):
        return ()
    files = Files.of(context, source.repository)
    return tuple(one_line(files.name_of(file.path)) for file in diff.files if file.kind != BARRED)


async def _finding_links(
    context: Context, source: DiffSource, diff: DiffCollector, findings: Sequence[Finding]
) -> dict[str, str]:
    """Return each finding's URL by `path:line`, if the forge has the commit that was read."""
    repository = source.repository
    changes = source.changes
    if not (findings and repository and changes and changes.head and changes.source == "range"):
        return {}
    remote = with_known_forge(await repository.remote(), context.settings)
    if not (remote and await _is_pushed(repository, changes.head)):
        return {}
    deleted_paths = {file.path for file in diff.files if file.change == "deleted"}
    links = {}
    for finding in findings:
        commit = changes.base if finding.path in deleted_paths else changes.head
        url = remote.line_url(commit, finding.path, finding.line)
        if url:
            links[f"{finding.path}:{finding.line}"] = url
    return links


async def _is_pushed(repository: Repository, commit: str) -> bool:
    """Return whether the repository's remote is known to have `commit`."""
    if isinstance(repository, Mirror):
        return True
    with suppress(GitError):
        refs = await repository.git(
            "for-each-ref", "--count=1", "--contains", commit, "refs/remotes"
        )
        return bool(refs.text)
    return False


def _to_text(review: Review) -> str:
    """Return a review as text for a pipeline. Raises GoferError if nothing was reviewed."""
    if review.unverified and not review.reviewed:
        raise GoferError(f"Could not verify any finding in {review.read}. Run the review again.")
    if not review.reviewed:
        raise GoferError(f"No file in {review.read} could be reviewed.")
    lines = [
        f"- {finding.path}:{finding.line} ({finding.severity}) {finding.message}"
        for finding in (*review.findings, *review.style_notes)
    ]
    sections = [review.summary] if review.summary else []
    sections.append("\n".join(lines) if lines else f"No findings in {review.read}.")
    if review.unread:
        sections.append(f"Not read: {review.unread.what}.")
    # The paths are for later tasks, since a task that is view only cannot run git.
    if review.paths:
        sections.append(f"Changed files: {shorten(', '.join(review.paths), _MOST_PATH_CHARACTERS)}")
    return "\n\n".join(sections)


ERRAND = Errand(
    name="code_review",
    description="Review uncommitted changes, a branch, a range, a patch or a snippet for bugs.",
    request=ReviewRequest,
    from_text=ReviewRequest.from_text,
    function=code_review,
    effect="reads",
    command="review",
    reads_clone=True,
    with_upstream=lambda request, upstream: request.about(upstream.repository),
    to_text=_to_text,
)
