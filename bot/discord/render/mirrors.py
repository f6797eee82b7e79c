"""The replies of `/repo`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CHOICES, label, plain, timestamp
from bot.discord.messages.reply import Reply, action_id, button
from bot.discord.render.cards import page_buttons
from bot.phrases.mirrors import described
from subagents.base.text import count
from subagents.forges.github.organisations import Listed
from subagents.git.repository import Repository
from subagents.mirrors.adding import Addition
from subagents.mirrors.bindings import Bindings
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.state import read_state


def names_of(repositories: Sequence[Repository]) -> str:
    return f"**{plain(', '.join(one.name for one in repositories), 600)}**"


def addition_line(addition: Addition) -> str:
    mirror = addition.mirror
    if mirror:
        return f"✅ Added **{plain(mirror.name, 100)}** · {plain(described(mirror), 150)}"
    if addition.error:
        return f"⚠️ {plain(str(addition.error), 350)}"
    return f"⏳ Cloning {plain(addition.address.source, 100)} · {addition.progress}"


def privacy_warning(
    exposure: str, names: Sequence[str], verb: str, action: str, memo_id: str
) -> Reply:
    text = (
        f"⚠️ {exposure}, and "
        f"**{plain(', '.join(names), 900)}** {'is' if len(names) == 1 else 'are'} private. "
        "Answers here will show code, branch names and commit messages."
    )
    confirm = button(f"{verb} anyway", action, memo_id, style=discord.ButtonStyle.danger)
    return Reply(text, controls=[confirm, button("Cancel", "repo-cancel")])


def picker(owner: str, offered: Sequence[Listed], memo_id: str, page: int) -> Reply:
    pages = -(-len(offered) // MAX_CHOICES)
    page = min(page, pages - 1)
    options = [
        discord.SelectOption(
            label=label(name := one.full_name.partition("/")[2]),
            value=name,
            description="private" if one.is_private else "public",
        )
        for one in offered[page * MAX_CHOICES : (page + 1) * MAX_CHOICES]
    ]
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
    lines = [f"**{count(len(repositories), 'repository', 'repositories')}**"]
    for repository in repositories:
        key = repository.key
        channels = " ".join(f"<#{channel}>" for channel, keys in bindings.items() if key in keys)
        facts = [f"**{plain(repository.name, 100)}**", *_facts(repository)]
        lines.append(" · ".join([*facts, channels or "in no channel"] if bindings else facts))
    present = {one.key for one in repositories}
    lines += [
        f"⚠️ <#{channel}> is bound only to repositories that are gone"
        for channel, keys in bindings.items()
        if not keys & present
    ]
    return "\n".join(lines)


def _facts(repository: Repository) -> list[str]:
    if not isinstance(repository, Mirror):
        return ["in the workspace"]
    state = read_state(repository.path)
    facts = [plain(described(repository), 150)]
    when = timestamp(datetime.fromtimestamp(state.fetched_at, UTC))
    facts.append(f"fetched {when}" if state.fetched_at else "not cloned yet")
    return [*facts, f"⚠️ fetch failed: {plain(state.error, 200)}"] if state.error else facts
