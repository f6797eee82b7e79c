"""Which checkouts are due to go, and deleting them."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from subagents.base.errors import GitError
from subagents.base.files import remove_tree
from subagents.checkouts.origin import held_by
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.mirrors.fetched_checkout import fetched_layout
from subagents.mirrors.folders import mirror_folder
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.checkouts import CheckoutRow
from subagents.store.database import Database
from subagents.store.subscriptions import SubscriptionRow


async def due_to_expire(settings: Settings, database: Database) -> list[CheckoutRow]:
    """Those that have lain idle, and the least recently used while the rest are over the quota."""
    query = select(CheckoutRow).where(CheckoutRow.kilobytes > 0).order_by(CheckoutRow.used_at)
    rows = await database.read(lambda session: list(session.scalars(query)))
    excess = sum(row.kilobytes for row in rows) - settings.checkout_megabytes * 1000
    due = []
    for row in rows:
        if is_idle(settings, row) or excess > 0:
            due.append(row)
            excess -= row.kilobytes
    return due


def is_idle(settings: Settings, row: CheckoutRow) -> bool:
    return row.used_at < now() - timedelta(days=min(settings.checkout_days, 36500))


def private_folder(settings: Settings, row: CheckoutRow) -> Path:
    return settings.home / "work" / row.id.partition("-")[0] / row.id


async def delete_checkout(settings: Settings, database: Database, row: CheckoutRow) -> None:
    await delete_files(settings, database, row)
    await database.write(lambda it: it.execute(delete(CheckoutRow).filter_by(id=row.id)))
    await _unsubscribe(database, row)


async def clear_up_after(settings: Settings, database: Database, row: CheckoutRow) -> None:
    """For one whose row is being erased."""
    await delete_files(settings, database, row)
    await _unsubscribe(database, row)
    with suppress(OSError):
        private_folder(settings, row).parent.rmdir()


async def delete_files(settings: Settings, database: Database, row: CheckoutRow) -> None:
    private = private_folder(settings, row)

    def empty(session: Session) -> bool:
        """Whether another repository has had its name in the conversation."""
        session.execute(update(CheckoutRow).filter_by(id=row.id).values(kilobytes=0))
        named = select(CheckoutRow.id).filter_by(name=row.name).where(CheckoutRow.kilobytes > 0)
        return any(id.startswith(private.parent.name) for id in session.scalars(named))

    trees = private.parent / "trees"
    if not await database.write(empty):
        await asyncio.to_thread(remove_tree, trees / row.name)
    await asyncio.to_thread(remove_tree, private)
    if not any(private.parent.glob("*-*")):
        await asyncio.to_thread(remove_tree, trees)
    await let_go_of(settings, row.repository, row.id)


async def _unsubscribe(database: Database, row: CheckoutRow) -> None:
    told = delete(SubscriptionRow).filter_by(id=row.subscription_id)
    await database.write(lambda session: session.execute(told))


async def let_go_of(settings: Settings, repository: str, id: str) -> None:
    """Leave to a mirror's pruning what was held for the checkout `id`. `repository` is its key."""
    kind, _, mirror_id = repository.partition(":")
    if kind == "mirror":
        folder = mirror_folder(settings, mirror_id)
    else:
        folder = fetched_layout(settings, repository).git_dir
    env = git_environment() | {"GIT_DIR": str(folder)}
    git = partial(run_git, cwd=folder, env=env, timeout=settings.git_timeout)
    with suppress(GitError):  # The mirror has been removed, or the checkout was never fetched.
        held = await git(["for-each-ref", "--format=delete %(refname)", held_by(id)])
        await git(["update-ref", "--stdin"], stdin=held.stdout)
