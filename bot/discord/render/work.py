"""The card of what a turn changed, and news of a conversation's pull request."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import discord

from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, button, button_or_menu
from bot.discord.render.cards import AMBER, GREEN, GREY, RED, linked
from bot.discord.render.test_runs import icon_of, why_flaky_controls
from bot.phrases import short_list
from bot.phrases.undo import undo_lines
from bot.phrases.work import totals, whereabouts
from subagents.checkouts.cards import ChangeCard
from subagents.forges.pages import reference_at
from subagents.team.alerts.watcher import Alert
from subagents.undo.restore import UndoResult

_MOST_CARDS = 3
_MOST_FILES = 8
_MOST_NEWS = 8

_SEE_THROUGH = "See it through"
_NEWS_BUTTONS = {"failed": "Fix it", "commented": "Address comments", "conflict": "Merge the base"}
_ENDED_NEWS = {
    "failed": "had failed checks",
    "commented": "had a comment",
    "conflict": "had a conflict",
    "closed": "is open again",
}


def card_embed(cards: Sequence[ChangeCard], public: Callable[[str], str]) -> discord.Embed:
    """Return what a turn changed as an embed, which no text of a model's can imitate.

    `public` makes a text safe to show in the channel.
    """
    sections = ["\n".join(_card_lines(card, public)) for card in cards[:_MOST_CARDS]]
    rest = [card.repo for card in cards[_MOST_CARDS:]]
    if rest:
        sections.append(f"Also changed: {plain(short_list(rest), 200)}")
    return discord.Embed(description="\n\n".join(sections), colour=_tests_colour(cards))


def _tests_colour(cards: Sequence[ChangeCard]) -> int:
    """Return the colour of the worst test result among the cards."""
    statuses = {card.tests.status for card in cards}
    failed = [card.tests for card in cards if card.tests.status == "failed"]
    if failed:
        return AMBER if all(tests.fails_only_as_base_does for tests in failed) else RED
    return GREY if "not run" in statuses else GREEN


def undone_card(
    cards: Sequence[ChangeCard], result: UndoResult, memo_id: str, public: Callable[[str], str]
) -> Reply:
    """Return the embeds and buttons that replace a card after Undo. `cards` are what is left."""
    embeds = [card_embed(cards, public)] if cards else []
    if result.left:  # These paths could not be put back.
        not_undone = plain(public(short_list(list(result.left), _MOST_FILES)), 600)
        embeds.append(discord.Embed(description=f"⚠️ Undone, except for {not_undone}", colour=AMBER))
    elif not cards:
        embeds.append(discord.Embed(description="↩️ Undone. No change is left.", colour=GREY))
    controls = card_controls(cards, memo_id, checkpoint="") if memo_id else []
    if result.left:  # Offer Undo again, for when those paths can be put back.
        controls.append(button("Undo", "undo", result.id))
    return Reply(embeds=embeds, controls=controls)


def card_controls(
    cards: Sequence[ChangeCard], memo_id: str, checkpoint: str
) -> list[discord.ui.Item[Any]]:
    """Return a change card's Diff, Undo and pull request controls.

    `memo_id` names the stored turn. If the cards have no states to go back to, Undo restores
    `checkpoint`, and without a checkpoint there is no Undo.
    """
    controls: list[discord.ui.Item[Any]] = [button("Diff", "work-diff", memo_id)]
    can_undo_turn = any(card.moments for card in cards)
    if can_undo_turn:
        controls.append(button("Undo", "work-undo", memo_id))
    elif checkpoint:
        controls.append(button("Undo", "undo", checkpoint))
    pushable = {index: card for index, card in enumerate(cards) if card.may_push}
    all_have_pull_requests = all(card.url for card in pushable.values())
    text = "Update pull request" if all_have_pull_requests else "Open pull request"
    choices = {f"{memo_id}:{index}": (card.repo, totals(card)) for index, card in pushable.items()}
    controls += button_or_menu(text, text, "work-open", choices)
    # Only a pull request whose tests Gofer can run can be proven, and so seen through.
    followed = {
        f"{memo_id}:{index}": (card.repo, totals(card))
        for index, card in enumerate(cards)
        if card.url and card.has_test_command and not card.has_unpushed
    }
    controls += button_or_menu(_SEE_THROUGH, _SEE_THROUGH, "work-see", followed)
    flaky = [
        (card.repo, each.id) for card in cards for each in card.tests.failures if each.is_flaky
    ]
    return [*controls, *why_flaky_controls(flaky)]


def _card_lines(card: ChangeCard, public: Callable[[str], str]) -> list[str]:
    """Return one repository's changed files, test result, pull request and branch."""
    lines = [f"**{plain(card.repo, 60)}: {totals(card)}**"]
    for file in card.files[:_MOST_FILES]:
        lines.append(f"{plain(public(file.path), 70)} +{file.added:,} −{file.removed:,}")
    if len(card.files) > _MOST_FILES:
        lines.append(f"and {len(card.files) - _MOST_FILES:,} more")
    tests = _escape_around_code(public(str(card.tests)))
    lines.append(f"{icon_of(card.tests)} {tests}")
    if card.tests.status == "failed":
        lines += (f"- {plain(public(line), 130)}" for line in card.tests.failure_lines)
    if card.tests.lint:
        lint = _escape_around_code(public(card.tests.lint_summary))
        lines.append(f"{icon_of(card.tests.lint)} {lint}")
    if card.url:
        number = int(card.url.rpartition("/")[2])
        lines.append(linked(f"Pull request {reference_at(card.url, number)}", card.url))
    lines.append(f"-# {plain(whereabouts(card), 150)}")
    return lines


def _escape_around_code(text: str) -> str:
    """Escape a sentence, except for one command in backticks, which stays inline code."""
    match = re.fullmatch(r"([^`]*)(`[^`\n]{1,100}`)([^`]*)", text)
    if not match:
        return plain(text, 250)
    before, code, after = match.groups()
    return f"{plain(before.strip(), 100)} {code} {plain(after.strip(), 150)}"


def news_reply(alerts: Sequence[Alert]) -> Reply:
    """Return news of a conversation's pull requests, with a button for each open problem."""
    lines = [_news_line(alert) for alert in alerts[:_MOST_NEWS]]
    if len(alerts) > _MOST_NEWS:
        lines.append(f"And {len(alerts) - _MOST_NEWS:,} more.")
    checkout_by_kind = {alert.kind: alert.facts["checkout"] for alert in alerts if not alert.ended}
    controls = [
        button(text, "work-deal", f"{kind}:{checkout_by_kind[kind]}")
        for kind, text in _NEWS_BUTTONS.items()
        if kind in checkout_by_kind
    ]
    colour = GREEN
    if "failed" in checkout_by_kind:
        colour = RED
    elif controls:
        colour = AMBER
    if controls:
        controls.append(button(_SEE_THROUGH, "work-see", alerts[0].facts["checkout"]))
    embed = discord.Embed(description="\n".join(lines), colour=colour)
    return Reply(embeds=[embed], controls=controls)


def _news_line(alert: Alert) -> str:
    """Return one line of news about a pull request, or say that an earlier problem is over."""
    facts = alert.facts
    reference = reference_at(facts["url"], facts["number"])
    pull = linked(f"**{plain(alert.repo, 60)}{reference}**", facts["url"])
    if alert.ended and alert.kind in _ENDED_NEWS:
        return f"☑️ {pull} {_ENDED_NEWS[alert.kind]}"
    match alert.kind:
        case "failed":
            return f"🔴 Checks failed on {pull}: {plain(short_list(facts['failing']), 150)}"
        case "conflict":
            return f"🔴 {pull} conflicts with {plain(facts['base'], 60)}"
        case "commented":
            return f"💬 {plain(facts['by'], 40)} on {pull}: {plain(facts['text'], 150)}"
    return f"✅ {pull} is merged" if alert.kind == "merged" else f"⏹️ {pull} is closed"


def undo_reply(result: UndoResult, small_print: str | None) -> Reply:
    """Return what an undo restored, and what it had to leave."""
    heading, *lines = (plain(line, 90) for line in undo_lines(result))
    if small_print:
        lines.append(f"-# {small_print}")
    icon = "⚠️" if result.left else "↩️"
    return Reply("\n".join([f"{icon} **{heading}**", *lines]))
