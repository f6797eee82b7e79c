"""Acting for the conversation that owns a stored checkout, while nobody is taking a turn."""

from subagents.base.errors import GoferError
from subagents.conversations.places import place_of_conversation
from subagents.core.caller import Caller
from subagents.engine import Context, Engine
from subagents.git.repository import Repository
from subagents.jobs.front_end import Place
from subagents.jobs.runner import job_runner
from subagents.store.checkouts import CheckoutRow


def caller_of_checkout(row: CheckoutRow) -> Caller:
    """Return Gofer as a caller in the checkout's channel, on behalf of the checkout's owner."""
    return Caller(
        user_id=row.user_id or "", name="Gofer", guild_id=row.guild_id, channel_id=row.channel_id
    )


async def context_of_checkout(engine: Engine, row: CheckoutRow) -> Context:
    """Return a context that sees what the checkout's channel sees now."""
    return await engine.context(caller_of_checkout(row))


async def place_of_checkout(engine: Engine, row: CheckoutRow) -> Place | None:
    """Return where the checkout's conversation goes on, if this process can post there."""
    runner = job_runner(engine)
    if not (runner.is_connected and await runner.front_end.serves(row.guild_id)):
        return None
    return await place_of_conversation(engine.database, row.guild_id, row.conversation)


async def followed_pull(context: Context, checkout_id: str) -> tuple[str, Repository, int]:
    """Return a checkout's conversation key, its repository and its pull request's number.

    Raise GoferError if the checkout is gone, has no pull request, or is out of the caller's sight.
    """
    row = await context.database.read(lambda session: session.get(CheckoutRow, checkout_id))
    repository = context.scope.with_key(row.repository) if row else None
    if not (row and row.topic["pull"] and repository):
        raise GoferError("That pull request is no longer followed here. Ask me to work on it.")
    return row.conversation, repository, row.topic["pull"]
