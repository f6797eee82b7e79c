"""Whose move an alert is, among a server's members, and whether they want to be pinged."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import delete
from sqlalchemy.orm import Session

from subagents.core.caller import Caller
from subagents.mirrors.links import IdentityLinks, server_links
from subagents.store.database import Database
from subagents.store.subscriptions import MuteRow, muted_in
from subagents.team.alerts.watcher import Alert


@dataclass(frozen=True)
class LinkedMembers:
    """A server's members, as far as alerts need them: their identities, and who is muted."""

    links: IdentityLinks
    muted: Collection[str | None]

    def whose_move(self, alert: Alert) -> str | None:
        """Return the id of the member who has to act on an alert, or None if nobody is linked.

        The alert's forge account is looked up first, and then its commit author.
        """
        account = alert.facts.get("account")
        author = alert.facts.get("author")
        user_id = self.links.user_of_account(account) if account else None
        if author and not user_id:
            user_id = self.links.user_of(*author)
        return user_id or None

    def members_to_act(self, alert: Alert) -> list[str]:
        """Return the ids of all members who have to act on an alert.

        That includes every author of branches that break together, and every member of a team.
        Nobody has to act on flaky tests.
        """
        if alert.facts.get("is_flaky"):
            return []
        user_ids = [self.whose_move(alert)]
        user_ids += [self.links.user_of(*author) for author in alert.facts.get("authors", ())]
        user_ids += [self.links.user_of_account(name) for name in alert.facts.get("members", ())]
        return [user_id for user_id in user_ids if user_id]


async def members_of(database: Database, guild_id: str | None) -> LinkedMembers:
    muted = await database.read(lambda session: muted_in(session, guild_id))
    return LinkedMembers(await server_links(database, guild_id), muted)


async def set_muted(database: Database, caller: Caller, *, is_muted: bool) -> None:
    """Stop alerts from pinging the caller in their server, or let them again."""
    member = {"guild_id": caller.guild_id, "user_id": caller.user_id}

    def change(session: Session) -> None:
        session.execute(delete(MuteRow).filter_by(**member))
        if is_muted:
            session.add(MuteRow(**member))

    await database.write(change)
