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
class Members:
    links: IdentityLinks
    muted: Collection[str | None]

    def whose_move(self, alert: Alert) -> str | None:
        account = alert.facts.get("account")
        author = alert.facts.get("author")
        return (
            (account and self.links.user_of_account(account))
            or (author and self.links.user_of(*author))
            or None
        )

    def movers(self, alert: Alert) -> list[str]:
        """All the authors of branches that break together are asked, as are a team's members."""
        authors = (self.links.user_of(*author) for author in alert.facts.get("authors", ()))
        members = (
            self.links.user_of_account(account) for account in alert.facts.get("members", ())
        )
        return list(filter(None, (self.whose_move(alert), *authors, *members)))


async def members_of(database: Database, guild_id: str | None) -> Members:
    muted = await database.read(lambda session: muted_in(session, guild_id))
    return Members(await server_links(database, guild_id), muted)


async def set_muted(database: Database, caller: Caller, is_muted: bool) -> None:
    member = {"guild_id": caller.guild_id, "user_id": caller.user_id}

    def change(session: Session) -> None:
        session.execute(delete(MuteRow).filter_by(**member))
        if is_muted:
            session.add(MuteRow(**member))

    await database.write(change)
