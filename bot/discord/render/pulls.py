"""`/prs`: what waits for the one who asks, then for the team."""

from collections.abc import Iterable
from typing import Any

import discord

from bot.discord.messages.markup import MAX_DESCRIPTION, clip, label, plain, size, timestamp
from bot.discord.messages.reply import Reply, button, button_or_menu, key_of
from bot.discord.render.cards import COLOURS, linked, page_buttons
from bot.discord.render.mirror_card import why_red
from bot.phrases import footer, some
from bot.phrases import pulls as phrases
from subagents.core.outcome import Outcome
from subagents.team.pulls.inbox import Inbox, Waiting

_ICONS = {
    "review": "👀",
    "checks": "🟡",
    "merge": "✅",
    "draft": "📝",
    "held": "⏸️",
    "behind": "🟡",
    "approved": "👍",
}
_PAGE_SIZE = 8
_MOST_NOTES = 2
_MOST_FOLDED = 4


def inbox_reply(outcome: Outcome[Inbox], user_id: str, selection: str, page: int) -> Reply:
    inbox = outcome.result
    listed = [*inbox.under("yours"), *inbox.under("team")]
    pages = [listed[at : at + _PAGE_SIZE] for at in range(0, len(listed) or 1, _PAGE_SIZE)]
    # Drafts and bots' are folded into a line each, and have pages of their own at the end.
    rest = [pull for pulls in phrases.folded(inbox).values() for pull in pulls]
    pages += (rest[at : at + _PAGE_SIZE] for at in range(0, len(rest), _PAGE_SIZE))
    shown = pages[page := min(page, len(pages) - 1)]
    text = _text(outcome, user_id, shown, has_links=True)
    if size(text) > MAX_DESCRIPTION - 100:
        text = _text(outcome, user_id, shown, has_links=False)
    is_wrong = inbox.unread or not inbox.read_at
    colour = COLOURS["error" if is_wrong else "changed" if listed else "clean"]
    embed = discord.Embed(description=clip(text, MAX_DESCRIPTION - 100), colour=colour)
    place = f"Page {page + 1} of {len(pages)} · " * (len(pages) > 1)
    embed.set_footer(text=label(place + footer(outcome.usage, outcome.seconds), 200))
    red = (one for one in shown if one.checks == "failing")
    controls = [
        *review_controls((one.repo, one.number, one.title) for one in shown),
        *why_red({f"{key_of(one.repo)}:{one.head_sha}": _name(one) for one in red}),
        button("Refresh", "prs-refresh", f"{page}:{selection}"),
        *(page_buttons("prs-page", selection, page, len(pages)) if len(pages) > 1 else ()),
    ]
    return Reply(embeds=[embed], controls=controls)


def review_controls(pulls: Iterable[tuple[str, int, str]]) -> list[discord.ui.Item[Any]]:
    """Each is a repository, a number and a title."""
    choices = {f"{key_of(repo)}:{n}": (f"{repo}#{n}", title) for repo, n, title in pulls}
    return button_or_menu("Review", "Review a pull request", "review-pull", choices)


def _text(outcome: Outcome[Inbox], user_id: str, shown: list[Waiting], *, has_links: bool) -> str:
    inbox = outcome.result

    def link(pull: Waiting) -> str:
        return linked(plain(_name(pull), 60), pull.url if has_links else None)

    def entry(pull: Waiting) -> str:
        move = f"**{phrases.move(pull)}** " * (pull.section == "yours")
        icon = "👀" if pull.asks_you else _ICONS.get(pull.stage, "🔴")
        facts = plain(" · ".join(phrases.facts(pull)), 170)
        heading = f"{icon} {move}{link(pull)} {plain(pull.title, 80)}"
        return f"{heading}\n-# {facts} · {timestamp(pull.since)}"

    notes = [
        f"{title}: {some(list(map(link, pulls)), _MOST_FOLDED)}"
        for title, pulls in phrases.folded(inbox).items()
    ]
    reasons: dict[str, list[str]] = {}
    for one in inbox.unread:
        reasons.setdefault(one.reason, []).append(one.repo)
    for reason, names in list(reasons.items())[:_MOST_NOTES]:
        notes.append(f"⚠️ Cannot read {plain(some(names), 100)}: {plain(reason, 200)}")
    notes += [f"-# {plain(' '.join(outcome.notices), 250)}"] if outcome.notices else []
    if inbox.pulls and not inbox.accounts:
        notes.append("-# `/link account` tells me which of these are yours.")
    if inbox.read_at:
        notes.append(f"-# Read from the forge {timestamp(inbox.read_at)}")
    sections = (
        [f"**{phrases.headline(inbox, f'<@{user_id}>')}**"],
        [entry(one) for one in shown if one.section == "yours"],
        [entry(one) for one in shown if one.section != "yours"],
        notes,
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _name(pull: Waiting) -> str:
    return f"{pull.repo}#{pull.number}"
