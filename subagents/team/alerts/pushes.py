"""Noticing the pull requests that were opened or pushed to since a channel began to watch.

A pull request's last commit is kept as an alert that has no message.
"""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from subagents.engine import Engine
from subagents.forges.facts import PullRequest
from subagents.store.subscriptions import AlertRow, SubscriptionRow, alerts_of
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.pulls.boards import PullBoard, boards_in, on_forges

_FIRST_LOOK_KEY = "seen"


def take_settled_pushes(
    session: Session, subscription: Subscription, repo: str, board: PullBoard
) -> list[PullRequest]:
    """Return, once, each pull request whose new last commit has stood since the look before.

    So a burst of pushes counts once. Drafts wait until they are ready, and bots' never count. At
    the first look, nothing is new.
    """
    if board.error or session.get(SubscriptionRow, subscription.id) is None:
        return []
    rows = {row.key: row for row in alerts_of(session, subscription.id) if row.repo == repo}
    is_first_look = rows.pop(_FIRST_LOOK_KEY, None) is None

    def keep(key: str, **facts: object) -> None:
        names = {"subscription_id": subscription.id, "repo": repo, "key": key}
        session.merge(AlertRow(**names, facts=facts, message_id=""))

    if is_first_look:
        keep(_FIRST_LOOK_KEY)
    settled = []
    for state in board.pulls:
        pull = state.pull
        row = rows.pop(str(pull.number), None)
        if state.is_by_bot or not pull.is_ready:
            continue
        if row is None or row.facts["sha"] != pull.head_sha:
            keep(str(pull.number), sha=pull.head_sha, is_taken=is_first_look)
        elif not row.facts["is_taken"]:
            keep(str(pull.number), sha=pull.head_sha, is_taken=True)
            settled.append(pull)
    for key, row in rows.items():
        if int(key) not in board.left_out:
            session.delete(row)
    return settled


def forget_other_repositories(
    session: Session, subscription: Subscription, repos: Sequence[str]
) -> None:
    """Have any other repository start with a first look, if it is ever watched again."""
    for row in alerts_of(session, subscription.id):
        if row.repo not in repos:
            session.delete(row)


async def take_first_look(engine: Engine, subscription: Subscription) -> None:
    """Note the pull requests of each repository that is new to a subscription, as they are now."""
    context = await subscription.context(engine)
    repositories = await on_forges(context.scope.repositories, engine.settings)
    boards = await boards_in(engine).stored(repositories)

    def look(session: Session) -> None:
        known = {row.repo for row in alerts_of(session, subscription.id)}
        for repository in repositories:
            if repository.name not in known and boards[repository.key].read_at:
                take_settled_pushes(session, subscription, repository.name, boards[repository.key])

    await engine.database.write(look)
