"""A mirror's card: the default branch, then a page of the active ones."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CHOICES, label, plain, size, timestamp
from bot.discord.messages.reply import Reply, action_id, button, short_repository_key
from bot.discord.render.cards import ICONS, commit_line, linked, page_buttons, status_embed
from bot.discord.render.shared_work import conflict_lines, shared_lines, unknown_conflicts_lines
from bot.phrases import mirrors as mirror_phrases
from subagents.core.outcome import Outcome
from subagents.errands.git_status import StatusReport
from subagents.errands.git_status.forge_facts import BRANCHES_PER_PAGE, page_of
from subagents.forges.facts import Checks, CheckState
from subagents.git.remote import Remote
from subagents.mirrors.status import BranchStatus, MirrorStatus

_CHECK_ICONS: dict[CheckState, str] = {
    "failing": "❌",
    "running": "🟡",
    "waiting": "⏸️",
    "cancelled": "⚪",
    "passing": "✅",
}
# What an embed's description has left beside the notices.
_MAX_LINES_SIZE = 3600


def mirror_card(
    outcome: Outcome[StatusReport], status: MirrorStatus, remote: Remote | None, page: int
) -> Reply:
    """Return one page of a mirror's card, with its buttons."""
    key = short_repository_key(status.name)
    page, window = page_of(status, page)
    shown = status.branches[window]
    pages = math.ceil(len(status.branches) / BRANCHES_PER_PAGE)
    lines = _card_lines(status, shown, remote)
    if size("\n".join(lines)) > _MAX_LINES_SIZE:
        # Without a remote the card has no links, which take most of its characters.
        lines = _card_lines(status, shown, remote=None)
    controls: list[discord.ui.Item[Any]] = [button("Refresh", "status", f"{page}:{key}")]
    if status.branches or status.shared:
        controls += [button("Commit message", "commitmsg", key), button("Review", "review", key)]
    if status.waiting_pulls:
        controls.append(button("Pull requests", "prs", key))
    if pages > 1:
        lines.append(f"Page {page + 1} of {pages}")
        controls += page_buttons("status-page", key, page, pages)
    red_commits = {}
    if status.is_red:
        red_commits[status.name, str(status.head)] = status.branch or ""
    for branch in shown:
        if branch.checks and branch.checks.failing:
            red_commits[status.name, branch.commit.sha] = branch.name
    controls += why_red_controls(red_commits)
    return Reply(embeds=[status_embed(lines, status.state, outcome)], controls=controls)


def why_red_controls(labels: Mapping[tuple[str, str], str]) -> list[discord.ui.Item[Any]]:
    """Return a "Why red?" button for the first red commit, and a menu if there are more.

    `labels` gives each commit's label in the menu, by its repository's name and its hash.
    """
    options = [
        discord.SelectOption(label=label(text), value=f"{short_repository_key(repo)}:{sha}")
        for (repo, sha), text in labels.items()
    ]
    if not options:
        return []
    first = button("Why red?", "why-red", options[0].value, style=discord.ButtonStyle.danger)
    if len(options) == 1:
        return [first]
    menu: discord.ui.Select[Any] = discord.ui.Select(
        custom_id=action_id("why-red"),
        placeholder="Choose a commit to see why its checks failed",
        options=options[:MAX_CHOICES],
    )
    return [first, menu]


def _card_lines(
    status: MirrorStatus, shown: Sequence[BranchStatus], remote: Remote | None
) -> list[str]:
    """Return a card's lines: the default branch, shared work, and the `shown` branches."""
    lines = [*_heading_lines(status), ""]
    lines += [commit_line(commit, remote) for commit in status.commits] or ["No commits yet"]
    lines += shared_lines(status)
    hidden = mirror_phrases.hidden_branches(status)
    if shown or hidden:
        lines.append("")
    if shown:
        lines.append(f"**{mirror_phrases.active_branches(len(status.branches))}**")
        lines += [_branch_entry(status, branch, has_links=remote is not None) for branch in shown]
    if hidden:
        lines.append(hidden)
    if status.waiting_pulls:
        lines.append(f"👀 {mirror_phrases.waiting_pull_requests([status])}")
    return lines + unknown_conflicts_lines(status)


def _heading_lines(status: MirrorStatus) -> list[str]:
    """Return the top of a card: the mirror's name, state and source, and any warnings."""
    name = f"{ICONS[status.state]} **{plain(status.name, 100)}**"
    branch = plain(status.branch or "empty", 80)
    fetched = f"fetched {timestamp(status.fetched_at)}" if status.fetched_at else "never fetched"
    lines = [
        f"{name} · {branch} · {mirror_phrases.state_in_words(status)}",
        f"mirror of {plain(status.source, 120)} · {fetched}",
    ]
    if status.checks and status.is_red:
        lines.append(_checks_markup(status.checks))
    warnings = [*status.notes, mirror_phrases.why_checks_are_unknown([status])]
    if status.fetch_error:
        warnings.insert(0, f"The last fetch failed: {status.fetch_error}.")
    return lines + [f"⚠️ {plain(warning, 220)}" for warning in warnings if warning]


def _branch_entry(status: MirrorStatus, branch: BranchStatus, *, has_links: bool) -> str:
    """Return two lines: a branch and its author, then its distance, checks and conflicts."""
    commit = branch.commit
    facts = [mirror_phrases.branch_distance(branch)]
    pull = branch.pull_request
    if pull:
        number = linked(pull.reference, pull.url if has_links else None)
        facts.append(f"{number} draft" if pull.draft else number)
    if branch.checks:
        facts.append(_checks_markup(branch.checks))
    facts += conflict_lines(status, branch.name)
    last_change = f"{plain(commit.author, 40)} · {timestamp(commit.date)}"
    return f"**{plain(branch.name, 60)}** · {last_change}\n{' · '.join(facts)}"


def _checks_markup(checks: Checks) -> str:
    return f"{_CHECK_ICONS[checks.state]} {plain(mirror_phrases.checks_in_words(checks), 60)}"
