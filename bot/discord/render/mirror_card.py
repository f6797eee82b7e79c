"""A mirror's card: the default branch, then a page of the active ones."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CHOICES, label, plain, size, timestamp
from bot.discord.messages.reply import Reply, action_id, button, key_of
from bot.discord.render.cards import ICONS, commit_line, linked, page_buttons, status_embed
from bot.discord.render.shared_work import mark, shared_lines, unmarked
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
_ROOM = 3600


def mirror_card(
    outcome: Outcome[StatusReport], status: MirrorStatus, remote: Remote | None, page: int
) -> Reply:
    key = key_of(status.name)
    (page, window) = page_of(status, page)
    shown = status.branches[window]
    pages = -(-len(status.branches) // BRANCHES_PER_PAGE)
    lines = _lines(status, shown, remote)
    if size("\n".join(lines)) > _ROOM:
        lines = _lines(status, shown, remote=None)
    controls: list[discord.ui.Item[Any]] = [button("Refresh", "status", f"{page}:{key}")]
    if status.branches or status.shared:
        controls += [button("Commit message", "commitmsg", key), button("Review", "review", key)]
    if status.waiting_pulls:
        controls.append(button("Pull requests", "prs", key))
    if pages > 1:
        lines.append(f"Page {page + 1} of {pages}")
        controls += page_buttons("status-page", key, page, pages)
    red = {
        f"{key}:{branch.commit.sha}": branch.name
        for branch in shown
        if branch.checks and branch.checks.failing
    }
    controls += why_red(red_defaults([status], named=False) | red)
    return Reply(embeds=[status_embed(lines, status.state, outcome)], controls=controls)


def red_defaults(statuses: Sequence[MirrorStatus], *, named: bool) -> dict[str, str]:
    return {
        f"{key_of(status.name)}:{status.head}": status.name if named else status.branch or ""
        for status in statuses
        if status.is_red
    }


def why_red(names: dict[str, str]) -> list[discord.ui.Item[Any]]:
    """A button for the first red commit, and a menu if there are more. Keys are `KEY:SHA`."""
    if not names:
        return []
    first = button("Why red?", "why-red", next(iter(names)), style=discord.ButtonStyle.danger)
    options = [discord.SelectOption(label=label(name), value=key) for key, name in names.items()][
        :MAX_CHOICES
    ]
    menu: discord.ui.Select[Any] = discord.ui.Select(
        custom_id=action_id("why-red"), placeholder="Why is another red?", options=options
    )
    return [first, menu] if len(names) > 1 else [first]


def _lines(status: MirrorStatus, shown: Sequence[BranchStatus], remote: Remote | None) -> list[str]:
    name = f"{ICONS[status.state]} **{plain(status.name, 100)}**"
    branch = plain(status.branch or "empty", 80)
    fetched = f"fetched {timestamp(status.fetched_at)}" if status.fetched_at else "never fetched"
    warnings = [
        status.fetch_error and f"The last fetch failed: {status.fetch_error}.",
        *status.notes,
        mirror_phrases.forge_gap([status]),
    ]
    lines = [
        f"{name} · {branch} · {mirror_phrases.verdict(status)}",
        f"mirror of {plain(status.source, 120)} · {fetched}",
        *([_checks(status.checks)] if status.checks and status.is_red else []),
        *(f"⚠️ {plain(warning, 220)}" for warning in warnings if warning),
        "",
        *([commit_line(commit, remote) for commit in status.commits] or ["No commits yet"]),
    ]
    lines += shared_lines(status)
    if shown:
        lines += ["", f"**{mirror_phrases.active_branches(len(status.branches))}**"]
        lines += [_branch(status, branch, has_links=remote is not None) for branch in shown]
    hidden = mirror_phrases.hidden(status)
    if hidden:
        lines += [""] * (not shown) + [hidden]
    lines += [f"👀 {mirror_phrases.waiting([status])}"] if status.waiting_pulls else []
    return lines + unmarked(status)


def _branch(status: MirrorStatus, branch: BranchStatus, *, has_links: bool) -> str:
    commit = branch.commit
    facts = [mirror_phrases.distance(branch)]
    pull = branch.pull_request
    if pull:
        number = linked(f"#{pull.number}", pull.url if has_links else None)
        facts.append(f"{number} draft" if pull.draft else number)
    if branch.checks:
        facts.append(_checks(branch.checks))
    facts += mark(status, branch.name)
    who = f"{plain(commit.author, 40)} · {timestamp(commit.date)}"
    return f"**{plain(branch.name, 60)}** · {who}\n{' · '.join(facts)}"


def _checks(checks: Checks) -> str:
    return f"{_CHECK_ICONS[checks.state]} {plain(mirror_phrases.checks(checks), 60)}"
