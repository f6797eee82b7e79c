"""The round over all stored checkouts, which tells the news and lets the idle ones expire."""

import logging
from contextlib import suppress

from sqlalchemy import select

from subagents.base.errors import GoferError
from subagents.checkouts.expiry import delete_checkout, delete_files, due_to_expire, is_idle
from subagents.checkouts.keeping import CheckoutStore, StillInUse
from subagents.conversations.upkeep.checkout_place import context_of_checkout, place_of_checkout
from subagents.conversations.upkeep.handing_over import hand_over_expiring
from subagents.conversations.upkeep.pull_news import PullEnding, tell_pull_news
from subagents.engine import Engine
from subagents.forges.facts import ForgeError
from subagents.store.checkouts import CheckoutRow

log = logging.getLogger(__name__)


async def make_checkouts_round(engine: Engine) -> None:
    """Look after each checkout that is due to expire, or whose pull request a channel follows.

    A checkout that fails does not stop the others.
    """
    if not engine.database.exists:
        return
    expiring_ids = {row.id for row in await due_to_expire(engine.settings, engine.database)}
    rows = await engine.database.read(lambda session: list(session.scalars(select(CheckoutRow))))
    for row in rows:
        if row.id in expiring_ids or (row.channel_id and row.topic["pull"]):
            await _look_after(engine, row, is_due=row.id in expiring_ids)


async def expire_at_terminal(engine: Engine) -> None:
    """Let the terminal's idle checkouts expire, since there may be no bot that makes the round."""
    for row in await due_to_expire(engine.settings, engine.database):
        if not row.channel_id:
            await _look_after(engine, row, is_due=True)


async def _look_after(engine: Engine, row: CheckoutRow, *, is_due: bool) -> None:
    """Look after one checkout, unless it is in use. A failure is only logged."""
    try:
        await _tell_news_and_expire(engine, row, is_due=is_due)
    except StillInUse:
        pass
    except GoferError as error:
        log.warning("The checkout of %s was not looked after. %s", row.name, error)


async def _tell_news_and_expire(engine: Engine, row: CheckoutRow, *, is_due: bool) -> None:
    """Tell the conversation the news of its pull request, and delete the checkout if that is due.

    A checkout goes if it `is_due` to expire, if its pull request has ended, or if it has neither
    files nor a place to post. While its pull request is still followed, only its files go.
    """
    context = await context_of_checkout(engine, row)
    repository = context.scope.with_key(row.repository)
    # A channel that has lost sight of the repository hears no more of it.
    place = await place_of_checkout(engine, row) if repository else None
    ending: PullEnding | None = None
    if repository and place and row.topic["pull"]:
        with suppress(ForgeError):  # The next round asks again. Expiry goes on without the forge.
            ending = await tell_pull_news(context, row, repository, place)

    if place and row.topic["approved"]:
        return  # A job is still trying to open its pull request.
    has_files = bool(row.kilobytes)
    # Files that exist after the ending was announced are new work, and stay until they are idle.
    has_ended = ending is not None and (ending.is_news or not has_files)
    is_useless = place is None and not has_files
    if not (is_due or has_ended or is_useless):
        return

    async with CheckoutStore(context, row.conversation).borrowed(row) as store:
        work = store.load_work(repository, row) if repository else None
        await hand_over_expiring(engine, row, work, place)
        # A closed pull request may be reopened, so it is followed until the checkout is idle.
        is_pull_over = ending is not None and (ending.is_merged or is_idle(engine.settings, row))
        if place and row.topic["pull"] and not is_pull_over:
            await delete_files(engine.settings, engine.database, row)
        else:
            await delete_checkout(engine.settings, engine.database, row)
