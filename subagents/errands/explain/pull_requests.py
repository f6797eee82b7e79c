"""Shows the model a pull request: what it says, its checks, its change and a failed job's log."""

import asyncio
from dataclasses import dataclass

from subagents.engine import Context
from subagents.forges.pages import PullPage
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import failing_log
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.packing import PackedDiff, pack, thorough_size
from subagents.inputs.diffs.pull_requests import repository_with_pull
from subagents.inputs.diffs.report import report_on_diff
from subagents.inputs.diffs.source import DiffSource, changes_in, history_with_changes, read_diff
from subagents.inputs.forge_text import describe_branches, describe_checks, describe_opening
from subagents.runner.sizing import PART_TOKENS, count_tokens, sample_tokens, start_of

INSTRUCTIONS = """
The input is a pull request, whose own words are quoted with >.
If a check fails, explain why. Otherwise say what it changes, and why."""

# This is far more than a call has room for, so `show_pull` decides where a description ends.
_LONGEST_DESCRIPTION = 200_000
# The description and the checks may each take this share of the tokens.
_TEXT_SHARE = 0.2
# This share of the tokens is left for a failed job's log, and the code that it names.
_LOG_SHARE = 0.4
_SHORT_SHA_LENGTH = 12
# This much room is left for the headings and the gaps between the sections.
_HEADING_TOKENS = 30


@dataclass(frozen=True, kw_only=True)
class PullMaterial:
    """All that was read of a pull request."""

    # What the reply calls it, such as "#12 against main in api (3 files, +61 −12)".
    name: str
    # The repository is read at the pull request's last commit, which `revision` names.
    repository: Repository
    revision: str
    opening: str
    checks: str
    diff: DiffCollector
    # This is empty unless a job has failed.
    log: str


@dataclass(frozen=True)
class ShownPull:
    """The text that the model gets of a pull request, and the part of it that is the diff."""

    text: str
    packed: PackedDiff
    # About how many tokens the whole diff has.
    diff_tokens: int
    # Each completes "Not read: …".
    omissions: list[str]


async def read_pull(
    context: Context, page: PullPage, repo: str | None, *, thorough: bool
) -> PullMaterial:
    """Read a pull request of a visible repository. `repo` says which, if `page` does not."""
    repository = await repository_with_pull(context, None if page.remote else repo, page)
    forge = await context.engine.forges.of(repository)
    pull = await forge.pull(page.number)
    issue = await forge.issue(page.number, is_pull=True)
    spec = f"#{page.number}"
    repository = await history_with_changes(context, repository, spec)
    changes = await changes_in(context, repository, spec)
    assert changes.head
    source, diff = await read_diff(context, DiffSource(repository, changes), thorough=thorough)
    report = report_on_diff(context, source, diff)
    for warning in report.warnings:
        context.span.notice(warning)

    name = report.read
    log = ""
    failure = await failing_log(context, forge, pull.head_sha)
    if failure:
        job_name, log = failure
        name += f", with the log of {job_name}"
    checks = await describe_checks(context, forge, pull)
    return PullMaterial(
        name=name,
        repository=await repository.at(changes.head),
        revision=changes.head[:_SHORT_SHA_LENGTH],
        opening=describe_opening(context, issue, _LONGEST_DESCRIPTION),
        checks=f"{describe_branches(context, pull)}\n{checks}",
        diff=diff,
        log=log,
    )


async def show_pull(pull: PullMaterial, tokens: int) -> ShownPull:
    """Fit a pull request into `tokens`, leaving some for its log, which is to follow the text."""
    text_room = int(tokens * _TEXT_SHARE)
    sections = []
    omissions = []
    for name, text in {"description": pull.opening, "checks": pull.checks}.items():
        start = start_of(text, text_room)
        if start != text:
            omissions.append(f"the end of its {name}")
            start = f"{start.rstrip()}\n[…]"
        sections.append(start)
    diff_room = tokens - sum(map(count_tokens, sections)) - _HEADING_TOKENS
    if pull.log:
        diff_room -= min(int(tokens * _LOG_SHARE), sample_tokens(pull.log) + text_room)
    packed = await asyncio.to_thread(pack, pull.diff, diff_room, numbered=True)
    sections.append(packed.text)
    if packed.unread:
        omissions.append(packed.unread)
    if pull.log:
        sections.append("# The log of the failed job")
    diff_tokens, _ = thorough_size(pull.diff, PART_TOKENS)
    return ShownPull("\n\n".join(sections) + "\n", packed, diff_tokens, omissions)
