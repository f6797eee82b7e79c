"""The words that both front ends use for the same facts. Plain text, not yet escaped."""

from collections.abc import Sequence

from subagents.base.text import count
from subagents.core.usage import Usage
from subagents.git.status import RepositoryState, Status

_ORDER: tuple[RepositoryState, ...] = ("blocked", "changed", "error", "clean")
_PATH_HEADINGS = {
    "conflicts": "In conflict",
    "staged": "Staged",
    "unstaged": "Changed",
    "untracked": "Untracked",
}


def some(items: Sequence[str], most: int = 3, total: int | None = None) -> str:
    """`a, b and 3 more`. `total` is for items that are themselves only the first few."""
    rest = (total or len(items)) - len(items[:most])
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest else "")


def dollars(cost: float | None) -> str:
    if cost is None:
        return "price unknown"
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"


def footer(usage: Usage, seconds: float) -> str:
    """Model, time and cost."""
    if usage.model is None and not usage.model_calls:
        return f"no model · {seconds:.1f} s · $0.00"
    cost = "cached, $0.00" if usage.cached else dollars(usage.cost_usd)
    return f"{usage.model or 'no answer'} · {seconds:.1f} s · {cost}"


def by_urgency(statuses: Sequence[Status]) -> list[Status]:
    return sorted(statuses, key=lambda status: _ORDER.index(status.state))


def overview(statuses: Sequence[Status]) -> str:
    needy = sum(status.state != "clean" for status in statuses)
    verdict = f"{needy:,} need{'s' if needy == 1 else ''} attention" if needy else "all clean"
    return f"{count(len(statuses), 'repository', 'repositories')} · {verdict}"


def troubles(status: Status) -> str:
    """Why a repository needs attention: `rebase, 2 conflicts`."""
    if status.error:
        return status.error
    changed = (status.changed_files or 0) - (status.conflicts or 0)
    return _listed(
        status.operation,
        status.conflicts and count(status.conflicts, "conflict"),
        changed and f"{count(changed, 'file')} changed",
        status.untracked and f"{status.untracked:,} untracked",
        status.ahead and f"{status.ahead:,} ahead",
        status.behind and f"{status.behind:,} behind",
        status.upstream_gone and "upstream gone",
    )


def verdict(status: Status) -> str:
    """The state in a word or three."""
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


def place(status: Status) -> str:
    return status.branch or f"detached at {(status.head or '')[:7]}"


def distance(status: Status) -> str:
    """How the branch stands to its upstream."""
    if status.upstream is None:
        return "no upstream"
    upstream = status.upstream.removesuffix(f"/{status.branch}")
    if status.head is None:
        return f"tracks {status.upstream}"
    if status.upstream_gone:
        return f"upstream {status.upstream} is gone"
    if status.ahead and status.behind:
        return f"{status.ahead:,} ahead, {status.behind:,} behind {upstream}"
    if status.ahead:
        return f"{status.ahead:,} ahead of {upstream}"
    return f"{status.behind:,} behind {upstream}" if status.behind else f"level with {upstream}"


def changes(status: Status) -> str:
    """`1 staged, 3 changed · +61 −12`, or nothing for a clean tree."""
    files = _listed(
        status.conflicts and count(status.conflicts, "conflict"),
        status.staged and f"{status.staged:,} staged",
        status.unstaged and f"{status.unstaged:,} changed",
        status.untracked and f"{status.untracked:,} untracked",
        status.stashes and count(status.stashes, "stash", "stashes"),
    )
    has_lines = status.insertions or status.deletions
    return f"{files} · +{status.insertions:,} −{status.deletions:,}" if has_lines else files


def changed_paths(status: Status) -> list[str]:
    """`Staged: a.py, b.py and 3 more`, a line for each kind of change."""
    return [
        f"{_PATH_HEADINGS[kind]}: {some(paths, len(paths), getattr(status, kind))}"
        for kind, paths in status.paths.items()
        if paths
    ]


def conflict_mark(status: Status, ref: str | None) -> str:
    """`conflicts with main, Left` for the branch or snapshot `ref`, or nothing."""
    others = [other for marked, other in status.conflict_marks or () if marked == ref]
    return f"conflicts with {some(others, 2)}" if others else ""


def unmarked(status: Status) -> str:
    """Why a card without marks is no all-clear, or nothing. The radar's command follows it."""
    if status.conflict_marks is None:
        return "Conflicts are not known yet. See"
    return "Not everything could be checked for conflicts. See" if status.has_unchecked else ""


def _listed(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)
