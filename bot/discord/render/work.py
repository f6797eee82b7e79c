"""The card of what a turn changed, and news of a conversation's pull request."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import discord

from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, button, button_or_menu
from bot.discord.render.cards import linked
from bot.discord.render.radar import AMBER, GREEN, GREY, RED
from bot.phrases import some
from bot.phrases.undo import undo_lines
from bot.phrases.work import totals, whereabouts
from subagents.checkouts.cards import ChangeCard
from subagents.team.alerts.watcher import Alert
from subagents.undo.restore import UndoResult

_MOST_CARDS = 3
_MOST_FILES = 8
_MOST_NEWS = 8
_TESTS = {"failed": ("❌", RED), "not run": ("⚪", GREY), "passed": ("✅", GREEN)}
_BUTTONS = {"failed": "Fix it", "commented": "Address comments", "conflict": "Merge the base"}
_OVER = {
    "failed": "had failed checks",
    "commented": "had a comment",
    "conflict": "had a conflict",
    "closed": "is open again",
}


def card_embed(cards: Sequence[ChangeCard], public: Callable[[str], str]) -> discord.Embed:
    """An embed, which no text of a model's can imitate."""
    sections = ["\n".join(_card_lines(card, public)) for card in cards[:_MOST_CARDS]]
    rest = [card.repo for card in cards[_MOST_CARDS:]]
    if rest:
        sections.append(f"Also changed: {plain(some(rest), 200)}")
    worst = next(status for status in _TESTS if any(it.tests.status == status for it in cards))
    return discord.Embed(description="\n\n".join(sections), colour=_TESTS[worst][1])


def card_controls(
    cards: Sequence[ChangeCard], memo_id: str, checkpoint: str
) -> list[discord.ui.Item[Any]]:
    controls: list[discord.ui.Item[Any]] = [button("Diff", "work-diff", memo_id)]
    if any(card.moments for card in cards):
        controls.append(button("Undo", "work-undo", memo_id))
    elif checkpoint:
        controls.append(button("Undo", "undo", checkpoint))
    pushable = {at: card for at, card in enumerate(cards) if card.may_push}
    is_open = all(card.url for card in pushable.values())
    text = "Update pull request" if is_open else "Open pull request"
    choices = {f"{memo_id}:{at}": (card.repo, totals(card)) for at, card in pushable.items()}
    return [*controls, *button_or_menu(text, text, "work-open", choices)]


def _card_lines(card: ChangeCard, public: Callable[[str], str]) -> list[str]:
    files = (
        f"{plain(public(one.path), 70)} +{one.added:,} −{one.removed:,}"
        for one in card.files[:_MOST_FILES]
    )
    rest = len(card.files) - _MOST_FILES
    return [
        f"**{plain(card.repo, 60)}: {totals(card)}**",
        *files,
        *([f"and {rest:,} more"] if rest > 0 else []),
        f"{_TESTS[card.tests.status][0]} {_with_code(public(str(card.tests)))}",
        *([linked(f"Pull request #{card.url.rpartition('/')[2]}", card.url)] if card.url else []),
        f"-# {plain(whereabouts(card), 150)}",
    ]


def _with_code(text: str) -> str:
    """Its command, which is in backticks, stays code."""
    parts = re.fullmatch(r"([^`]*)(`[^`\n]{1,100}`)([^`]*)", text)
    if not parts:
        return plain(text, 250)
    return f"{plain(parts[1].strip(), 100)} {parts[2]} {plain(parts[3].strip(), 150)}"


def news_reply(alerts: Sequence[Alert]) -> Reply:
    lines = [_news_line(alert) for alert in alerts[:_MOST_NEWS]]
    lines += [f"And {len(alerts) - _MOST_NEWS:,} more."] if alerts[_MOST_NEWS:] else []
    kinds = {one.kind: one.facts["checkout"] for one in alerts if not one.ended}
    controls = [
        button(text, "work-deal", f"{kind}:{kinds[kind]}")
        for kind, text in _BUTTONS.items()
        if kind in kinds
    ]
    colour = RED if "failed" in kinds else AMBER if controls else GREEN
    return Reply(
        embeds=[discord.Embed(description="\n".join(lines), colour=colour)], controls=controls
    )


def _news_line(alert: Alert) -> str:
    facts = alert.facts
    pull = linked(f"**{plain(alert.repo, 60)}#{facts['number']}**", facts["url"])
    if alert.ended and alert.kind in _OVER:
        return f"☑️ {pull} {_OVER[alert.kind]}"
    match alert.kind:
        case "failed":
            return f"🔴 Checks failed on {pull}: {plain(some(facts['failing']), 150)}"
        case "conflict":
            return f"🔴 {pull} conflicts with {plain(facts['base'], 60)}"
        case "commented":
            return f"💬 {plain(facts['by'], 40)} on {pull}: {plain(facts['text'], 150)}"
    return f"✅ {pull} is merged" if alert.kind == "merged" else f"⏹️ {pull} is closed"


def undo_reply(result: UndoResult, small_print: str | None) -> Reply:
    heading, *lines = (plain(line, 90) for line in undo_lines(result))
    lines += [f"-# {small_print}"] if small_print else []
    return Reply("\n".join([f"{'⚠️' if result.left else '↩️'} **{heading}**", *lines]))
