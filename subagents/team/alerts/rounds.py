"""The rounds that tell subscribed channels their alerts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from subagents.base.errors import describe_any_failure
from subagents.engine import Engine, per_engine
from subagents.git.repository import Repository
from subagents.jobs.runner import job_runner
from subagents.team.alerts.breaks import tell_breaks
from subagents.team.alerts.conflicts import tell_conflicts
from subagents.team.alerts.forge import ForgeRound
from subagents.team.alerts.subscriptions import Subscription, SubscriptionKind, list_subscriptions

log = logging.getLogger(__name__)


@per_engine
def forge_round_lock(_: Engine) -> asyncio.Lock:
    """Return the lock that keeps a slow look at the forges from undoing a newer one's news."""
    return asyncio.Lock()


async def make_forge_round(engine: Engine) -> None:
    """Tell the channels what the forges say, and read the pull requests of the other mirrors."""
    forge_round = ForgeRound(engine)
    async with forge_round_lock(engine):
        await for_each_subscriber(engine, "watch", forge_round.tell)
    await forge_round.read_mirrors()


async def make_conflicts_round(engine: Engine, only: Repository | None = None) -> None:
    """Tell the channels of conflicts, in every repository or `only` in one."""
    await for_each_subscriber(engine, "radar", partial(tell_conflicts, engine, only=only))


async def make_breaks_round(engine: Engine) -> None:
    """Test the merges that channels watch. This can take hours."""
    await for_each_subscriber(engine, "breaks", partial(tell_breaks, engine))


async def for_each_subscriber(
    engine: Engine, kind: SubscriptionKind, tell: Callable[[Subscription], Awaitable[object]]
) -> None:
    """Tell each channel whose server is still served. One that fails does not stop the others."""
    front_end = job_runner(engine).front_end
    for subscription in await list_subscriptions(engine.database, kind):
        try:
            if await front_end.serves(subscription.place.guild_id):
                await tell(subscription)
        except Exception as error:
            channel_id = subscription.place.channel_id
            reason = describe_any_failure(error)
            log.warning("The %s alerts of channel %s were not posted. %s", kind, channel_id, reason)
