"""Telling a conversation what has become of its pull request."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from subagents.base.text import shorten
from subagents.engine import Context
from subagents.forges.facts import Comment
from subagents.git.repository import Repository
from subagents.inputs.freshness import catch_up
from subagents.jobs.front_end import Place
from subagents.store.base import now
from subagents.store.checkouts import CheckoutRow
from subagents.store.subscriptions import SubscriptionRow
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.alerts.watcher import Alert, AlertWatcher, CurrentAlerts
from subagents.team.pulls.boards import boards_in
from subagents.team.pulls.state import PullState
from subagents.tools.forge.replies import is_by_a_person

_LONGEST_COMMENT = 2000


@dataclass(frozen=True)
class PullEnding:
    """How a pull request that is no longer open has ended."""

    is_merged: bool
    # Whether the conversation has only now been told of the ending.
    is_news: bool


@dataclass(frozen=True)
class _News:
    """One thing that has happened to a pull request."""

    kind: str
    # What tells it from other news of its kind.
    identity: str
    facts: dict[str, Any]


async def tell_pull_news(
    context: Context, row: CheckoutRow, repository: Repository, place: Place
) -> PullEnding | None:
    """Post what is new about a checkout's pull request at `place`.

    Return how the pull request ended, or None if it is still open.
    """
    engine = context.engine
    number = row.topic["pull"]
    forge = await engine.forges.of(repository)
    board = (await boards_in(engine).refresh([repository]))[repository.key]
    states = () if board.error else board.pulls
    state = next((candidate for candidate in states if candidate.pull.number == number), None)
    pull = state.pull if state else await forge.pull(number)
    if not pull.is_open:
        news = [_News("merged" if pull.is_merged else "closed", "", {})]
    elif state:
        comments = await forge.comments(await forge.issue(number, is_pull=True))
        news = list(_news_of_open_pull(state, comments))
    else:  # The pull request is open, but the board has no state from which to tell news.
        return None

    pull_facts = {"number": number, "url": pull.url, "checkout": row.id}
    alerts = []
    for item in news:
        key = f"{item.kind}:{number}:{item.identity}"
        alerts.append(Alert(repository.name, key, pull_facts | item.facts | {"kind": item.kind}))
    watcher = AlertWatcher(engine, await _subscription_for(context, row, place))
    known_keys = {alert.key for alert in await watcher.narrow_to([repository.name])}
    # An earlier alert that is no longer among `alerts` is marked as over.
    await watcher.tell([CurrentAlerts(repository.name, alerts, ending=lambda alert: "over")])
    if pull.is_open:
        return None

    is_news = alerts[0].key not in known_keys
    if pull.is_merged and is_news:
        await catch_up(context, repository)  # The next work starts from the merge.
    return PullEnding(pull.is_merged, is_news)


def _news_of_open_pull(state: PullState, comments: list[Comment]) -> Iterator[_News]:
    """Yield the failed checks, the conflict and the comments that need an answer."""
    if state.failing_in_ci:
        yield _News("failed", state.pull.head_sha, {"failing": state.failing_in_ci})
    if state.trial.conflicts:
        yield _News("conflict", "", {"base": state.pull.base})
    for comment in filter(_asks_for_attention, comments):
        identity = hashlib.sha256(f"{comment.url} {comment.at}".encode()).hexdigest()[:16]
        facts = {"by": comment.author, "text": shorten(comment.body, _LONGEST_COMMENT)}
        yield _News("commented", identity, facts)


def _asks_for_attention(comment: Comment) -> bool:
    """Return whether a person wrote the comment, and it is more than an approval."""
    return is_by_a_person(comment) and comment.about != "approved"


async def _subscription_for(context: Context, row: CheckoutRow, place: Place) -> Subscription:
    """Return the subscription under which the watcher keeps what the conversation was told."""
    id = row.subscription_id

    def add(session: Session) -> None:
        new = SubscriptionRow(
            id=id,
            kind="pull",
            options={},
            served_at=now(),
            guild_id=row.guild_id,
            channel_id=row.channel_id or "",
        )
        session.merge(new)

    if not await context.database.read(lambda session: session.get(SubscriptionRow, id)):
        await context.database.write(add)
    return Subscription(id, "pull", context.caller, place, {}, now(), now())
