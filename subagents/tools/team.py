"""`radar` and `bisect`: what collides, and which commit broke the tests."""

from dataclasses import dataclass, field
from typing import Any

from subagents.base.paths import is_under
from subagents.base.serial import to_json
from subagents.base.text import readable
from subagents.engine import Context
from subagents.git.checkout import Checkout
from subagents.git.queries import status_entries
from subagents.git.repository import Repository
from subagents.inputs.files import Files
from subagents.inputs.logs import failing_lines
from subagents.permissions import Action
from subagents.radar.report import report_and_scans
from subagents.radar.scanner import Scan
from subagents.testing.bisect.report import BisectRequest, bisect
from subagents.testing.breaks.report import BreaksRequest, breaks_in
from subagents.testing.runs import commands_for
from subagents.testing.search_runner import require_testing
from subagents.tools.errands import as_result
from subagents.tools.execution import authorize
from subagents.tools.in_repository import InRepository
from subagents.tools.tool import Tool

_REVISION = {"max_length": 300}
_OUTPUT_TOKENS = 600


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
    await authorize(context, Action("radar", "reads"), "Look for conflicts", call.repo)
    report, scans = await report_and_scans(context, call.repo)
    answer = to_json(report)
    for overlap in answer["overlaps"]:
        files = next(Files.of(context, it) for it, _ in scans if it.name == overlap["repo"])
        for key in ("files", "conflicts"):
            overlap[key] = [it if files.allows(it) else "a guarded file" for it in overlap[key]]
    sharing = [await _sharing_paths(context, *pair, call.paths) for pair in scans]
    also_changing = [one for found in sharing for one in found]
    # What qualifies the rest comes first, since a long answer is cut.
    answer = {"complete": report.complete, "also_changing_your_paths": also_changing} | answer
    if call.test:
        await require_testing(context, "radar")
        await authorize(context, Action("run_tests"), "Test the merges", ", ".join(report.repos))
        answer |= to_json(await breaks_in(context, scans, BreaksRequest()))
        for one in (*answer["breaks"], *answer["halts"]):
            one["output"] = failing_lines(one["output"], context.redact, _OUTPUT_TOKENS)
    return as_result(context, answer, context.span.notices)


async def _sharing_paths(
    context: Context, repository: Repository, scan: Scan, typed: tuple[str, ...]
) -> list[dict[str, Any]]:
    """The work in progress that changes those paths too."""
    files = Files.of(context, repository)
    paths = [it.strip().removeprefix("./").removeprefix(files.prefix).rstrip("/") for it in typed]
    paths = paths or await _uncommitted(context, repository)
    found = []
    for line in scan.work.lines:
        touched = scan.findings.touched.get(line.ref, ())
        shared = (it for it in touched if any(is_under(it, path) for path in paths))
        names = [readable(path) for path in shared if files.allows(path)]
        if names:
            who = {"repo": repository.name, "name": line.name, "about": line.about}
            found.append(who | {"files": names})
    return found


async def _uncommitted(context: Context, repository: Repository) -> list[str]:
    own = context.workbench.own if context.workbench else {}
    work = own.get(repository.folder_in(context.settings.workspace))
    if work:
        return [one.path for one in await work.changes(work.topic.start, await work.snapshot())]
    if not isinstance(repository, Checkout) or repository.layout.bare:
        return []
    entries = await status_entries(repository.git)
    return [readable(entry[3:]).rstrip("/") for entry in entries]


async def _bisect(context: Context, call: BisectCall) -> str:
    repository = await call.repository(context)
    script = commands_for(context.settings, repository, None).script
    await authorize(context, Action("bisect"), f"Bisect {repository.name} by its tests", script)
    request = BisectRequest(repo=repository.name, good=call.good, bad=call.bad)
    outcome = await bisect(context, request)
    lines = failing_lines(outcome.result.output, context.redact, _OUTPUT_TOKENS)
    return as_result(context, to_json(outcome.result) | {"output": lines}, outcome.notices)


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
