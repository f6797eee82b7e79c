"""Which git author a Discord user is, in each server. It is their word, not a proof."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from unicodedata import normalize

from subagents.errors import UsageError
from subagents.git.command import run_git
from subagents.git.environment import git_environment

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.context import Context
    from subagents.engine import Engine

MAX_IDENTITY_LENGTH, MAX_IDENTITIES = 200, 10


def fold(identity: str) -> str:
    return normalize("NFC", " ".join(identity.split())).casefold()


@dataclass(frozen=True)
class Links:
    # User ids by folded email or name.
    users: Mapping[str, str]

    def user_of(self, name: str, email: str) -> str | None:
        """The id of the user who is this author."""
        return self.users.get(fold(email)) or self.users.get(fold(name))

    def identities_of(self, user_id: str) -> list[str]:
        return sorted(identity for identity, user in self.users.items() if user == user_id)


async def server_links(engine: Engine, guild_id: str | None) -> Links:
    if not engine.has_store:
        return Links({})
    store = await engine.store()
    from subagents.store.mirrors import links_of

    rows = await store.read(lambda session: links_of(session, guild_id))
    return Links({row.identity: row.user_id for row in rows if row.user_id})


async def links_for(context: Context) -> Links:
    """The links of the caller's server. In the terminal, the caller is git's own `user.email`."""
    caller, settings = context.caller, context.settings
    if not caller.at_terminal:
        return await server_links(context.engine, caller.guild_id)
    email = await run_git(
        ["config", "user.email"],
        cwd=settings.workspace,
        env=git_environment(),
        timeout=settings.git_timeout,
        ok=(0, 1),
    )
    return Links({fold(email.text): caller.user_id} if email.text else {})


async def link(context: Context, typed: str, user_id: str) -> str:
    """Tie an email or name to a user, and give it as stored. An admin may take one over."""
    written = re.search(r"<([^<>\s]+@[^<>\s]+)>", typed[:1000])
    identity = fold(written[1] if written else typed.strip().strip("\"'`“”"))
    if not identity or len(identity) > MAX_IDENTITY_LENGTH or not identity.isprintable():
        raise UsageError("Give the email of your commits, which `git config user.email` prints.")
    if context.engine.redact(typed) != typed:
        raise UsageError("That looks like a secret. Revoke it, and give the email of your commits.")
    caller, store = context.caller, await context.engine.store()
    from subagents.store.mirrors import LinkRow, links_of

    def change(session: Session) -> None:
        rows = links_of(session, caller.guild_id)
        held = next((row for row in rows if row.identity == identity), None)
        if held and held.user_id != user_id and not caller.is_admin:
            raise UsageError("Someone else has linked that identity. An admin can move it to you.")
        if sum(row.user_id == user_id and row is not held for row in rows) >= MAX_IDENTITIES:
            raise UsageError(f"One person can link {MAX_IDENTITIES} identities. Unlink first.")
        row = held or LinkRow(guild_id=caller.guild_id, identity=identity)
        row.user_id = user_id
        session.add(row)

    await store.write(change)
    return identity


async def unlink(context: Context, user_id: str) -> None:
    store = await context.engine.store()
    from subagents.store.mirrors import links_of

    def change(session: Session) -> None:
        for row in links_of(session, context.caller.guild_id):
            if row.user_id == user_id:
                session.delete(row)

    await store.write(change)
