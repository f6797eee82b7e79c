"""`gofer prs` as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typer import style

from bot.phrases import pulls as phrases
from bot.phrases import some
from bot.terminal.render.cards import age
from subagents.base.text import one_line

if TYPE_CHECKING:
    from subagents.team.pulls.inbox import Inbox, Waiting


def render_inbox(inbox: Inbox) -> str:
    sections = [
        [style(phrases.headline(inbox), bold=True)],
        [_entry(one, f"{phrases.move(one)} ") for one in inbox.under("yours")],
        [_entry(one) for one in inbox.under("team")],
        [
            one_line(f"{title}: {some([f'{one.repo}#{one.number}' for one in pulls], 10)}")
            for title, pulls in phrases.folded(inbox).items()
        ],
        [one_line(f"Cannot read {one.repo}: {one.reason}") for one in inbox.unread],
    ]
    if inbox.unread and inbox.read_at:
        sections[-1].append(f"The oldest of these facts were read {age(inbox.read_at)}.")
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _entry(pull: Waiting, move: str = "") -> str:
    name = style(one_line(f"{move}{pull.repo}#{pull.number}"), bold=True)
    facts = one_line(" · ".join([*phrases.facts(pull), f"since {age(pull.since)}"]))
    return f"{name} {one_line(pull.title)}\n  {facts}\n  {one_line(pull.url)}"
