"""The colours, links, lines and buttons that several kinds of card share."""

import discord

from bot import phrases
from bot.discord.messages.markup import MAX_DESCRIPTION, clip, label, plain, timestamp
from bot.discord.messages.reply import button
from subagents.core.outcome import Outcome
from subagents.errands.git_status import StatusReport
from subagents.git.remote import Remote
from subagents.git.status import Commit, RepositoryState

_LONGEST_NOTICES = 450
_LONGEST_URL = 400
_LONGEST_SUBJECT = 150
_LONGEST_AUTHOR = 50
_LONGEST_FOOTER = 200

RED = 0xDA373C
AMBER = 0xF0A020
YELLOW = 0xF5D142
GREEN = 0x23A55A
GREY = 0x80848E

ICONS: dict[RepositoryState, str] = {"blocked": "🔴", "changed": "🟠", "error": "⚠️", "clean": "✅"}
COLOURS: dict[RepositoryState, int] = {
    "blocked": RED,
    "changed": AMBER,
    "error": YELLOW,
    "clean": GREEN,
}


def linked(text: str, url: str | None) -> str:
    """Return `text` as a link to `url`, or as it is if the URL is missing or too long."""
    return f"[{text}]({url})" if url and len(url) <= _LONGEST_URL else text


def commit_line(commit: Commit, remote: Remote | None) -> str:
    """Return a commit's hash, subject, author and age. The hash links to `remote`."""
    link = linked(f"`{commit.sha[:7]}`", remote.commit_url(commit.sha) if remote else None)
    subject = plain(commit.subject, _LONGEST_SUBJECT)
    author = plain(commit.author, _LONGEST_AUTHOR)
    return f"{link} {subject} · {author} · {timestamp(commit.date)}"


def page_buttons(
    action: str, selection: str, page: int, pages: int
) -> list[discord.ui.Button[discord.ui.View]]:
    """Return Previous and Next, which call `action` with `PAGE:SELECTION`. Pages count from 0."""
    return [
        button("Previous", action, f"{page - 1}:{selection}", disabled=page <= 0),
        button("Next", action, f"{page + 1}:{selection}", disabled=page + 1 >= pages),
    ]


def status_embed(
    lines: list[str], state: RepositoryState, outcome: Outcome[StatusReport]
) -> discord.Embed:
    """Return the lines as an embed in the state's colour, with notices and the footer."""
    if outcome.notices:
        lines = [*lines, "", plain(" ".join(outcome.notices), _LONGEST_NOTICES)]
    embed = discord.Embed(
        description=clip("\n".join(lines), MAX_DESCRIPTION), colour=COLOURS[state]
    )
    return embed.set_footer(
        text=label(phrases.footer(outcome.usage, outcome.seconds), _LONGEST_FOOTER)
    )
