"""Handing over a checkout's unpushed work, before the checkout expires or its mirror goes."""

import asyncio
import hashlib
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from subagents.base.errors import GitError, GoferError
from subagents.base.files import read_regular
from subagents.checkouts.expiry import private_folder
from subagents.checkouts.keeping import LAST_PATCH, CheckoutStore, StillInUse
from subagents.checkouts.leftovers import save_leftovers
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.patches import patch_name, save_patch, unpushed_patch
from subagents.checkouts.topic import TopicWork
from subagents.conversations.upkeep.checkout_place import (
    caller_of_checkout,
    context_of_checkout,
    place_of_checkout,
)
from subagents.core.events import FileProduced, Span
from subagents.engine import Engine
from subagents.jobs.front_end import Place
from subagents.jobs.records import JobReport
from subagents.jobs.runner import job_runner
from subagents.mirrors.mirror import Mirror
from subagents.settings import Settings
from subagents.store.checkouts import CheckoutRow

log = logging.getLogger(__name__)

_ID_LENGTH = 16


@dataclass(frozen=True)
class CheckoutNotice:
    """A message to a conversation about its checkout."""

    text: str
    patch: FileProduced | None = None


async def hand_over_expiring(
    engine: Engine, row: CheckoutRow, work: TopicWork | None, place: Place | None
) -> None:
    """Post an expiring checkout's unpushed work at `place`, or else save it in GOFER_HOME.

    `place` is None if there is nowhere to post. `work` is None if the checkout could not be
    loaded, and the patch of its last turn is then handed over.
    """
    settings = engine.settings
    patch = await _unpushed_work(settings, row, work)
    # The terminal has been given the last turn's patch already.
    is_delivered_already = not row.channel_id and patch.data == _last_turns_patch(settings, row)
    if patch.data and not is_delivered_already:
        text = "This conversation's checkout has expired. Here is what was never pushed."
        saved_file = await _post_or_save(engine, row, place, text, patch)
        if saved_file:
            log.info("Unpushed work is in %s", saved_file)

    leftovers = await _save_leftovers(settings, row, work)
    if leftovers is None:
        return
    log.info("A stash, or files that no patch holds, are in %s", leftovers)
    if place:
        text = (
            "This conversation's checkout has expired. Whoever runs Gofer finds its stash, "
            f"and the files that no patch holds, in GOFER_HOME/patches/{leftovers.name}."
        )
        await _send(engine, row, place, CheckoutNotice(text))


async def remove_mirror(engine: Engine, mirror: Mirror) -> list[Path]:
    """Remove a mirror, once each conversation's unpushed work on it has been handed over.

    Return where the work is that could not be posted, and was saved. The checkouts stay until
    they expire, and go on if the mirror is added again.
    """
    query = select(CheckoutRow).filter_by(repository=mirror.key)
    rows = await engine.database.read(lambda session: list(session.scalars(query)))
    text = f"{mirror.name} has been removed from Gofer. Here is what was never pushed."
    saved_paths: list[Path | None] = []
    async with AsyncExitStack() as locks:
        checkouts = []
        for row in rows:
            context = await context_of_checkout(engine, row)
            store = CheckoutStore(context, row.conversation)
            try:
                await locks.enter_async_context(store.borrowed())
            except StillInUse:
                raise GoferError(
                    f"{mirror.name} was not removed: a conversation is at work on it. "
                    "Stop that, or wait for its end."
                ) from None
            is_visible = context.scope.with_key(mirror.key) is not None
            place = await place_of_checkout(engine, row) if is_visible else None
            checkouts.append((row, store.load_work(mirror, row), place))
        for row, work, place in checkouts:
            patch = await _unpushed_work(engine.settings, row, work)
            if patch.data:
                saved_paths.append(await _post_or_save(engine, row, place, text, patch))
            saved_paths.append(await _save_leftovers(engine.settings, row, work))
        await engine.mirrors.remove(mirror)
    return [path for path in saved_paths if path]


async def _post_or_save(
    engine: Engine, row: CheckoutRow, place: Place | None, text: str, patch: FileProduced
) -> Path | None:
    """Post a patch with `text` at `place`, and return None if it is sure to have arrived whole.

    Otherwise, or with no `place`, save the patch in GOFER_HOME and return its file.
    """
    if place:
        report = await _send(engine, row, place, CheckoutNotice(text, patch))
        content = patch.data.decode(errors="replace")
        # The front end does not attach a file that seems to hold a secret.
        is_withheld = await asyncio.to_thread(engine.redact, content) != content
        if report and report.posted and not is_withheld:
            return None
    return save_patch(engine.settings, row.id[:_ID_LENGTH], patch)


async def _send(
    engine: Engine, row: CheckoutRow, place: Place, notice: CheckoutNotice
) -> JobReport | None:
    """Put a notice in the outbox, under an id that is the same if a crash has it sent again."""
    digest = hashlib.sha256(f"{row.id} {row.used_at} {notice.text}".encode()).hexdigest()
    job_id = digest[:_ID_LENGTH]
    return await job_runner(engine).send(job_id, caller_of_checkout(row), place, notice)


async def _unpushed_work(
    settings: Settings, row: CheckoutRow, work: TopicWork | None
) -> FileProduced:
    """Return the work that was never pushed: as it is now, or else as of its last turn."""
    span = Span("expiry")
    with suppress(GitError):  # The mirror may have lost the commit that the work began with.
        if work and not row.is_in_place:
            return await unpushed_patch(span, work, await work.snapshot())
    description = f"Changes to {row.name}."
    return FileProduced(span, patch_name(row.name), description, _last_turns_patch(settings, row))


async def _save_leftovers(
    settings: Settings, row: CheckoutRow, work: TopicWork | None
) -> Path | None:
    """Save the stash and the files that no patch holds. Return their folder, if any."""
    folder = settings.home / "patches" / f"{row.id}-leftovers"
    if isinstance(work, OwnCheckout) and await save_leftovers(work, folder):
        return folder
    return None


def _last_turns_patch(settings: Settings, row: CheckoutRow) -> bytes:
    return read_regular(private_folder(settings, row) / LAST_PATCH) or b""
