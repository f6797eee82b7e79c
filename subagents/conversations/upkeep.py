"""Between turns: news of a conversation's pull request, and the end of its checkouts."""

import hashlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import select

from subagents.base.errors import GitError, GoferError
from subagents.base.files import read_regular
from subagents.base.text import shorten
from subagents.checkouts.expiry import (
    delete_checkout,
    delete_files,
    due_to_expire,
    is_idle,
    private_folder,
)
from subagents.checkouts.keeping import LAST_PATCH, CheckoutStore, StillInUse
from subagents.checkouts.leftovers import save_leftovers
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.patches import patch_name, save_patch, unpushed_patch
from subagents.checkouts.topic import TopicWork
from subagents.core.caller import Caller
from subagents.core.events import FileProduced, Span
from subagents.engine import Context, Engine
from subagents.forges.facts import Comment, ForgeError
from subagents.git.authors import is_bot
from subagents.git.repository import Repository
from subagents.inputs.freshness import catch_up
from subagents.mirrors.mirror import Mirror
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.checkouts import CheckoutRow
from subagents.store.subscriptions import SubscriptionRow
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.alerts.watcher import Alert, AlertWatcher, Audience, CurrentAlerts
from subagents.team.pulls.boards import boards_in
from subagents.team.pulls.state import PullState
from subagents.tools.forge.posting import Poster, without_marks
from subagents.tools.forge.pulls import TOOL, Proposal

log = logging.getLogger(__name__)


class Venue(Audience, Protocol):
    """Where a conversation goes on."""

    async def say(self, words: str, patch: FileProduced | None = None) -> bool:
        """Whether all of it arrived."""


@dataclass(frozen=True)
class _Ending:
    """Of a pull request that is no longer open."""

    is_merged: bool
    is_news: bool


FindVenue = Callable[[CheckoutRow], Awaitable[Venue | None]]


async def look_after(engine: Engine, find: FindVenue) -> None:
    """One round over every checkout. One that fails does not stop the others."""
    due = {row.id for row in await due_to_expire(engine.settings, engine.database)}
    for row in await engine.database.read(lambda it: list(it.scalars(select(CheckoutRow)))):
        if row.id in due or (row.channel_id and (row.topic["pull"] or row.topic["approved"])):
            await _look_after(engine, row, find, is_due=row.id in due)


async def expire_at_terminal(engine: Engine) -> None:
    """No bot need be running to clear up after the terminal's conversations."""
    for row in await due_to_expire(engine.settings, engine.database):
        if not row.channel_id:
            await _look_after(engine, row, None, is_due=True)


async def remove_mirror(
    engine: Engine, mirror: Mirror, find: FindVenue | None = None
) -> list[Path]:
    """Remove a mirror, once each conversation's unpushed work on it has been handed over.

    Return where the work is that could not be posted, and was saved. The checkouts stay until
    they expire, and go on if the mirror is added again.
    """
    query = select(CheckoutRow).filter_by(repository=mirror.key)
    rows = await engine.database.read(lambda session: list(session.scalars(query)))
    words = f"{mirror.name} has been removed from Gofer. Here is what was never pushed."
    saved = []
    async with AsyncExitStack() as borrowed:
        checkouts = []
        for row in rows:
            context = await _context_of(engine, row)
            try:
                store = await borrowed.enter_async_context(
                    CheckoutStore(context, row.conversation).borrowed()
                )
            except StillInUse:
                raise GoferError(
                    f"{mirror.name} was not removed: a conversation is at work on it. "
                    "Stop that, or wait for its end."
                ) from None
            is_in_sight = context.scope.with_key(mirror.key) is not None
            checkouts.append((row, store.revive(mirror, row), is_in_sight))
        for row, work, is_in_sight in checkouts:
            patch = await _unpushed(engine.settings, row, work)
            venue = await find(row) if find and patch.data and is_in_sight else None
            if patch.data and not (venue and await venue.say(words, patch)):
                saved.append(save_patch(engine.settings, row.id[:16], patch))
            leftovers = await _save_leftovers(engine.settings, row, work)
            if leftovers:
                saved.append(leftovers)
        await engine.mirrors.remove(mirror)
    return saved


async def _context_of(engine: Engine, row: CheckoutRow) -> Context:
    caller = Caller(
        user_id=row.user_id or "", name="Gofer", guild_id=row.guild_id, channel_id=row.channel_id
    )
    return await engine.context(caller)


async def _look_after(
    engine: Engine, row: CheckoutRow, find: FindVenue | None, *, is_due: bool
) -> None:
    try:
        context = await _context_of(engine, row)
        repository = context.scope.with_key(row.repository)
        # A channel that has lost sight of the repository hears no more of it.
        venue = await find(row) if find and repository else None
        ending = None
        with suppress(ForgeError):  # The next round asks again, and expiry does not wait for it.
            if repository and venue and row.topic["pull"]:
                ending = await _tell_news(context, row, repository, venue)
        # What is done after the news of its end is new work, which stays until it is idle.
        is_due |= bool(ending and (ending.is_news or not row.kilobytes))
        if is_due or row.topic["approved"] or not (venue or row.kilobytes):
            async with CheckoutStore(context, row.conversation).borrowed(row) as store:
                work = store.revive(repository, row) if repository else None
                if work and venue and row.topic["approved"]:
                    await _finish_opening(context, store, work, venue, is_last_try=is_due)
                elif is_due or not row.topic["approved"]:
                    await _expire(context, row, work, venue, ending)
    except StillInUse:
        pass
    except GoferError as error:
        log.warning("The checkout of %s was not looked after. %s", row.name, error)


async def _finish_opening(
    context: Context, store: CheckoutStore, work: TopicWork, venue: Venue, *, is_last_try: bool
) -> None:
    """Gofer went down, or the forge did, between the approval and the pull request."""
    try:
        await work.catch_up()
        if work.topic.is_pushed:
            poster = await Poster.open(replace(context, current=Span(TOOL)), work.source, TOOL)
            url = await Proposal(poster, store, work).finish()
            await venue.say(f"The pull request that was approved here is open now: <{url}>")
    except GoferError:
        if not is_last_try:
            raise
    work.topic.approved = None
    await store.save(work)


async def _expire(
    context: Context,
    row: CheckoutRow,
    work: TopicWork | None,
    venue: Venue | None,
    ending: _Ending | None,
) -> None:
    settings = context.settings
    patch = await _unpushed(settings, row, work)
    # The terminal has been given the last turn's already.
    if patch.data and (row.channel_id or patch.data != _last_patch(settings, row)):
        words = "This conversation's checkout has expired. Here is what was never pushed."
        if not (venue and await venue.say(words, patch)):
            log.info("Unpushed work is in %s", save_patch(settings, row.id[:16], patch))
    leftovers = await _save_leftovers(settings, row, work)
    if leftovers:
        log.info("A stash, or files that no patch holds, are in %s", leftovers)
        if venue:
            await venue.say(
                "This conversation's checkout has expired. Whoever runs Gofer finds its stash, "
                f"and the files that no patch holds, in GOFER_HOME/patches/{leftovers.name}."
            )
    # One that was closed may be opened again.
    is_over = ending and (ending.is_merged or is_idle(settings, row))
    is_followed = bool(venue and row.topic["pull"] and not is_over)
    await (delete_files if is_followed else delete_checkout)(settings, context.database, row)


async def _unpushed(settings: Settings, row: CheckoutRow, work: TopicWork | None) -> FileProduced:
    """Return the work that was never pushed: as it is now, or else as of its last turn."""
    span = Span("expiry")
    with suppress(GitError):  # Its mirror has lost the commit that it began with.
        if work and not row.is_in_place:
            return await unpushed_patch(span, work, await work.snapshot())
    description = f"Changes to {row.name}."
    return FileProduced(span, patch_name(row.name), description, _last_patch(settings, row))


async def _save_leftovers(
    settings: Settings, row: CheckoutRow, work: TopicWork | None
) -> Path | None:
    folder = settings.home / "patches" / f"{row.id}-leftovers"
    has_any = isinstance(work, OwnCheckout) and await save_leftovers(work, folder)
    return folder if has_any else None


def _last_patch(settings: Settings, row: CheckoutRow) -> bytes:
    return read_regular(private_folder(settings, row) / LAST_PATCH) or b""


async def _tell_news(
    context: Context, row: CheckoutRow, repository: Repository, venue: Venue
) -> _Ending | None:
    engine = context.engine
    number = row.topic["pull"]
    name = repository.name
    forge = await engine.forges.of(repository)
    board = (await boards_in(engine).refresh([repository]))[repository.key]
    state = next((one for one in board.pulls if one.pull.number == number), None)
    pull = state.pull if state and not board.error else await forge.pull(number)
    news: list[tuple[str, str, dict[str, Any]]] = []
    if not pull.is_open:
        news = [("merged" if pull.is_merged else "closed", "", {})]
    elif state and not board.error:
        news = list(_news(state, await forge.comments(await forge.issue(number))))
    else:
        return None
    shared = {"number": number, "url": pull.url, "checkout": row.id}
    alerts = [
        Alert(name, f"{kind}:{number}:{which}", shared | facts | {"kind": kind})
        for kind, which, facts in news
    ]
    watcher = AlertWatcher(engine, await _subscription(context, row), venue)
    told = {one.key for one in await watcher.narrow_to([name])}
    await watcher.tell([CurrentAlerts(name, alerts, lambda alert: "over")])
    if pull.is_open:
        return None
    is_news = alerts[0].key not in told
    if pull.is_merged and is_news:
        await catch_up(context, repository)  # The next work starts from the merge.
    return _Ending(pull.is_merged, is_news)


def _news(state: PullState, comments: list[Comment]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    if state.failing:
        yield "failed", state.pull.head_sha, {"failing": list(state.failing)}
    if state.trial.conflicts:
        yield "conflict", "", {"base": state.pull.base}
    for one in comments:
        is_gofers = without_marks(one.body) != one.body.strip()
        if one.body.strip() and not (
            is_gofers or one.about == "approved" or is_bot(one.author, "")
        ):
            which = hashlib.sha256(f"{one.url} {one.at}".encode()).hexdigest()[:16]
            yield "commented", which, {"by": one.author, "text": shorten(one.body, 2000)}


async def _subscription(context: Context, row: CheckoutRow) -> Subscription:
    """The watcher keeps under it what the conversation has been told."""
    id = row.subscription_id
    database = context.database
    if not await database.read(lambda session: session.get(SubscriptionRow, id)):
        new = SubscriptionRow(id=id, kind="pull", options={}, served_at=now())
        new.guild_id = row.guild_id
        new.channel_id = row.channel_id or ""
        await database.write(lambda session: session.merge(new))
    return Subscription(id, context.caller, {}, now())
