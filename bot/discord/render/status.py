"""`/gitstatus`: a card for one repository, a paged summary for many."""

from collections.abc import Sequence
from typing import Any

import discord

from bot import phrases
from bot.discord.messages.markup import label, plain, timestamp
from bot.discord.messages.reply import Reply, action_id, button, key_of
from bot.discord.render.cards import ICONS, commit_line, page_buttons, status_embed
from bot.discord.render.mirror_card import mirror_card, red_defaults, why_red
from bot.discord.render.shared_work import mark, sharers_line, unmarked
from bot.phrases import mirrors as mirror_phrases
from subagents.core.outcome import Outcome
from subagents.errands.git_status import StatusReport
from subagents.git.remote import Remote
from subagents.git.status import Status
from subagents.mirrors.status import MirrorStatus

# With the widths below, a full page and its notices fit one embed's description.
PAGE_SIZE = 20
_NAME = 60
_TROUBLE = 105


def status_card(outcome: Outcome[StatusReport], remote: Remote | None, page: int = 0) -> Reply:
    [status] = outcome.result.repos
    if isinstance(status, MirrorStatus):
        return mirror_card(outcome, status, remote, page)
    key = key_of(status.name)
    name = f"{ICONS[status.state]} **{plain(status.name, 200)}**"
    controls = [button("Refresh", "status", f"0:{key}")]
    if status.error:
        lines = [f"{name} · unreadable", plain(status.error, 1000)]
    else:
        paths = (plain(line, 300) for line in phrases.changed_paths(status))
        facts = (_distance(status), phrases.changes(status), *paths, *map(plain, status.notes))
        lines = [
            f"{name} · {plain(phrases.place(status), 150)} · {phrases.verdict(status)}",
            *mark(status, status.branch),
            *filter(None, facts),
            *unmarked(status),
            "",
            *([commit_line(commit, remote) for commit in status.commits] or ["No commits yet"]),
        ]
    if status.changed_files or status.untracked:
        controls += [button("Commit message", "commitmsg", key), button("Review", "review", key)]
    return Reply(embeds=[status_embed(lines, status.state, outcome)], controls=controls)


def status_summary(outcome: Outcome[StatusReport], selection: str, page: int) -> Reply:
    """One page of many repositories. `selection` lets the buttons find the same ones again."""
    statuses = mirror_phrases.by_urgency(outcome.result.repos)
    pages = -(-len(statuses) // PAGE_SIZE)
    page = min(page, pages - 1)
    shown = statuses[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
    needy = [status for status in shown if status.state != "clean"]
    lines = [f"**{mirror_phrases.overview(statuses)}**", *map(_trouble_line, needy)]
    clean = sum(status.state == "clean" for status in statuses)
    if clean:
        lines += [""] * bool(needy) + [_clean_line(clean, shown[len(needy) :])]
    mirrors = [status for status in statuses if isinstance(status, MirrorStatus)]
    if mirrors:
        waiting = mirror_phrases.waiting(statuses)
        if waiting:
            lines.append(f"👀 {plain(waiting, 150)}")
        lines += [*sharers_line(mirrors), mirror_phrases.freshness(mirrors, timestamp)]
        gap = mirror_phrases.forge_gap(mirrors)
        if gap:
            lines.append(f"⚠️ {plain(gap, 200)}")

    controls: list[discord.ui.Item[Any]] = [
        _details_menu(shown),
        button("Refresh", "status", f"{page}:{selection}"),
    ]
    if mirror_phrases.waiting(statuses):
        controls.append(button("Pull requests", "prs", selection))
    if pages > 1:
        lines.append(f"Page {page + 1} of {pages}")
        controls += page_buttons("status-page", selection, page, pages)
    controls += why_red(
        red_defaults([one for one in shown if isinstance(one, MirrorStatus)], named=True)
    )
    return Reply(embeds=[status_embed(lines, statuses[0].state, outcome)], controls=controls)


def _distance(status: Status) -> str:
    distance = plain(phrases.distance(status), 200)
    if status.upstream is None:
        return distance
    when = f"fetched {timestamp(status.fetched_at)}" if status.fetched_at else "fetch time unknown"
    return f"{distance} · {when}"


def _trouble_line(status: Status) -> str:
    trouble = plain(mirror_phrases.troubles(status), _TROUBLE)
    return f"{ICONS[status.state]} **{plain(status.name, _NAME)}**: {trouble}"


def _clean_line(total: int, here: Sequence[Status]) -> str:
    if not here:
        return f"✅ {total:,} clean, on later pages"
    names = ", ".join(plain(status.name, _NAME) for status in here)
    elsewhere = f" and {total - len(here):,} on other pages" if total > len(here) else ""
    return f"✅ {total:,} clean: {names}{elsewhere}"


def _details_menu(statuses: Sequence[Status]) -> discord.ui.Select[Any]:
    options = [
        discord.SelectOption(
            label=label(status.name),
            value=key_of(status.name),
            description=mirror_phrases.verdict(status),
            emoji=ICONS[status.state],
        )
        for status in statuses
    ]
    custom_id = action_id("status-details")
    return discord.ui.Select(custom_id=custom_id, placeholder="Details", options=options)
