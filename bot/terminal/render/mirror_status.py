"""`gofer gitstatus` where there are mirrors."""

from collections.abc import Sequence

from typer import style

from bot.phrases import conflict_mark
from bot.phrases import mirrors as mirror_phrases
from bot.phrases import radar as radar_phrases
from bot.terminal.render.cards import (
    age,
    coloured_name,
    commit_lines,
    summary_lines,
    unknown_conflicts_lines,
)
from subagents.base.text import one_line
from subagents.git.snapshots import Snapshot
from subagents.git.status import Status
from subagents.mirrors.status import BranchStatus, MirrorStatus


def lines_with_mirrors(statuses: Sequence[Status]) -> list[str]:
    """Return one mirror's card, or the summary of repositories among which there are mirrors."""
    mirrors = [status for status in statuses if isinstance(status, MirrorStatus)]
    if len(statuses) == 1:
        return _mirror_card(mirrors[0])
    lines = summary_lines(
        mirror_phrases.by_urgency(statuses),
        attention_reasons=mirror_phrases.attention_reasons,
        overview=mirror_phrases.overview,
    )
    facts = (
        one_line(mirror_phrases.waiting_pull_requests(statuses)),
        mirror_phrases.freshness(mirrors, age),
        mirror_phrases.why_checks_are_unknown(mirrors),
        one_line(radar_phrases.sharers(mirrors)),
    )
    return lines + [fact for fact in facts if fact]


def _mirror_card(status: MirrorStatus) -> list[str]:
    """Return a mirror's state, its last commits, its shared work and its active branches."""
    branch_name = one_line(status.branch or "empty")
    lines = [f"{coloured_name(status)} · {branch_name} · {mirror_phrases.state_in_words(status)}"]
    lines += [one_line(fact) for fact in _mirror_facts(status)]
    lines += ["", *commit_lines(status)]
    work = [_snapshot_line(status, snapshot) for snapshot in status.shared]
    work += [_branch_line(status, branch) for branch in status.branches]
    hidden = mirror_phrases.hidden_branches(status)
    if hidden:
        work.append(hidden)
    if work:
        lines += ["", *work]
    return lines


def _mirror_facts(status: MirrorStatus) -> list[str]:
    """Return the lines under a mirror's name: its source, what needs attention, and warnings."""
    fetched = f"fetched {age(status.fetched_at)}" if status.fetched_at else "never fetched"
    facts = [f"mirror of {status.source} · {fetched}"]
    if status.checks and status.is_red:
        facts.append(mirror_phrases.checks_in_words(status.checks))
    facts.append(mirror_phrases.waiting_pull_requests([status]))
    if status.fetch_error:
        facts.append(f"The last fetch failed: {status.fetch_error}.")
    facts += status.notes
    facts.append(mirror_phrases.why_checks_are_unknown([status]))
    facts += unknown_conflicts_lines(status)
    return [fact for fact in facts if fact]


def _snapshot_line(status: MirrorStatus, snapshot: Snapshot) -> str:
    facts = (
        snapshot.branch or "detached",
        f"shared {age(snapshot.taken_at)}",
        radar_phrases.shared_work(snapshot),
        conflict_mark(status, snapshot.ref),
    )
    name = style(one_line(snapshot.name), bold=True)
    return f"{name} · {one_line(' · '.join(filter(None, facts)))}"


def _branch_line(status: MirrorStatus, branch: BranchStatus) -> str:
    commit = branch.commit
    facts = [commit.author, age(commit.date), mirror_phrases.branch_distance(branch)]
    pull = branch.pull_request
    if pull:
        facts.append(f"{pull.reference} draft" if pull.draft else pull.reference)
    if branch.checks:
        facts.append(mirror_phrases.checks_in_words(branch.checks))
    conflicts = conflict_mark(status, branch.name)
    if conflicts:
        facts.append(conflicts)
    return f"{style(one_line(branch.name), bold=True)} · {one_line(' · '.join(facts))}"
