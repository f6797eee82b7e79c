"""`/gitstatus`: a card for one repository, a paged summary for many."""

from collections.abc import Sequence
from typing import Any

import discord

from bot import phrases
from bot.discord.markup import label, plain, timestamp
from bot.discord.reply import Reply, action_id, button
from bot.discord.repositories import key_of
from subagents.git.remote import Remote
from subagents.git.status import Commit, State, Status
from subagents.registry import Outcome
from subagents.tasks.git_status import StatusReport

# With the widths below, a full page and its notices fit one embed's description.
PAGE_SIZE = 20
_NAME, _TROUBLE, _NOTICES = 60, 105, 450
_MAX_LINK = 400

ICONS: dict[State, str] = {"blocked": "🔴", "changed": "🟠", "error": "⚠️", "clean": "✅"}
COLOURS: dict[State, int] = {
    "blocked": 0xDA373C,
    "changed": 0xF0A020,
    "error": 0xF5D142,
    "clean": 0x23A55A,
}


def status_card(outcome: Outcome[StatusReport], remote: Remote | None) -> Reply:
    [status] = outcome.result.repos
    key = key_of(status.name)
    name = f"{ICONS[status.state]} **{plain(status.name, 200)}**"
    controls = [button("Refresh", "status", f"0:{key}")]
    if status.error:
        lines = [f"{name} · unreadable", plain(status.error, 1000)]
    else:
        facts = (_distance(status), phrases.changes(status), *map(plain, status.notes))
        lines = [
            f"{name} · {plain(phrases.place(status), 150)} · {phrases.verdict(status)}",
            *filter(None, facts),
            "",
            *([commit_line(commit, remote) for commit in status.commits] or ["No commits yet"]),
        ]
    if status.changed_files or status.untracked:
        controls += [button("Commit message", "commitmsg", key), button("Review", "review", key)]
    return Reply(embeds=[_embed(lines, status.state, outcome)], controls=controls)


def status_summary(outcome: Outcome[StatusReport], selection: str, page: int) -> Reply:
    """One page of many repositories. `selection` lets the buttons find the same ones again."""
    statuses = phrases.by_urgency(outcome.result.repos)
    pages = -(-len(statuses) // PAGE_SIZE)
    page = min(page, pages - 1)
    shown = statuses[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
    needy = [status for status in shown if status.state != "clean"]
    lines = [f"**{phrases.overview(statuses)}**", *map(_trouble_line, needy)]
    if clean := sum(status.state == "clean" for status in statuses):
        lines += [""] * bool(needy) + [_clean_line(clean, shown[len(needy) :])]

    controls: list[discord.ui.Item[Any]] = [
        _details_menu(shown),
        button("Refresh", "status", f"{page}:{selection}"),
    ]
    if pages > 1:
        lines.append(f"Page {page + 1} of {pages}")
        controls += [
            button(text, "status-page", f"{to}:{selection}", disabled=not 0 <= to < pages)
            for text, to in (("Previous", page - 1), ("Next", page + 1))
        ]
    return Reply(embeds=[_embed(lines, statuses[0].state, outcome)], controls=controls)


def commit_line(commit: Commit, remote: Remote | None) -> str:
    url = remote.commit_url(commit.sha) if remote else None
    sha = f"`{commit.sha[:7]}`"
    link = f"[{sha}]({url})" if url and len(url) <= _MAX_LINK else sha
    subject, author = plain(commit.subject, 150), plain(commit.author, 50)
    return f"{link} {subject} · {author} · {timestamp(commit.date)}"


def _distance(status: Status) -> str:
    distance = plain(phrases.distance(status), 200)
    if status.upstream is None:
        return distance
    when = f"fetched {timestamp(status.fetched_at)}" if status.fetched_at else "fetch time unknown"
    return f"{distance} · {when}"


def _trouble_line(status: Status) -> str:
    trouble = plain(phrases.troubles(status), _TROUBLE)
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
            description=phrases.verdict(status),
            emoji=ICONS[status.state],
        )
        for status in statuses
    ]
    custom_id = action_id("status-details")
    return discord.ui.Select(custom_id=custom_id, placeholder="Details", options=options)


def _embed(lines: list[str], state: State, outcome: Outcome[StatusReport]) -> discord.Embed:
    if outcome.notices:
        lines = [*lines, "", plain(" ".join(outcome.notices), _NOTICES)]
    embed = discord.Embed(description="\n".join(lines), colour=COLOURS[state])
    return embed.set_footer(text=label(phrases.footer(outcome.usage, outcome.seconds), 200))
