"""Channels that have asked for alerts."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from sqlalchemy.orm import Session

from subagents.core.caller import Caller
from subagents.engine import Context, Engine
from subagents.inputs.selection.queries import select_repositories
from subagents.jobs.front_end import Place
from subagents.store.database import Database
from subagents.store.subscriptions import SubscriptionRow, subscriptions_of

SubscriptionKind = Literal["radar", "breaks", "watch"]


@dataclass(frozen=True)
class Subscription:
    """What one channel, or one conversation about its pull request, is to be told."""

    id: str
    kind: SubscriptionKind | Literal["pull"]
    # Whoever set it, in that channel, with none of their roles.
    caller: Caller
    place: Place
    options: dict[str, Any]
    served_at: datetime

    async def context(self, engine: Engine) -> Context:
        """With what the channel may see now, which need not be what it saw when it subscribed."""
        return limited_to(await engine.context(self.caller), self.options.get("repos"))


async def names_meant(context: Context, step_name: str, query: str | None) -> list[str] | None:
    """The repositories to keep for later, or None for all that the channel sees by then."""
    async with context.step(step_name) as step:
        chosen = await select_repositories(step, query)
    return [one.name for one in chosen] if query and query.strip() else None


def limited_to(context: Context, names: list[str] | None) -> Context:
    if names is None:
        return context
    repositories = tuple(one for one in context.scope.repositories if one.name in names)
    return replace(context, scope=replace(context.scope, repositories=repositories))


async def subscribe(
    context: Context, kind: SubscriptionKind, query: str | None, at: datetime, **options: Any
) -> list[str] | None:
    """Replace the caller's channel's subscription. Gives its repositories, or None for all."""
    names = await names_meant(context, kind, query)
    caller = context.caller
    database = context.database
    row = SubscriptionRow(
        id=f"{kind}:{caller.channel_id}",
        kind=kind,
        channel_id=caller.channel_id,
        parent_channel_id=caller.parent_channel_id,
        options={"repos": names, **options},
        served_at=at,
        guild_id=caller.guild_id,
        user_id=caller.user_id,
    )
    await database.write(lambda session: session.merge(row))
    return names


async def unsubscribe(database: Database, kind: SubscriptionKind, channel_id: str | None) -> bool:
    """Whether the channel had a subscription."""

    def remove(session: Session) -> bool:
        row = session.get(SubscriptionRow, f"{kind}:{channel_id}")
        if row:
            session.delete(row)
        return row is not None

    return await database.write(remove)


async def list_subscriptions(database: Database, kind: SubscriptionKind) -> list[Subscription]:
    if not database.exists:
        return []
    return [
        Subscription(
            row.id,
            kind,
            Caller(
                user_id=row.user_id or row.id,
                name=kind,
                guild_id=row.guild_id,
                channel_id=row.channel_id,
                parent_channel_id=row.parent_channel_id,
            ),
            Place(guild_id=row.guild_id, channel_id=row.channel_id),
            row.options,
            row.served_at,
        )
        for row in await database.read(lambda session: subscriptions_of(session, kind))
    ]


async def subscription_of(context: Context, kind: SubscriptionKind) -> Subscription | None:
    """That of the caller's channel."""
    wanted = f"{kind}:{context.caller.channel_id}"
    listed = await list_subscriptions(context.database, kind)
    return next((one for one in listed if one.id == wanted), None)
