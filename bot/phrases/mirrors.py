"""The words that both front ends use for a mirror. Plain text, not yet escaped."""

from collections.abc import Callable, Sequence
from datetime import datetime

from bot import phrases
from subagents.base.text import count
from subagents.forges.facts import Checks
from subagents.git.branches import Branch
from subagents.git.status import Status
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.status import MirrorStatus


def by_urgency(statuses: Sequence[Status]) -> list[Status]:
    """A red default branch stops the whole team, so it comes before anything else."""
    ordered = phrases.by_urgency(statuses)
    return sorted(ordered, key=lambda one: not (isinstance(one, MirrorStatus) and one.is_red))


def verdict(status: Status) -> str:
    if not isinstance(status, MirrorStatus):
        return phrases.verdict(status)
    if status.fetch_error and not status.is_red:
        return "fetch failed"
    return (
        f"checks {status.checks.state}" if status.checks else active_branches(len(status.branches))
    )


def troubles(status: Status) -> str:
    if not isinstance(status, MirrorStatus):
        return phrases.troubles(status)
    red = [f"{status.branch} is red ({', '.join(status.checks.failing)})"] if status.checks else []
    stale = [f"fetch failed: {status.fetch_error}"] if status.fetch_error else []
    return "; ".join(red * status.is_red + stale)


def active_branches(number: int) -> str:
    return count(number, "active branch", "active branches") if number else "no active branch"


def distance(branch: Branch) -> str:
    if branch.behind is None:
        return f"{count(branch.ahead, 'commit')}, no shared history"
    return f"{branch.ahead:,} ahead, {branch.behind:,} behind"


def checks(result: Checks) -> str:
    if result.state == "waiting":
        return "checks wait for approval"
    return f"checks {result.state}" + (f": {', '.join(result.failing)}" if result.failing else "")


def hidden(status: MirrorStatus) -> str:
    numbers = {"merged": status.merged_branches, "inactive": status.inactive_branches}
    parts = [f"{number:,} {kind}" for kind, number in numbers.items() if number]
    return f"Hidden: {', '.join(parts)}" if parts else ""


def waiting(statuses: Sequence[Status]) -> str:
    """`7 pull requests wait: api 5, web 2`, or nothing."""
    numbers = {
        one.name: one.waiting_pulls
        for one in statuses
        if isinstance(one, MirrorStatus) and one.waiting_pulls
    }
    if not numbers:
        return ""
    places = [f"{name} {numbers[name]:,}" for name in sorted(numbers, key=lambda it: -numbers[it])]
    total = count(sum(numbers.values()), "pull request waits", "pull requests wait")
    return f"{total}: {phrases.some(places, 5)}" if len(statuses) > 1 else total


def overview(statuses: Sequence[Status]) -> str:
    """Where pull requests wait, not all is done."""
    pulls = waiting(statuses).partition(":")[0]
    line = phrases.overview(statuses)
    return f"{line.removesuffix(' · all clean')} · {pulls}" if pulls else line


def freshness(mirrors: Sequence[MirrorStatus], ago: Callable[[datetime], str]) -> str:
    oldest = min(status.fetched_at for status in mirrors if status.fetched_at)
    branches = active_branches(sum(len(status.branches) for status in mirrors))
    return f"{count(len(mirrors), 'mirror')} · {branches} · oldest fetch {ago(oldest)}"


def forge_gap(statuses: Sequence[MirrorStatus]) -> str:
    """Why some checks are not shown, so that their absence is not taken for green."""
    error = next((one.github_error for one in statuses if one.github_error), None)
    if error:
        return f"Checks unknown. {error}"
    late = next((one.forge for one in statuses if one.github_pending), None)
    return f"Checks unknown: {late} has not answered yet." if late else ""


def described(mirror: Mirror) -> str:
    """`github.com/acme/api, private`."""
    return mirror.address.source + (", private" if mirror.is_private else "")
