"""A code review. A finding is shown only if its place is among the lines that the model read."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from subagents.base.concurrency import for_each, together
from subagents.base.errors import GitError, GoferError, LimitError, ModelError, UsageError
from subagents.base.text import count, one_line, shorten
from subagents.engine import Context
from subagents.errands import Errand
from subagents.errands.code_review.ceiling import Ceiling
from subagents.errands.code_review.findings import (
    MOST_FINDINGS,
    STYLE,
    Finding,
    Findings,
    Gist,
    merged,
    placed,
)
from subagents.errands.code_review.planning import (
    ReviewCall,
    ReviewPlan,
    not_read,
    quick_plan,
    whole_plan,
)
from subagents.errands.code_review.risk import risk_rank
from subagents.forges.hosts import recognised
from subagents.inputs.diffs.collector import BARRED, Collector
from subagents.inputs.diffs.report import DiffReport, report_on, warning_even_on_failure
from subagents.inputs.diffs.source import DiffRequest, DiffSource, find_source, read_diff
from subagents.inputs.files import Files
from subagents.mirrors.mirror import Mirror
from subagents.runner.sizing import PARTS_AT_ONCE
from subagents.settings.models import is_local

_MOST_PATH_CHARACTERS = 4000
# All that the usual ceiling buys. A local server would only queue them.
_HOSTED_AT_ONCE = 12


@dataclass(frozen=True, kw_only=True)
class ReviewRequest(DiffRequest):
    quick: bool = field(
        default=False, metadata={"description": "One call, which reads less of a large change."}
    )


@dataclass(frozen=True, kw_only=True)
class Review(DiffReport):
    # What the change does, in the model's words. Empty if it did not say.
    summary: str = ""
    findings: tuple[Finding, ...]
    style_notes: tuple[Finding, ...] = ()
    # By `path:line`, where the forge has the commit that was read.
    links: Mapping[str, str] = field(default_factory=dict)
    # False when having no findings means nothing: no line was read, or no finding was verified.
    reviewed: bool
    # How many of the model's findings were dropped, since their place is not in the diff.
    unverified: int = 0
    # Those with changed lines that were not read, the riskiest first. A quick review names none.
    unread_files: tuple[str, ...] = ()
    # The files that a range changes and the caller may read, as the workspace has them.
    paths: tuple[str, ...] = field(default=(), metadata={"json": False})
    # If it is of a pull request: its number, and the commit that was read.
    pull: tuple[int, str] | None = field(default=None, metadata={"json": False})

    def link_to(self, finding: Finding) -> str | None:
        return self.links.get(f"{finding.path}:{finding.line}")


class NothingToReview(GoferError):
    pass


async def code_review(context: Context, request: ReviewRequest) -> Review:
    if request.quick and request.thorough:
        raise UsageError("A review is either quick or thorough. Choose one.")
    source = await find_source(context, request)
    source, diff = await read_diff(context, source, thorough=not request.quick)
    if not diff.total.files:
        raise NothingToReview(f"Nothing to review: no change in {source.label}.")

    report = report_on(context, source, diff)
    changes = source.changes
    with warning_even_on_failure(report):
        if request.quick:
            plan = await quick_plan(context, source, diff)
        else:
            plan = await whole_plan(context, source, diff, thorough=request.thorough)
        if plan.gist and not request.thorough:
            ceiling = Ceiling(context.settings.review_budget)
            context = replace(context, limits=(ceiling, *context.limits))
        answered, summary = await _ask(context, plan)

    if any(len(answer.findings) == MOST_FINDINGS for _, answer in answered):
        context.span.notice(f"One call names the worst {MOST_FINDINGS}; there may be more.")
    claimed = sum(len(answer.findings) for _, answer in answered)
    real = [one for asked, answer in answered for one in placed(answer.findings, asked.shown)]
    dropped = claimed - len(real)
    if dropped:
        context.span.notice(f"Dropped {count(dropped, 'finding')} with no place in the diff.")
    if dropped and not real:
        context.span.notice("Could not verify any finding, so nothing was cached. Ask again.")
    faulted = {one.path for one in real}
    risks = {file.path: risk_rank(file) for file in diff.files if file.path in faulted}
    findings = merged(sorted(real, key=lambda one: risks.get(one.path, 1)))
    asked = [call for call, _ in answered]
    unread, unread_files = (plan.rest, []) if request.quick else not_read(diff, asked, plan.rest)
    files = Files.of(context, source.repository)
    changed = diff.files if changes and changes.head else ()
    return Review(
        **vars(replace(report, unread=unread)),
        summary=summary,
        findings=tuple(one for one in findings if one.severity != STYLE),
        style_notes=tuple(one for one in findings if one.severity == STYLE),
        links=await _links(context, source, diff, findings),
        unverified=dropped,
        reviewed=bool(real if claimed else answered),
        unread_files=tuple(unread_files),
        paths=tuple(one_line(files.name_of(one.path)) for one in changed if one.kind != BARRED),
        pull=(changes.pull, changes.head) if changes and changes.pull and changes.head else None,
    )


async def _ask(context: Context, plan: ReviewPlan) -> tuple[list[tuple[ReviewCall, Findings]], str]:
    """What was paid for is kept when a part fails. Only if all of them do, the review fails."""
    runner = context.engine.runner
    failures = list[GoferError]()

    async def ask(call: ReviewCall) -> list[tuple[ReviewCall, Findings]]:
        def is_verified(answer: Findings) -> bool:
            return not answer.findings or bool(placed(answer.findings, call.shown))

        try:
            # Several failures are no accident, and the rest would only add to the wait.
            if len(failures) < PARTS_AT_ONCE:
                prompt = replace(call.prompt, is_worth_keeping=is_verified)
                return [(call, await runner.ask(context, prompt))]
        except (ModelError, LimitError) as error:
            failures.append(error)
        return []

    async def sum_up() -> Gist:
        try:
            return await runner.ask(context, plan.gist) if plan.gist else Gist()
        except (ModelError, LimitError):
            context.span.notice("The model gave no summary.")
            return Gist()

    if not plan.calls:
        return [], ""
    at_once = (
        PARTS_AT_ONCE if is_local(context.settings, context.model_names()[0]) else _HOSTED_AT_ONCE
    )
    each, gist = await together(for_each(plan.calls, ask, at_once), sum_up())
    answered = [pair for pairs in each for pair in pairs]
    if not answered:
        raise failures[0]
    if failures:
        missing = f"{len(each) - len(answered)} of {len(each)} parts"
        context.span.notice(f"{missing} got no answer; the others are cached. {failures[0]}")
    return answered, (first if isinstance(first := answered[0][1], Gist) else gist).sentences


async def _links(
    context: Context, source: DiffSource, diff: Collector, findings: Sequence[Finding]
) -> dict[str, str]:
    repository = source.repository
    changes = source.changes
    if not (findings and repository and changes and changes.head and changes.source == "range"):
        return {}
    remote = recognised(await repository.remote(), context.settings)
    is_pushed = True
    if remote and not isinstance(repository, Mirror):
        is_pushed = False
        holders = ("--count=1", "--contains", changes.head, "refs/remotes")
        with suppress(GitError):
            is_pushed = bool((await repository.git("for-each-ref", *holders)).text)
    if not (remote and is_pushed):
        return {}
    commits = {file.path: changes.base for file in diff.files if file.change == "deleted"}
    urls = {
        f"{it.path}:{it.line}": remote.line_url(
            commits.get(it.path, changes.head), it.path, it.line
        )
        for it in findings
    }
    return {place: url for place, url in urls.items() if url}


def _to_text(review: Review) -> str:
    if review.unverified and not review.reviewed:
        raise GoferError(f"Could not verify any finding in {review.read}. Run the review again.")
    if not review.reviewed:
        raise GoferError(f"No file in {review.read} could be reviewed.")
    every = (*review.findings, *review.style_notes)
    lines = (f"- {it.path}:{it.line} ({it.severity}) {it.message}" for it in every)
    # For the tasks that come after it: one that is view only cannot run git.
    paths = shorten(", ".join(review.paths), _MOST_PATH_CHARACTERS)
    sections = (
        review.summary,
        "\n".join(lines) or f"No findings in {review.read}.",
        f"Not read: {review.unread.what}." if review.unread else "",
        paths and f"Changed files: {paths}",
    )
    return "\n\n".join(filter(None, sections))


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
