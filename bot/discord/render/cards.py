"""What status cards and summaries share."""

import discord

from bot import phrases
from bot.discord.messages.markup import MAX_DESCRIPTION, clip, label, plain, timestamp
from bot.discord.messages.reply import button
from subagents.core.outcome import Outcome
from subagents.errands.git_status import StatusReport
from subagents.git.remote import Remote
from subagents.git.status import Commit, RepositoryState

_NOTICES = 450
_MAX_LINK = 400

ICONS: dict[RepositoryState, str] = {"blocked": "🔴", "changed": "🟠", "error": "⚠️", "clean": "✅"}
COLOURS: dict[RepositoryState, int] = {
    "blocked": 0xDA373C,
    "changed": 0xF0A020,
    "error": 0xF5D142,
    "clean": 0x23A55A,
}


def linked(text: str, url: str | None) -> str:
    return f"[{text}]({url})" if url and len(url) <= _MAX_LINK else text


def commit_line(commit: Commit, remote: Remote | None) -> str:
    link = linked(f"`{commit.sha[:7]}`", remote.commit_url(commit.sha) if remote else None)
    subject = plain(commit.subject, 150)
    author = plain(commit.author, 50)
    return f"{link} {subject} · {author} · {timestamp(commit.date)}"


def page_buttons(
    action: str, selection: str, page: int, pages: int
) -> list[discord.ui.Button[discord.ui.View]]:
    return [
        button(text, action, f"{to}:{selection}", disabled=not 0 <= to < pages)
        for text, to in (("Previous", page - 1), ("Next", page + 1))
    ]


def status_embed(
    lines: list[str], state: RepositoryState, outcome: Outcome[StatusReport]
) -> discord.Embed:
    if outcome.notices:
        lines = [*lines, "", plain(" ".join(outcome.notices), _NOTICES)]
    embed = discord.Embed(
        description=clip("\n".join(lines), MAX_DESCRIPTION), colour=COLOURS[state]
    )
    return embed.set_footer(text=label(phrases.footer(outcome.usage, outcome.seconds), 200))
