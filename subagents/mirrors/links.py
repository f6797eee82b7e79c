"""Which git author and forge account a member is, in each server. It is their word, no proof."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from unicodedata import normalize

from sqlalchemy.orm import Session

from subagents.base.errors import GitError, UsageError
from subagents.core.context import BaseContext
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.repository import Repository
from subagents.store.database import Database
from subagents.store.mirrors import LinkRow, links_of

MAX_IDENTITY_LENGTH = 200
MAX_IDENTITIES = 10


def fold(identity: str) -> str:
    return normalize("NFC", " ".join(identity.split())).casefold()


@dataclass(frozen=True)
class Links:
    # User ids by folded email, name or `@account`.
    users: Mapping[str, str]

    def user_of(self, name: str, email: str) -> str | None:
        """The id of the user who is this author."""
        return self.users.get(fold(email)) or self.users.get(fold(name))

    def holder_of(self, account: str) -> str | None:
        return self.users.get(fold(f"@{account}"))

    def accounts_of(self, user_id: str) -> set[str]:
        return {one[1:] for one in self.identities_of(user_id) if one.startswith("@")}

    def identities_of(self, user_id: str) -> list[str]:
        return sorted(identity for identity, user in self.users.items() if user == user_id)


async def server_links(database: Database, guild_id: str | None) -> Links:
    if not database.exists:
        return Links({})
    rows = await database.read(lambda session: links_of(session, guild_id))
    return Links({row.identity: row.user_id for row in rows if row.user_id})


async def links_for(context: BaseContext) -> Links:
    """The links of the caller's server. In the terminal, the caller is git's own `user.email`."""
    caller = context.caller
    settings = context.settings
    if not caller.at_terminal:
        return await server_links(context.database, caller.guild_id)
    email = await run_git(
        ["config", "user.email"],
        cwd=settings.workspace,
        env=git_environment(),
        timeout=settings.git_timeout,
        ok=(0, 1),
    )
    return Links({fold(email.text): caller.user_id} if email.text else {})


async def link(context: BaseContext, typed: str, user_id: str) -> str:
    """Tie an email or name to a user, and give it as stored. An admin may take one over."""
    written = re.search(r"<([^<>\s]+@[^<>\s]+)>", typed[:1000])
    identity = fold(written[1] if written else typed.strip().strip("\"'`“”"))
    if not identity or len(identity) > MAX_IDENTITY_LENGTH or not identity.isprintable():
        raise UsageError("Give the email of your commits, which `git config user.email` prints.")
    if context.redact(typed) != typed:
        raise UsageError("That looks like a secret. Revoke it, and give the email of your commits.")
    caller = context.caller
    database = context.database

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

    await database.write(change)
    return identity


async def link_account(context: BaseContext, typed: str, user_id: str) -> str:
    """A user name on the forges, as typed, mentioned or copied from its page's address."""
    name = typed.strip(" \"'`<>/").rpartition("/")[2].removeprefix("@")
    if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        raise UsageError("Give your user name on the forge, as its page's address has it.")
    return await link(context, f"@{name}", user_id)


async def unlink(context: BaseContext, user_id: str) -> None:
    def change(session: Session) -> None:
        for row in links_of(session, context.caller.guild_id):
            if row.user_id == user_id:
                session.delete(row)

    await context.database.write(change)


_COMMITS = 300
_AUTHORS = "--format=%ae%x00%an%n%aE%x00%aN"


async def recent_authors(context: BaseContext) -> dict[str, str]:
    """Names by email, both as committed and as `.mailmap` has them."""
    slots = asyncio.Semaphore(context.settings.git_concurrency)

    async def read(repository: Repository) -> list[str]:
        with suppress(GitError):
            async with slots:
                log = await repository.git("log", "--all", f"-{_COMMITS}", _AUTHORS)
            return log.text.split("\n")
        return []

    logs = await asyncio.gather(*map(read, context.scope.repositories))
    return dict(line.partition("\0")[::2] for lines in logs for line in lines if line)
