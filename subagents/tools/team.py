"""The `radar` and `bisect` tools, which tell what collides and which commit broke the tests."""

from dataclasses import dataclass, field
from typing import Any

from subagents.base.paths import is_under
from subagents.base.serial import to_json
from subagents.base.text import readable
from subagents.engine import Context
from subagents.git.checkout import Checkout
from subagents.git.queries import is_ancestor, status_entries
from subagents.git.repository import Repository
from subagents.inputs.files import Files
from subagents.inputs.logs import failing_lines
from subagents.permissions import Action
from subagents.radar.report import report_and_scans
from subagents.radar.results import CrowdedFile, WorkLine
from subagents.radar.scanner import RadarScan
from subagents.testing.bisect.report import BisectRequest, bisect
from subagents.testing.breaks.report import BreaksRequest, find_breaks_in_scans
from subagents.testing.consent import require_testing
from subagents.testing.runs import commands_for
from subagents.tools.errands import json_result
from subagents.tools.execution import authorize
from subagents.tools.in_repository import InRepository
from subagents.tools.tool import Tool

_REVISION = {"max_length": 300}
_OUTPUT_TOKENS = 600
# An entry of `git status --porcelain` has two letters and a space before its path.
_STATUS_PREFIX_LENGTH = 3
_OWN_BRANCH = "your branch"
_GUARDED_FILE = "a guarded file"


@dataclass(frozen=True, kw_only=True)
class RadarCall:
    repo: str = field(default="", metadata={"description": "Leave out for all."})
    paths: tuple[str, ...] = field(
        default=(),
        metadata={
            "description": "Files or folders that you mean to change. "
            "Leave out for those that have uncommitted changes."
        },
    )
    test: bool = field(
        default=False, metadata={"description": "Also run the tests on the merges. Slow."}
    )


@dataclass(frozen=True, kw_only=True)
class BisectCall(InRepository):
    good: str = field(default="", metadata=_REVISION | {"description": "Leave out to find one."})
    bad: str = field(default="", metadata=_REVISION | {"description": "Leave out for the head."})


async def _radar(context: Context, call: RadarCall) -> str:
    """Run the `radar` tool: return the overlaps, and who else changes the same paths, as JSON."""
    await authorize(context, Action("radar", "reads"), "Look for conflicts", call.repo)
    report, scans = await report_and_scans(context, call.repo)
    report_json = to_json(report)
    own_lines = {
        repository.name: await _own_lines(context, repository, scan) for repository, scan in scans
    }
    files_by_repo = {repository.name: Files.of(context, repository) for repository, _scan in scans}
    # A crowded file's one entry stands for its overlaps and branches, which would fill the answer.
    report_json["overlaps"] = [to_json(each) for each in report.overlaps if not each.crowded]
    for gap, entry in zip(report.unchecked, report_json["unchecked"], strict=True):
        if isinstance(gap, CrowdedFile):
            del entry["branches"]
            if not files_by_repo[gap.repo].allows(gap.name):
                entry["name"] = _GUARDED_FILE
    for overlap in report_json["overlaps"]:
        own_names = [line.name for line in own_lines[overlap["repo"]]]
        for side in ("a", "b"):
            if overlap[side] in own_names:
                overlap[side] = _OWN_BRANCH
        files = files_by_repo[overlap["repo"]]
        for key in ("files", "conflicts"):
            overlap[key] = [path if files.allows(path) else _GUARDED_FILE for path in overlap[key]]
    also_changing = []
    for repository, scan in scans:
        others = [line for line in scan.work.lines if line not in own_lines[repository.name]]
        also_changing += await _work_on_same_paths(context, repository, scan, others, call.paths)
    # `complete` goes first: a long answer is cut, and it says how far the rest can be trusted.
    answer = {"complete": report.complete, "also_changing_your_paths": also_changing} | report_json
    if call.test:
        await require_testing(context, "radar")
        await authorize(context, Action("run_tests"), "Test the merges", ", ".join(report.repos))
        answer |= to_json(await find_breaks_in_scans(context, scans, BreaksRequest()))
        for failure in (*answer["breaks"], *answer["halts"]):
            failure["output"] = failing_lines(failure["output"], context.redact, _OUTPUT_TOKENS)
    return json_result(context, answer, context.span.notices)


async def _own_lines(context: Context, repository: Repository, scan: RadarScan) -> list[WorkLine]:
    """Return the branches in `scan` that are the agent's own work.

    They are its pull request's branch and, where it edits in place, the checkout's branch. The
    remote's copy of that counts as someone else's once it has commits that the checkout lacks.
    """
    branches = [line for line in scan.work.lines if line.kind == "branch"]
    workbench = context.workbench
    assert workbench
    folder = repository.folder_in(context.settings.workspace)
    work = workbench.own.get(folder) or workbench.in_place.get(folder)
    own_lines = [line for line in branches if work and line.branch == work.topic.branch]
    checkout = repository.original
    if workbench.uses_own_checkout(checkout, to_write=False):
        return own_lines
    current_branch = await checkout.current_branch()
    for line in branches:
        if line.branch == current_branch:
            head = await checkout.commit("HEAD")
            if await is_ancestor(repository.git, line.tip, head):
                own_lines.append(line)
    return own_lines


async def _work_on_same_paths(
    context: Context,
    repository: Repository,
    scan: RadarScan,
    lines: list[WorkLine],
    typed_paths: tuple[str, ...],
) -> list[dict[str, Any]]:
    """Return those of the scan's `lines` that change a file at or below one of `typed_paths`.

    If `typed_paths` is empty, the repository's uncommitted files take their place. The lines that
    change a crowded file share one entry for it.
    """
    files = Files.of(context, repository)
    paths = [
        typed.strip().removeprefix("./").removeprefix(files.prefix).rstrip("/")
        for typed in typed_paths
    ]
    if not paths:
        paths = await _uncommitted_paths(context, repository)

    def is_wanted(touched: str) -> bool:
        return any(is_under(touched, path) for path in paths) and files.allows(touched)

    entries = []
    for file in scan.findings.crowded_files:
        if is_wanted(file.name):
            others = sum(line.ref in file.refs for line in lines)
            entries.append(
                {
                    "repo": repository.name,
                    "name": f"{others:,} branches",
                    "about": "too many to list",
                    "files": [file.name],
                }
            )
    crowded = {file.name for file in scan.findings.crowded_files}
    for line_of_work in lines:
        shared_paths = []
        for touched in scan.findings.touched.get(line_of_work.ref, ()):
            if is_wanted(touched) and readable(touched) not in crowded:
                shared_paths.append(readable(touched))
        if shared_paths:
            entries.append(
                {
                    "repo": repository.name,
                    "name": line_of_work.name,
                    "about": line_of_work.about,
                    "files": shared_paths,
                }
            )
    return entries


async def _uncommitted_paths(context: Context, repository: Repository) -> list[str]:
    """Return the paths changed in Gofer's own checkout, or else in the person's working tree."""
    own_checkouts = context.workbench.own if context.workbench else {}
    work = own_checkouts.get(repository.folder_in(context.settings.workspace))
    if work:
        changes = await work.changes(work.topic.start, await work.snapshot())
        return [change.path for change in changes]
    checkout = repository.original
    if not isinstance(checkout, Checkout) or checkout.layout.bare:
        return []
    entries = await status_entries(checkout.git)
    return [readable(entry[_STATUS_PREFIX_LENGTH:]).rstrip("/") for entry in entries]


async def _bisect(context: Context, call: BisectCall) -> str:
    """Run the `bisect` tool: return the verdict as JSON, with only the output's failing lines."""
    repository = await call.repository(context)
    script = commands_for(context.settings, repository, None).for_search().script
    await authorize(context, Action("bisect"), f"Bisect {repository.name} by its tests", script)
    request = BisectRequest(repo=repository.name, good=call.good, bad=call.bad)
    outcome = await bisect(context, request)
    lines = failing_lines(outcome.result.output, context.redact, _OUTPUT_TOKENS)
    return json_result(context, to_json(outcome.result) | {"output": lines}, outcome.notices)


RADAR = Tool(
    name="radar",
    description="Learn whether a change will collide with anyone: who else is changing the same "
    "files, and which branches conflict. Unless `complete` is true, finding none is no all-clear.",
    arguments=RadarCall,
    function=_radar,
    effect="reads",
    authorizes=True,
)
BISECT = Tool(
    name="bisect",
    description="Find the commit that broke the tests, by running them. Slow.",
    arguments=BisectCall,
    function=_bisect,
    authorizes=True,
)
