"""The expiry of conversations' checkouts: which are due, and deleting them."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from subagents.base.errors import GitError
from subagents.base.files import remove_tree
from subagents.checkouts.origin import held_refs_prefix
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.mirrors.fetched_checkout import fetched_layout
from subagents.mirrors.folders import mirror_folder
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.checkouts import CheckoutRow
from subagents.store.database import Database
from subagents.store.subscriptions import SubscriptionRow

# A larger number of days could lead to a date that Python cannot hold.
_MOST_IDLE_DAYS = 36500


async def due_to_expire(settings: Settings, database: Database) -> list[CheckoutRow]:
    """Return the idle checkouts, and the least recently used while the rest exceed the quota."""
    query = select(CheckoutRow).where(CheckoutRow.kilobytes > 0).order_by(CheckoutRow.used_at)
    rows = await database.read(lambda session: list(session.scalars(query)))
    excess_kilobytes = sum(row.kilobytes for row in rows) - settings.checkout_megabytes * 1000
    due = []
    for row in rows:
        if is_idle(settings, row) or excess_kilobytes > 0:
            due.append(row)
            excess_kilobytes -= row.kilobytes
    return due


def is_idle(settings: Settings, row: CheckoutRow) -> bool:
    """Return whether the checkout has lain unused for longer than GOFER_CHECKOUT_DAYS."""
    days = min(settings.checkout_days, _MOST_IDLE_DAYS)
    return row.used_at < now() - timedelta(days=days)


def private_folder(settings: Settings, row: CheckoutRow) -> Path:
    """Return the folder that has the checkout's private git folder and its last patch."""
    conversation_digest = row.id.partition("-")[0]
    return settings.home / "work" / conversation_digest / row.id


async def delete_checkout(settings: Settings, database: Database, row: CheckoutRow) -> None:
    """Delete a checkout's files, its row, and its subscription to its pull request."""
    await delete_files(settings, database, row)
    await database.write(lambda session: session.execute(delete(CheckoutRow).filter_by(id=row.id)))
    await _unsubscribe(database, row)


async def delete_checkout_remains(settings: Settings, database: Database, row: CheckoutRow) -> None:
    """Delete the files and the subscription of a checkout whose row the caller is erasing."""
    await delete_files(settings, database, row)
    await _unsubscribe(database, row)
    with suppress(OSError):
        private_folder(settings, row).parent.rmdir()


async def delete_files(settings: Settings, database: Database, row: CheckoutRow) -> None:
    """Delete a checkout's files and its private folder. Its row stays, with a size of zero."""
    private = private_folder(settings, row)
    conversation_folder = private.parent

    def clear_size(session: Session) -> bool:
        """Set the size to zero, and return whether another checkout uses the same tree's name."""
        session.execute(update(CheckoutRow).filter_by(id=row.id).values(kilobytes=0))
        query = select(CheckoutRow.id).filter_by(name=row.name).where(CheckoutRow.kilobytes > 0)
        return any(other.startswith(conversation_folder.name) for other in session.scalars(query))

    trees = conversation_folder / "trees"
    is_name_reused = await database.write(clear_size)
    if not is_name_reused:
        await asyncio.to_thread(remove_tree, trees / row.name)
    await asyncio.to_thread(remove_tree, private)
    # Each checkout's private folder is named by its id, which has a hyphen.
    has_other_checkouts = any(conversation_folder.glob("*-*"))
    if not has_other_checkouts:
        await asyncio.to_thread(remove_tree, trees)
    await release_held_commits(settings, row.repository, row.id)


async def _unsubscribe(database: Database, row: CheckoutRow) -> None:
    """Delete the subscription through which the checkout follows its pull request."""
    statement = delete(SubscriptionRow).filter_by(id=row.subscription_id)
    await database.write(lambda session: session.execute(statement))


async def release_held_commits(settings: Settings, repository_key: str, checkout_id: str) -> None:
    """Delete the refs that keep a checkout's commits from being pruned in Gofer's copy."""
    kind, _, mirror_id = repository_key.partition(":")
    if kind == "mirror":
        folder = mirror_folder(settings, mirror_id)
    else:
        folder = fetched_layout(settings, repository_key).git_dir
    env = git_environment() | {"GIT_DIR": str(folder)}
    git = partial(run_git, cwd=folder, env=env, timeout=settings.git_timeout)
    with suppress(GitError):  # The mirror has been removed, or the checkout was never fetched.
        deletions = await git(
            ["for-each-ref", "--format=delete %(refname)", held_refs_prefix(checkout_id)]
        )
        await git(["update-ref", "--stdin"], stdin=deletions.stdout)
