"""`/prs`: what waits for the one who asks, then for the team."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import discord

from bot.discord.messages.markup import MAX_DESCRIPTION, clip, label, plain, size, timestamp
from bot.discord.messages.reply import Reply, button, button_or_menu, short_repository_key
from bot.discord.render.cards import COLOURS, linked, page_buttons
from bot.discord.render.mirror_card import why_red_controls
from bot.phrases import footer, short_list
from bot.phrases import pulls as phrases
from subagents.core.outcome import Outcome
from subagents.forges.pages import reference_at
from subagents.team.pulls.inbox import Inbox, InboxEntry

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
_LONGEST_PAGE = MAX_DESCRIPTION - 100
_MOST_NOTES = 2
_MOST_FOLDED = 4


class PullChoice(NamedTuple):
    """A pull request that a Review button or menu offers."""

    repo: str
    number: int
    title: str
    url: str


def inbox_reply(outcome: Outcome[Inbox], user_id: str, selection: str, page: int) -> Reply:
    """Return one page of a user's inbox. `selection` lets the buttons find its repositories."""
    inbox = outcome.result
    waiting = [*inbox.under("yours"), *inbox.under("team")]
    # Drafts, and bots' pull requests, are each summed up in one line. They are listed in full only
    # on pages of their own at the end.
    folded = [pull for pulls in phrases.folded_groups(inbox).values() for pull in pulls]
    pages = _split_into_pages(waiting) or [[]]
    pages += _split_into_pages(folded)
    page = min(page, len(pages) - 1)
    shown = pages[page]

    text = _page_text(outcome, user_id, shown, has_links=True)
    if size(text) > _LONGEST_PAGE:
        text = _page_text(outcome, user_id, shown, has_links=False)
    if inbox.unread or not inbox.read_at:  # Some or all of the repositories could not be read.
        colour = COLOURS["error"]
    else:
        colour = COLOURS["changed" if waiting else "clean"]

    red_commits = {
        (pull.repo, pull.head_sha): pull.name for pull in shown if pull.checks == "failing"
    }
    choices = [PullChoice(pull.repo, pull.number, pull.title, pull.url) for pull in shown]
    controls = review_controls(choices)
    controls += button_or_menu("Prove", "Prove a pull request", "prove-pull", _by_handle(choices))
    controls += why_red_controls(red_commits)
    controls.append(button("Refresh", "prs-refresh", f"{page}:{selection}"))
    small_print = footer(outcome.usage, outcome.seconds)
    if len(pages) > 1:
        small_print = f"Page {page + 1} of {len(pages)} · {small_print}"
        controls += page_buttons("prs-page", selection, page, len(pages))
    embed = discord.Embed(description=clip(text, _LONGEST_PAGE), colour=colour)
    embed.set_footer(text=label(small_print, 200))
    return Reply(embeds=[embed], controls=controls)


def _split_into_pages(pulls: list[InboxEntry]) -> list[list[InboxEntry]]:
    return [pulls[start : start + _PAGE_SIZE] for start in range(0, len(pulls), _PAGE_SIZE)]


def review_controls(pulls: Iterable[PullChoice]) -> list[discord.ui.Item[Any]]:
    """Return a Review button for one pull request, or a menu for several."""
    return button_or_menu("Review", "Review a pull request", "review-pull", _by_handle(pulls))


def _by_handle(pulls: Iterable[PullChoice]) -> dict[str, tuple[str, str]]:
    """Return each pull request's label and description, by the `KEY:NUMBER` that names it."""
    return {
        f"{short_repository_key(pull.repo)}:{pull.number}": (
            pull.repo + reference_at(pull.url, pull.number),
            pull.title,
        )
        for pull in pulls
    }


def _page_text(
    outcome: Outcome[Inbox], user_id: str, shown: list[InboxEntry], *, has_links: bool
) -> str:
    """Return a page's markup: the headline, the user's pull requests, the team's, and notes."""
    headline = phrases.headline(outcome.result, you=f"<@{user_id}>")
    sections = (
        [f"**{headline}**"],
        [_pull_entry(pull, has_links) for pull in shown if pull.section == "yours"],
        [_pull_entry(pull, has_links) for pull in shown if pull.section != "yours"],
        _inbox_notes(outcome, has_links),
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _pull_entry(pull: InboxEntry, has_links: bool) -> str:
    """Return two lines: what to do about a pull request, then its facts and its age."""
    icon = "👀" if pull.asks_you else _ICONS.get(pull.stage, "🔴")
    action = f"**{phrases.next_action(pull)}** " if pull.section == "yours" else ""
    heading = f"{icon} {action}{_pull_link(pull, has_links)} {plain(pull.title, 80)}"
    facts = plain(" · ".join(phrases.pull_facts(pull)), 170)
    return f"{heading}\n-# {facts} · {timestamp(pull.since)}"


def _inbox_notes(outcome: Outcome[Inbox], has_links: bool) -> list[str]:
    """Return the lines under the list: drafts and bots, what could not be read, and hints."""
    inbox = outcome.result
    notes = []
    for title, pulls in phrases.folded_groups(inbox).items():
        links = [_pull_link(pull, has_links) for pull in pulls]
        notes.append(f"{title}: {short_list(links, _MOST_FOLDED)}")
    repos_by_reason: dict[str, list[str]] = {}
    for failure in inbox.unread:
        repos_by_reason.setdefault(failure.reason, []).append(failure.repo)
    for reason, repos in list(repos_by_reason.items())[:_MOST_NOTES]:
        notes.append(f"⚠️ Cannot read {plain(short_list(repos), 100)}: {plain(reason, 200)}")
    remaining = [repo for repos in list(repos_by_reason.values())[_MOST_NOTES:] for repo in repos]
    if remaining:
        notes.append(
            f"⚠️ Cannot read {plain(short_list(remaining), 100)} either. "
            "Run `/prs` for one repository to see its reason."
        )
    if outcome.notices:
        notes.append(f"-# {plain(' '.join(outcome.notices), 250)}")
    if inbox.pulls and not inbox.accounts:
        notes.append("-# `/link account` tells me which of these are yours.")
    if inbox.read_at:
        notes.append(f"-# Read from the forge {timestamp(inbox.read_at)}")
    return notes


def _pull_link(pull: InboxEntry, has_links: bool) -> str:
    return linked(plain(pull.name, 60), pull.url if has_links else None)
