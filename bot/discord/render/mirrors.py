"""The replies of `/repo`."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CHOICES, label, plain, timestamp
from bot.discord.messages.reply import Reply, action_id, button
from bot.discord.render.cards import page_buttons
from bot.phrases.mirrors import source_and_privacy
from subagents.base.text import count
from subagents.forges.github.organisations import ListedRepository
from subagents.git.repository import Repository
from subagents.mirrors.adding import MirrorAddition
from subagents.mirrors.bindings import Bindings
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.state import read_state


def names_of(repositories: Sequence[Repository]) -> str:
    """Return the repositories' names as one bold list."""
    return f"**{plain(', '.join(repository.name for repository in repositories), 600)}**"


def addition_line(addition: MirrorAddition) -> str:
    """Return the line that shows a clone's progress, success or failure."""
    mirror = addition.mirror
    if mirror:
        return f"✅ Added **{plain(mirror.name, 100)}** · {plain(source_and_privacy(mirror), 150)}"
    if addition.error:
        return f"⚠️ {plain(str(addition.error), 350)}"
    return f"⏳ Cloning {plain(addition.address.source, 100)} · {addition.progress}"


def privacy_warning(
    exposure: str, names: Sequence[str], verb: str, action: str, memo_id: str
) -> Reply:
    """Warn that private repositories would be shown in an open channel.

    `exposure` says who can read the channel. The "`verb` anyway" button calls `action` with
    `memo_id`.
    """
    text = (
        f"⚠️ {exposure}, and "
        f"**{plain(', '.join(names), 900)}** {'is' if len(names) == 1 else 'are'} private. "
        "Answers here will show code, branch names and commit messages."
    )
    confirm = button(f"{verb} anyway", action, memo_id, style=discord.ButtonStyle.danger)
    return Reply(text, controls=[confirm, button("Cancel", "repo-cancel")])


def organisation_menu(
    owner: str, offered: Sequence[ListedRepository], memo_id: str, page: int
) -> Reply:
    """Return one page of a menu from which an organisation's repositories are picked."""
    pages = math.ceil(len(offered) / MAX_CHOICES)
    page = min(page, pages - 1)
    options = []
    for repository in offered[page * MAX_CHOICES : (page + 1) * MAX_CHOICES]:
        name = repository.full_name.partition("/")[2]
        privacy = "private" if repository.is_private else "public"
        options.append(discord.SelectOption(label=label(name), value=name, description=privacy))
    custom_id = action_id("repo-pick", memo_id)
    controls: list[discord.ui.Item[Any]] = [
        discord.ui.Select(
            custom_id=custom_id,
            placeholder="Repositories",
            options=options,
            max_values=len(options),
        )
    ]
    total = count(len(offered), "repository", "repositories")
    text = f"**{plain(owner)}** has {total} to add. Pick any."
    if pages > 1:
        text += f"\nPage {page + 1} of {pages}, most recently pushed first"
        controls += page_buttons("repo-pick-page", memo_id, page, pages)
    return Reply(text, controls=controls)


def repository_list(repositories: Sequence[Repository], bindings: Bindings) -> str:
    """Return the markup of `/repo list`. With `bindings` it also names each one's channels."""
    lines = [f"**{count(len(repositories), 'repository', 'repositories')}**"]
    for repository in repositories:
        facts = [f"**{plain(repository.name, 100)}**", *_repository_facts(repository)]
        if bindings:
            channels = [
                f"<#{channel}>" for channel, keys in bindings.items() if repository.key in keys
            ]
            facts.append(" ".join(channels) or "in no channel")
        lines.append(" · ".join(facts))
    existing_keys = {repository.key for repository in repositories}
    for channel, keys in bindings.items():
        if not keys & existing_keys:
            lines.append(f"⚠️ <#{channel}> is bound only to repositories that are gone")
    return "\n".join(lines)


def _repository_facts(repository: Repository) -> list[str]:
    """Return where a repository comes from, and for a mirror how its last fetch went."""
    if not isinstance(repository, Mirror):
        return ["in the workspace"]
    state = read_state(repository.path)
    facts = [plain(source_and_privacy(repository), 150)]
    when = timestamp(datetime.fromtimestamp(state.fetched_at, UTC))
    facts.append(f"fetched {when}" if state.fetched_at else "not cloned yet")
    return [*facts, f"⚠️ fetch failed: {plain(state.error, 200)}"] if state.error else facts
