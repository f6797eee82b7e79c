"""The words that both front ends use for a mirror. Plain text, not yet escaped."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime

from bot import phrases
from subagents.base.text import count
from subagents.forges.facts import Checks
from subagents.git.branches import Branch
from subagents.git.status import Status
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.status import MirrorStatus

_MOST_REPOSITORIES_LISTED = 5


def by_urgency(statuses: Sequence[Status]) -> list[Status]:
    """Sort by urgency. A red default branch stops the whole team, so it comes first."""

    def is_red(status: Status) -> bool:
        return isinstance(status, MirrorStatus) and status.is_red

    return sorted(phrases.by_urgency(statuses), key=lambda status: not is_red(status))


def state_in_words(status: Status) -> str:
    """Describe the state of a mirror or a checkout in at most three words."""
    if not isinstance(status, MirrorStatus):
        return phrases.state_in_words(status)
    if status.fetch_error and not status.is_red:
        return "fetch failed"
    if status.checks:
        return f"checks {status.checks.state}"
    return active_branches(len(status.branches))


def attention_reasons(status: Status) -> str:
    """Say why a mirror or a checkout needs attention."""
    if not isinstance(status, MirrorStatus):
        return phrases.attention_reasons(status)
    reasons = []
    if status.checks and status.is_red:
        reasons.append(f"{status.branch} is red ({', '.join(status.checks.failing)})")
    if status.fetch_error:
        reasons.append(f"fetch failed: {status.fetch_error}")
    return "; ".join(reasons)


def active_branches(number: int) -> str:
    return count(number, "active branch", "active branches") if number else "no active branch"


def branch_distance(branch: Branch) -> str:
    """Say how far a branch is ahead of and behind the default branch."""
    if branch.behind is None:
        return f"{count(branch.ahead, 'commit')}, no shared history"
    return f"{branch.ahead:,} ahead, {branch.behind:,} behind"


def checks_in_words(checks: Checks) -> str:
    """Describe a commit's CI checks: `checks failing: lint, test`."""
    if checks.state == "waiting":
        return "checks wait for approval"
    if checks.failing:
        return f"checks {checks.state}: {', '.join(checks.failing)}"
    return f"checks {checks.state}"


def hidden_branches(status: MirrorStatus) -> str:
    """Count the branches that a card does not list, or return "" if there are none."""
    parts = phrases.nonzero_counts(merged=status.merged_branches, inactive=status.inactive_branches)
    return f"Hidden: {', '.join(parts)}" if parts else ""


def waiting_pull_requests(statuses: Sequence[Status]) -> str:
    """Return `7 pull requests wait: api 5, web 2`, or "" if none waits."""
    waiting: Counter[str] = Counter()
    for status in statuses:
        if isinstance(status, MirrorStatus) and status.waiting_pulls:
            waiting[status.name] = status.waiting_pulls
    if not waiting:
        return ""
    total = count(waiting.total(), "pull request waits", "pull requests wait")
    if len(statuses) == 1:
        return total
    by_repository = [f"{name} {number:,}" for name, number in waiting.most_common()]
    return f"{total}: {phrases.short_list(by_repository, _MOST_REPOSITORIES_LISTED)}"


def overview(statuses: Sequence[Status]) -> str:
    """Return a summary's first line. It does not say "all clean" while pull requests wait."""
    line = phrases.overview(statuses)
    # The part before the colon is the total, without the counts by repository.
    total_waiting = waiting_pull_requests(statuses).partition(":")[0]
    return f"{line.removesuffix(' · all clean')} · {total_waiting}" if total_waiting else line


def freshness(mirrors: Sequence[MirrorStatus], ago: Callable[[datetime], str]) -> str:
    """Count mirrors and active branches, and date the oldest fetch with `ago`."""
    oldest = min(status.fetched_at for status in mirrors if status.fetched_at)
    branches = active_branches(sum(len(status.branches) for status in mirrors))
    return f"{count(len(mirrors), 'mirror')} · {branches} · oldest fetch {ago(oldest)}"


def why_checks_are_unknown(statuses: Sequence[MirrorStatus]) -> str:
    """Say why some CI checks are not shown, so that nobody takes them for green, or return ""."""
    for status in statuses:
        if status.github_error:
            return f"Checks unknown. {status.github_error}"
    for status in statuses:
        if status.github_pending:
            return f"Checks unknown: {status.forge} has not answered yet."
    return ""


def source_and_privacy(mirror: Mirror) -> str:
    """Return where a mirror comes from: `github.com/acme/api, private`."""
    return mirror.address.source + (", private" if mirror.is_private else "")
