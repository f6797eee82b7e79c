"""`gofer prs` as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typer import style

from bot.phrases import pulls as phrases
from bot.phrases import short_list
from bot.terminal.render.cards import age
from subagents.base.text import one_line

if TYPE_CHECKING:
    from subagents.team.pulls.inbox import Inbox, InboxEntry

_MOST_NAMED_IN_GROUP = 10


def render_inbox(inbox: Inbox) -> str:
    """Return the pull requests that wait for the asker, then the team's, then the rest."""
    folded = []
    for title, pulls in phrases.folded_groups(inbox).items():
        names = [pull.name for pull in pulls]
        folded.append(one_line(f"{title}: {short_list(names, _MOST_NAMED_IN_GROUP)}"))
    failures = [one_line(f"Cannot read {unread.repo}: {unread.reason}") for unread in inbox.unread]
    if inbox.unread and inbox.read_at:
        failures.append(f"The oldest of these facts were read {age(inbox.read_at)}.")
    sections = [
        [style(phrases.headline(inbox), bold=True)],
        [
            _pull_entry(pull, prefix=f"{phrases.next_action(pull)} ")
            for pull in inbox.under("yours")
        ],
        [_pull_entry(pull) for pull in inbox.under("team")],
        folded,
        failures,
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _pull_entry(pull: InboxEntry, prefix: str = "") -> str:
    name = style(one_line(f"{prefix}{pull.name}"), bold=True)
    facts = one_line(" · ".join([*phrases.pull_facts(pull), f"since {age(pull.since)}"]))
    return f"{name} {one_line(pull.title)}\n  {facts}\n  {one_line(pull.url)}"
