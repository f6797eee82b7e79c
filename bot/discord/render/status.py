"""`/gitstatus`: a card for one repository, a paged summary for many."""

import math
from collections.abc import Sequence
from typing import Any

import discord

from bot import phrases
from bot.discord.messages.markup import label, plain, timestamp
from bot.discord.messages.reply import Reply, action_id, button, short_repository_key
from bot.discord.render.cards import ICONS, commit_line, page_buttons, status_embed
from bot.discord.render.mirror_card import mirror_card, why_red_controls
from bot.discord.render.shared_work import conflict_lines, sharers_line, unknown_conflicts_lines
from bot.phrases import mirrors as mirror_phrases
from subagents.core.outcome import Outcome
from subagents.errands.git_status import StatusReport
from subagents.git.remote import Remote
from subagents.git.status import Status
from subagents.mirrors.status import MirrorStatus

# With the widths below, a full page and its notices fit one embed's description.
PAGE_SIZE = 20
_MAX_NAME = 60
_MAX_REASONS_LENGTH = 105


def status_card(outcome: Outcome[StatusReport], remote: Remote | None, page: int = 0) -> Reply:
    """Return the card of a report's only repository. A mirror's card may have several pages.

    Commits link to `remote`, unless that is None.
    """
    [status] = outcome.result.repos
    if isinstance(status, MirrorStatus):
        return mirror_card(outcome, status, remote, page)
    key = short_repository_key(status.name)
    controls = [button("Refresh", "status", f"0:{key}")]
    if status.changed_files or status.untracked:
        controls += [button("Commit message", "commitmsg", key), button("Review", "review", key)]
    embed = status_embed(_checkout_lines(status, remote), status.state, outcome)
    return Reply(embeds=[embed], controls=controls)


def _checkout_lines(status: Status, remote: Remote | None) -> list[str]:
    """Return the lines of a checkout's card: its branch, its changes and its last commits."""
    name = f"{ICONS[status.state]} **{plain(status.name, 200)}**"
    if status.error:
        return [f"{name} · unreadable", plain(status.error, 1000)]
    branch = plain(phrases.branch_or_detached(status), 150)
    facts = [_upstream_line(status), phrases.change_counts(status)]
    facts += [plain(line, 300) for line in phrases.changed_paths(status)]
    facts += [plain(note) for note in status.notes]
    commits = [commit_line(commit, remote) for commit in status.commits]
    return [
        f"{name} · {branch} · {phrases.state_in_words(status)}",
        *conflict_lines(status, status.branch),
        *filter(None, facts),
        *unknown_conflicts_lines(status),
        "",
        *(commits or ["No commits yet"]),
    ]


def status_summary(outcome: Outcome[StatusReport], selection: str, page: int) -> Reply:
    """Return one page of many repositories. `selection` lets the buttons find them again."""
    statuses = mirror_phrases.by_urgency(outcome.result.repos)
    pages = math.ceil(len(statuses) / PAGE_SIZE)
    page = min(page, pages - 1)
    shown = statuses[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
    lines = _summary_lines(statuses, shown)
    controls: list[discord.ui.Item[Any]] = [
        _details_menu(shown),
        button("Refresh", "status", f"{page}:{selection}"),
    ]
    if mirror_phrases.waiting_pull_requests(statuses):
        controls.append(button("Pull requests", "prs", selection))
    if pages > 1:
        lines.append(f"Page {page + 1} of {pages}")
        controls += page_buttons("status-page", selection, page, pages)
    red_commits = {
        (status.name, str(status.head)): status.name
        for status in shown
        if isinstance(status, MirrorStatus) and status.is_red
    }
    controls += why_red_controls(red_commits)
    most_urgent_state = statuses[0].state
    return Reply(embeds=[status_embed(lines, most_urgent_state, outcome)], controls=controls)


def _summary_lines(statuses: Sequence[Status], shown: Sequence[Status]) -> list[str]:
    """Return the lines of the page that lists `shown`, with totals for all `statuses`."""
    not_clean = [status for status in shown if status.state != "clean"]
    lines = [f"**{mirror_phrases.overview(statuses)}**"]
    lines += [_attention_line(status) for status in not_clean]
    total_clean = sum(status.state == "clean" for status in statuses)
    if total_clean:
        if not_clean:
            lines.append("")
        clean_on_page = shown[len(not_clean) :]  # Clean repositories are sorted last.
        lines.append(_clean_line(total_clean, clean_on_page))
    mirrors = [status for status in statuses if isinstance(status, MirrorStatus)]
    if mirrors:
        waiting = mirror_phrases.waiting_pull_requests(statuses)
        if waiting:
            lines.append(f"👀 {plain(waiting, 150)}")
        lines += sharers_line(mirrors)
        lines.append(mirror_phrases.freshness(mirrors, timestamp))
        unknown_checks = mirror_phrases.why_checks_are_unknown(mirrors)
        if unknown_checks:
            lines.append(f"⚠️ {plain(unknown_checks, 200)}")
    return lines


def _upstream_line(status: Status) -> str:
    """Say how far a checkout is from its upstream, and when that was last fetched."""
    distance = plain(phrases.upstream_distance(status), 200)
    if status.upstream is None:
        return distance
    when = f"fetched {timestamp(status.fetched_at)}" if status.fetched_at else "fetch time unknown"
    return f"{distance} · {when}"


def _attention_line(status: Status) -> str:
    reasons = plain(mirror_phrases.attention_reasons(status), _MAX_REASONS_LENGTH)
    return f"{ICONS[status.state]} **{plain(status.name, _MAX_NAME)}**: {reasons}"


def _clean_line(total: int, here: Sequence[Status]) -> str:
    """Count all clean repositories, and name those that are `here` on this page."""
    if not here:
        return f"✅ {total:,} clean, on later pages"
    names = ", ".join(plain(status.name, _MAX_NAME) for status in here)
    elsewhere = f" and {total - len(here):,} on other pages" if total > len(here) else ""
    return f"✅ {total:,} clean: {names}{elsewhere}"


def _details_menu(statuses: Sequence[Status]) -> discord.ui.Select[Any]:
    """Return the menu that opens one repository's card."""
    options = [
        discord.SelectOption(
            label=label(status.name),
            value=short_repository_key(status.name),
            description=mirror_phrases.state_in_words(status),
            emoji=ICONS[status.state],
        )
        for status in statuses
    ]
    custom_id = action_id("status-details")
    return discord.ui.Select(custom_id=custom_id, placeholder="Details", options=options)
