"""Whether a default branch is red, and which commit is to blame."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Literal

from subagents.engine import Engine
from subagents.forges.breakage import Breakage, breakage_of
from subagents.forges.facts import BranchCommit
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import default_branch
from subagents.team.alerts.failing_tests import (
    FLAKY_SUFFIX,
)
from subagents.team.alerts.watcher import Alert

# The search for a branch's last checked commit passes over at most this many with no checks.
_MOST_UNCHECKED = 3
_BREAKAGE_FACTS = ("first", "green", "account", "author", "title", "url", "suspects")


@dataclass(frozen=True, kw_only=True)
class BranchHealth:
    """The state of a default branch, going by its latest commit with a verdict."""

    colour: Literal["green", "red", "unknown"] = "unknown"
    branch: str = ""
    # That commit and those before it, newest first.
    commits: Sequence[BranchCommit] = ()
    # The newer commits, which have no verdict yet.
    undecided: Collection[str] = ()
    # For a red branch, the facts of its alert.
    facts: dict[str, Any] = field(default_factory=dict)


async def health_of(engine: Engine, repository: Repository) -> BranchHealth:
    """Return the state of the default branch, going by its latest commit with a verdict."""
    forge = await engine.forges.of(repository)
    branch = await default_branch(engine, repository)
    history = await forge.history(branch) if branch else []
    unchecked = 0
    for index, commit in enumerate(history):
        checks = await forge.checks(commit.sha, branch)
        if checks is None:
            unchecked += 1
        if unchecked > _MOST_UNCHECKED:
            break
        undecided = [newer.sha for newer in history[:index]]
        health = BranchHealth(branch=branch or "", commits=history[index:], undecided=undecided)
        if checks and checks.state == "passing":
            return replace(health, colour="green")
        if checks and checks.failing:
            breakage = await breakage_of(forge, history[index:], branch)
            facts: dict[str, Any] = {"kind": "red", "branch": branch, "sha": commit.sha}
            facts |= {"failing": list(checks.failing)} | _facts_of(breakage)
            return replace(health, colour="red", facts=facts)
    return BranchHealth()


def _facts_of(breakage: Breakage) -> dict[str, Any]:
    """Return the facts of a breakage: its culprit and author if known, and else its range."""
    first = breakage.first_red
    green = breakage.last_green
    facts = {"first": first.sha, "green": green}
    if breakage.culprit:
        person = {"account": first.account, "author": [first.author, first.email]}
        return facts | person | {"title": first.subject, "url": first.url}
    repository_page = first.url.rpartition("/commit/")[0]
    url = f"{repository_page}/compare/{green}...{first.sha}" if green else first.url
    return facts | {"suspects": len(breakage.suspects), "url": url}


def without_blame_for_flakes(
    alert: Alert, told: Mapping[str, Alert], health: BranchHealth
) -> Alert:
    """Return a red branch's alert without blame for a commit that only flaky tests made red."""
    earlier = told.get(alert.key) or told.get(alert.key + FLAKY_SUFFIX)
    if not (alert.kind == "red" and earlier) or alert.facts.get("is_flaky"):
        return alert
    excused = (
        earlier.facts["sha"] if earlier.facts.get("is_flaky") else earlier.facts.get("excused")
    )
    since = tuple(takewhile(lambda commit: commit.sha != excused, health.commits))
    if len(since) in (0, len(health.commits)):
        return alert
    kept = {name: value for name, value in alert.facts.items() if name not in _BREAKAGE_FACTS}
    if told.get(alert.key):  # The suspects were settled when the alert was first made.
        blame = {name: earlier.facts[name] for name in _BREAKAGE_FACTS if name in earlier.facts}
    else:
        blame = _facts_of(Breakage(since, excused))
    return replace(alert, facts=kept | blame | {"excused": excused})
