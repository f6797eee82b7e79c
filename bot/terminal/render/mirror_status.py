"""`gofer gitstatus` where there are mirrors."""

from collections.abc import Sequence

from typer import style

from bot.phrases import conflict_mark
from bot.phrases import mirrors as mirror_phrases
from bot.phrases import radar as radar_phrases
from bot.terminal.render.cards import age, coloured_name, commit_lines, summary, unmarked
from subagents.base.text import one_line
from subagents.git.snapshots import Snapshot
from subagents.git.status import Status
from subagents.mirrors.status import BranchStatus, MirrorStatus


def with_mirrors(statuses: Sequence[Status]) -> list[str]:
    mirrors = [status for status in statuses if isinstance(status, MirrorStatus)]
    if len(statuses) == 1:
        return _mirror_card(mirrors[0])
    return [
        *summary(
            mirror_phrases.by_urgency(statuses), mirror_phrases.troubles, mirror_phrases.overview
        ),
        *filter(None, [one_line(mirror_phrases.waiting(statuses))]),
        mirror_phrases.freshness(mirrors, age),
        *filter(
            None, [mirror_phrases.forge_gap(mirrors), one_line(radar_phrases.sharers(mirrors))]
        ),
    ]


def _mirror_card(status: MirrorStatus) -> list[str]:
    fetched = f"fetched {age(status.fetched_at)}" if status.fetched_at else "never fetched"
    facts = (
        f"mirror of {status.source} · {fetched}",
        status.checks and status.is_red and mirror_phrases.checks(status.checks),
        mirror_phrases.waiting([status]),
        status.fetch_error and f"The last fetch failed: {status.fetch_error}.",
        *status.notes,
        mirror_phrases.forge_gap([status]),
        *unmarked(status),
    )
    branches = [
        *(_shared(status, snapshot) for snapshot in status.shared),
        *(_branch(status, branch) for branch in status.branches),
        *filter(None, [mirror_phrases.hidden(status)]),
    ]
    place = one_line(status.branch or "empty")
    return [
        f"{coloured_name(status)} · {place} · {mirror_phrases.verdict(status)}",
        *(one_line(fact) for fact in facts if fact),
        "",
        *commit_lines(status),
        *(["", *branches] if branches else []),
    ]


def _shared(status: MirrorStatus, snapshot: Snapshot) -> str:
    facts = (
        snapshot.branch or "detached",
        f"shared {age(snapshot.taken_at)}",
        radar_phrases.shared_work(snapshot),
        conflict_mark(status, snapshot.ref),
    )
    name = style(one_line(snapshot.name), bold=True)
    return f"{name} · {one_line(' · '.join(filter(None, facts)))}"


def _branch(status: MirrorStatus, branch: BranchStatus) -> str:
    facts = [branch.commit.author, age(branch.commit.date), mirror_phrases.distance(branch)]
    pull = branch.pull_request
    if pull:
        facts.append(f"#{pull.number}{' draft' * pull.draft}")
    if branch.checks:
        facts.append(mirror_phrases.checks(branch.checks))
    facts += filter(None, [conflict_mark(status, branch.name)])
    return f"{style(one_line(branch.name), bold=True)} · {one_line(' · '.join(facts))}"
