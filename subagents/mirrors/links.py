"""The links that say which git authors and forge accounts a member is, in each server.

A link is the member's own word, and proves nothing.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from unicodedata import normalize

from sqlalchemy.orm import Session

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError, UsageError
from subagents.core.context import BaseContext
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.repository import Repository
from subagents.store.database import Database
from subagents.store.mirrors import LinkRow, links_of

MAX_IDENTITY_LENGTH = 200
MAX_IDENTITIES = 10

_RECENT_COMMITS = 300
_MOST_SEARCHED_CHARACTERS = 1000
# Each commit gives two lines: its author as committed, and as `.mailmap` has them.
_AUTHOR_FORMAT = "--format=%ae%x00%an%n%aE%x00%aN"


def fold_identity(identity: str) -> str:
    """Return an email, name or account in the form that is stored and compared."""
    return normalize("NFC", " ".join(identity.split())).casefold()


@dataclass(frozen=True)
class IdentityLinks:
    """The links of one server, which say which user each git author or forge account is."""

    # This maps each folded email, name or `@account` to a user's id.
    users: Mapping[str, str]

    def user_of(self, name: str, email: str) -> str | None:
        """Return the id of the user who is this author, or None if nobody has linked them."""
        return self.users.get(fold_identity(email)) or self.users.get(fold_identity(name))

    def user_of_account(self, account: str) -> str | None:
        """Return the id of the user who has linked this forge account, if any."""
        return self.users.get(fold_identity(f"@{account}"))

    def accounts_of(self, user_id: str) -> set[str]:
        """Return the user's forge accounts, without their `@`."""
        identities = self.identities_of(user_id)
        return {identity[1:] for identity in identities if identity.startswith("@")}

    def identities_of(self, user_id: str) -> list[str]:
        """Return every email, name and `@account` that the user has linked."""
        return sorted(identity for identity, user in self.users.items() if user == user_id)


async def server_links(database: Database, guild_id: str | None) -> IdentityLinks:
    """Return a server's links, without creating the database if there is none yet."""
    if not database.exists:
        return IdentityLinks({})
    rows = await database.read(lambda session: links_of(session, guild_id))
    return IdentityLinks({row.identity: row.user_id for row in rows if row.user_id})


async def read_caller_links(context: BaseContext) -> IdentityLinks:
    """Return the links of the caller's server.

    In the terminal there is one link, from git's own `user.email` to the caller.
    """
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
    return IdentityLinks({fold_identity(email.text): caller.user_id} if email.text else {})


async def link(context: BaseContext, typed: str, user_id: str) -> str:
    """Link an email or name to a user, and return it as it is stored.

    Only an admin may take over an identity that someone else has linked.
    """
    bracketed_email = re.search(r"<([^<>\s]+@[^<>\s]+)>", typed[:_MOST_SEARCHED_CHARACTERS])
    identity = fold_identity(
        bracketed_email[1] if bracketed_email else typed.strip().strip("\"'`“”")
    )
    if not identity or len(identity) > MAX_IDENTITY_LENGTH or not identity.isprintable():
        raise UsageError("Give the email of your commits, which `git config user.email` prints.")
    if context.redact(typed) != typed:
        raise UsageError("That looks like a secret. Revoke it, and give the email of your commits.")
    caller = context.caller
    database = context.database

    def change(session: Session) -> None:
        rows = links_of(session, caller.guild_id)
        existing = next((row for row in rows if row.identity == identity), None)
        if existing and existing.user_id != user_id and not caller.is_admin:
            raise UsageError("Someone else has linked that identity. An admin can move it to you.")
        other_links = [row for row in rows if row.user_id == user_id and row is not existing]
        if len(other_links) >= MAX_IDENTITIES:
            raise UsageError(f"One person can link {MAX_IDENTITIES} identities. Unlink first.")
        row = existing or LinkRow(guild_id=caller.guild_id, identity=identity)
        row.user_id = user_id
        session.add(row)

    await database.write(change)
    return identity


async def link_account(context: BaseContext, typed: str, user_id: str) -> str:
    """Link a forge account to a user, and return it as it is stored.

    The account's name may be typed, mentioned with `@`, or copied as its page's address.
    """
    name = typed.strip(" \"'`<>/").rpartition("/")[2].removeprefix("@")
    if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        raise UsageError("Give your user name on the forge, as its page's address has it.")
    return await link(context, f"@{name}", user_id)


async def unlink(context: BaseContext, user_id: str) -> None:
    """Delete all of a user's links in the caller's server."""

    def change(session: Session) -> None:
        for row in links_of(session, context.caller.guild_id):
            if row.user_id == user_id:
                session.delete(row)

    await context.database.write(change)


async def recent_authors(context: BaseContext) -> dict[str, str]:
    """Return the names of recent authors by email, both as committed and after `.mailmap`."""

    async def read_author_lines(repository: Repository) -> list[str]:
        try:
            log = await repository.git("log", "--all", f"-{_RECENT_COMMITS}", _AUTHOR_FORMAT)
        except GitError:
            return []
        return log.text.split("\n")

    repositories = context.scope.repositories
    logs = await for_each(repositories, read_author_lines, context.settings.git_concurrency)
    names = {}
    for lines in logs:
        for line in filter(None, lines):
            email, _, name = line.partition("\0")
            names[email] = name
    return names
