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

SubscriptionKind = Literal["radar", "breaks", "watch", "auto_review", "auto_prove", "mentions"]


@dataclass(frozen=True)
class Subscription:
    """What one channel, or one conversation about its pull request, is to be told."""

    id: str
    kind: SubscriptionKind | Literal["pull"]
    # Whoever set it, in that channel, with none of their roles.
    caller: Caller
    place: Place
    options: dict[str, Any]
    # When it was last set, and when it was first.
    served_at: datetime
    began_at: datetime

    async def context(self, engine: Engine) -> Context:
        """Return a context with the subscribed repositories that the channel sees now.

        The channel may have gained or lost repositories since it subscribed.
        """
        return with_only_repositories(await engine.context(self.caller), self.options.get("repos"))


async def repository_names_for(
    context: Context, step_name: str, query: str | None
) -> list[str] | None:
    """Return the names of the repositories that `query` means, to be stored for later runs.

    With no query, return None, which stands for all that the channel sees by then.
    """
    async with context.step(step_name) as step:
        chosen = await select_repositories(step, query)
    if not (query and query.strip()):
        return None
    return [repository.name for repository in chosen]


def with_only_repositories(context: Context, names: list[str] | None) -> Context:
    """Return `context` with only the named repositories, or as it is if `names` is None."""
    if names is None:
        return context
    repositories = tuple(
        repository for repository in context.scope.repositories if repository.name in names
    )
    return replace(context, scope=replace(context.scope, repositories=repositories))


async def subscribe(
    context: Context, kind: SubscriptionKind, query: str | None, at: datetime, **options: Any
) -> list[str] | None:
    """Set the subscription of the caller's channel, as of the time `at`.

    Return the names of the repositories that `query` selects, or None for all. `options` are
    stored with the subscription, and a `repos` among them is stored in place of those names.
    """
    names = await repository_names_for(context, kind, query)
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
    """Remove a channel's subscription, and return whether it had one."""

    def remove(session: Session) -> bool:
        row = session.get(SubscriptionRow, f"{kind}:{channel_id}")
        if row:
            session.delete(row)
        return row is not None

    return await database.write(remove)


async def list_subscriptions(database: Database, kind: SubscriptionKind) -> list[Subscription]:
    """Return the subscriptions of one kind, in all servers."""
    if not database.exists:
        return []
    rows = await database.read(lambda session: subscriptions_of(session, kind))
    return [_subscription_from(row, kind) for row in rows]


def _subscription_from(row: SubscriptionRow, kind: SubscriptionKind) -> Subscription:
    caller = Caller(
        user_id=row.user_id or row.id,
        name=kind,
        guild_id=row.guild_id,
        channel_id=row.channel_id,
        parent_channel_id=row.parent_channel_id,
    )
    place = Place(guild_id=row.guild_id, channel_id=row.channel_id)
    return Subscription(row.id, kind, caller, place, row.options, row.served_at, row.created_at)


async def subscription_of(context: Context, kind: SubscriptionKind) -> Subscription | None:
    """Return the subscription of this kind that the caller's channel has, if any."""
    for subscription in await list_subscriptions(context.database, kind):
        if subscription.id == f"{kind}:{context.caller.channel_id}":
            return subscription
    return None
