"""The words that both front ends use for the same facts. Plain text, not yet escaped."""

from collections.abc import Sequence

from subagents.base.text import count
from subagents.core.usage import Usage
from subagents.git.status import RepositoryState, Status

_MOST_URGENT_FIRST: tuple[RepositoryState, ...] = ("blocked", "changed", "error", "clean")
# The smallest cost that four decimals can show.
_SMALLEST_SHOWN_USD = 0.0001
_PATH_HEADINGS = {
    "conflicts": "In conflict",
    "staged": "Staged",
    "unstaged": "Changed",
    "untracked": "Untracked",
}


def short_list(items: Sequence[str], most: int = 3, total: int | None = None) -> str:
    """List the first `most` items and count the rest: `a, b and 3 more`.

    Give `total` when `items` are themselves only the first few.
    """
    shown = items[:most]
    rest = (total or len(items)) - len(shown)
    listed = ", ".join(shown)
    return f"{listed} and {rest:,} more" if rest else listed


def dollars(cost: float | None) -> str:
    """Format a cost, with four decimals under a dollar. None means an unknown price."""
    if cost is None:
        return "price unknown"
    if 0 < cost < _SMALLEST_SHOWN_USD:
        return "under $0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def percent(share: float) -> str:
    """Format a share between 0 and 1 as a percentage. Under 1%, even 0, it is "<1%"."""
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def footer(usage: Usage, seconds: float) -> str:
    """Return a run's model, time and cost on one line."""
    if usage.model is None and not usage.model_calls:
        return f"no model · {seconds:.1f} s · $0.00"
    cost = "cached, $0.00" if usage.cached else dollars(usage.cost_usd)
    return f"{usage.model or 'no answer'} · {seconds:.1f} s · {cost}"


def by_urgency(statuses: Sequence[Status]) -> list[Status]:
    """Sort repositories so that those that need attention most come first."""
    return sorted(statuses, key=lambda status: _MOST_URGENT_FIRST.index(status.state))


def overview(statuses: Sequence[Status]) -> str:
    """Return a summary's first line: `8 repositories · 3 need attention`."""
    total = count(len(statuses), "repository", "repositories")
    not_clean = sum(status.state != "clean" for status in statuses)
    if not not_clean:
        return f"{total} · all clean"
    return f"{total} · {count(not_clean, 'needs attention', 'need attention')}"


def attention_reasons(status: Status) -> str:
    """Say why a repository needs attention: `rebase, 2 conflicts`."""
    if status.error:
        return status.error
    # Files in conflict are among the changed files, and get a count of their own.
    changed = (status.changed_files or 0) - (status.conflicts or 0)
    reasons = []
    if status.operation:
        reasons.append(str(status.operation))
    if status.conflicts:
        reasons.append(count(status.conflicts, "conflict"))
    if changed:
        reasons.append(f"{count(changed, 'file')} changed")
    reasons += nonzero_counts(untracked=status.untracked, ahead=status.ahead, behind=status.behind)
    if status.upstream_gone:
        reasons.append("upstream gone")
    return ", ".join(reasons)


def state_in_words(status: Status) -> str:
    """Describe a repository's state in at most three words."""
    if status.error:
        return "unreadable"
    if status.operation:
        return f"{status.operation} in progress"
    if status.conflicts:
        return "conflicts"
    if status.changed_files or status.untracked:
        return "uncommitted"
    if status.state == "changed":
        return "out of step"
    return "bare" if status.bare else "clean"


def branch_or_detached(status: Status) -> str:
    """Return the current branch's name, or `detached at a1b2c3d`."""
    return status.branch or f"detached at {(status.head or '')[:7]}"


def upstream_distance(status: Status) -> str:
    """Say how far the current branch is ahead of or behind its upstream."""
    if status.upstream is None:
        return "no upstream"
    # On the branch `main`, `origin/main` is shortened to `origin`.
    upstream = status.upstream.removesuffix(f"/{status.branch}")
    if status.head is None:  # The branch has no commit yet.
        return f"tracks {status.upstream}"
    if status.upstream_gone:
        return f"upstream {status.upstream} is gone"
    if status.ahead and status.behind:
        return f"{status.ahead:,} ahead, {status.behind:,} behind {upstream}"
    if status.ahead:
        return f"{status.ahead:,} ahead of {upstream}"
    return f"{status.behind:,} behind {upstream}" if status.behind else f"level with {upstream}"


def change_counts(status: Status) -> str:
    """Count the changes, as in `1 staged, 3 changed · +61 −12`. A clean tree gives ""."""
    counts = []
    if status.conflicts:
        counts.append(count(status.conflicts, "conflict"))
    counts += nonzero_counts(
        staged=status.staged, changed=status.unstaged, untracked=status.untracked
    )
    if status.stashes:
        counts.append(count(status.stashes, "stash", "stashes"))
    files = ", ".join(counts)
    if status.insertions or status.deletions:
        return f"{files} · +{status.insertions:,} −{status.deletions:,}"
    return files


def changed_paths(status: Status) -> list[str]:
    """Return a line for each kind of change: `Staged: a.py, b.py and 3 more`."""
    lines = []
    for kind, paths in status.paths.items():
        if paths:
            # `paths` are only the first few. The field named like the kind has the full count.
            listed = short_list(paths, most=len(paths), total=getattr(status, kind))
            lines.append(f"{_PATH_HEADINGS[kind]}: {listed}")
    return lines


def conflict_mark(status: Status, ref: str | None) -> str:
    """Say what the branch or snapshot `ref` conflicts with, or return "" if nothing."""
    others = [other for marked, other in status.conflict_marks or () if marked == ref]
    return f"conflicts with {short_list(others, 2)}" if others else ""


def why_conflicts_are_unknown(status: Status) -> str:
    """Say why a card may lack some conflict marks, or return "" if it has them all.

    The text ends in "See", after which the front end puts its own name for the radar's command.
    """
    if status.conflict_marks is None:
        return "Conflicts are not known yet. See"
    return "Not everything could be checked for conflicts. See" if status.has_unchecked else ""


def nonzero_counts(**numbers: int | None) -> list[str]:
    """Return `["2 ahead"]` for `ahead=2, behind=0`."""
    return [f"{number:,} {word}" for word, number in numbers.items() if number]
