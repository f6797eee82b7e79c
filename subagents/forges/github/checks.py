"""Whether a commit is green, from check runs and from the older commit statuses."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from subagents.forges.github.api import GitHubError, api_path
from subagents.git.remote import Remote

if TYPE_CHECKING:
    from subagents.forges.github.client import Client

CheckState = Literal["failing", "running", "cancelled", "passing"]

FAILURES = ("failure", "error", "timed_out", "startup_failure")
_WORST_FIRST: tuple[CheckState, ...] = ("failing", "running", "cancelled", "passing")


@dataclass(frozen=True)
class CommitCheck:
    name: str
    # None for one that was skipped, which says nothing about the commit.
    state: CheckState | None
    # What the check itself reported.
    report: str = ""


@dataclass(frozen=True)
class Checks:
    state: CheckState
    failing: tuple[str, ...]
    reports: str = field(metadata={"json": False})


async def read_checks(client: Client, remote: Remote, sha: str) -> Checks | None:
    """None for a commit that nothing has checked."""
    statuses = f"{api_path(remote)}/commits/{sha}/status"
    runs, legacy = await asyncio.gather(
        _runs(client, remote, sha), client.many(statuses, _from_status, "statuses")
    )
    states = {check.state for check in (*runs, *legacy)}
    state = next((state for state in _WORST_FIRST if state in states), None)
    failing = [check for check in (*runs, *legacy) if check.state == "failing"]
    reports = "\n\n".join(f"{check.name}: {check.report}" for check in failing if check.report)
    return state and Checks(state, tuple(check.name for check in failing), reports)


async def workflow_runs(client: Client, remote: Remote, sha: str) -> list[dict[str, Any]]:
    """The newest run of each workflow for a commit."""
    path = f"{api_path(remote)}/actions/runs?head_sha={sha}"
    runs = await client.many(
        path, lambda run: ((run["workflow_id"], run["event"]), run), "workflow_runs"
    )
    return list(dict(reversed(runs)).values())


async def _runs(client: Client, remote: Remote, sha: str) -> list[CommitCheck]:
    try:
        path = f"{api_path(remote)}/commits/{sha}/check-runs"
        return await client.many(path, _from_run, "check_runs")
    except GitHubError as error:
        if error.status != 403:
            raise
    # A fine-grained token may be refused check runs and still read the workflows behind them.
    return [_from_run(run) for run in await workflow_runs(client, remote, sha)]


def _from_run(run: dict[str, Any]) -> CommitCheck:
    output = run.get("output") or {}
    report = "\n".join(output[part] for part in ("title", "summary", "text") if output.get(part))
    return CommitCheck(run.get("name") or "workflow", _state(run["conclusion"]), report)


def _from_status(status: dict[str, Any]) -> CommitCheck:
    return CommitCheck(status["context"], _state(status["state"]), status["description"] or "")


def _state(outcome: str | None) -> CheckState | None:
    if outcome in FAILURES:
        return "failing"
    if outcome in (None, "pending", "action_required"):
        return "running"
    if outcome in ("cancelled", "stale"):
        return "cancelled"
    return "passing" if outcome == "success" else None
