"""What is waiting for the one who asks, and for the team."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from subagents.base.concurrency import together
from subagents.base.text import count
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.forges.facts import ForgeError, Size
from subagents.forges.hosts import site_of
from subagents.forges.lookups import on_no_forge
from subagents.git.repository import Repository
from subagents.inputs.freshness import catch_up
from subagents.inputs.selection.queries import select_repositories
from subagents.mirrors.links import fold, links_for
from subagents.store.base import now
from subagents.team.pulls.boards import MOST_PULLS, PullBoard, boards_in, on_forges
from subagents.team.pulls.state import PullState, Stage

_HIDDEN = {"json": False}
_CHECKS = {None: "none", "running": "pending", "cancelled": "pending"}
# Any other stage is the author's move.
_WAITING_ON = {"review": "review", "held": "review", "checks": "checks", "merge": "merge"}
# A board that has missed this many rounds is not being kept up, as a checkout's is not.
_STALE_ROUNDS = 3

Section = Literal["yours", "team", "drafts", "bots"]


@dataclass(frozen=True, kw_only=True)
class Waiting:
    repo: str
    number: int
    title: str
    author: str
    url: str
    draft: bool
    reviewers: tuple[str, ...]
    conflicts: bool
    checks: str
    waiting_on: str
    stage: Stage
    # What the branch's protection has to do with the stage.
    reason: str | None
    since: datetime
    size: Size | None
    section: Section
    # Whether the one who asks is among the reviewers.
    asks_you: bool = field(metadata=_HIDDEN)
    head_sha: str = field(metadata=_HIDDEN)


@dataclass(frozen=True)
class UnreadBoard:
    repo: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Inbox:
    # Longest wait first.
    pulls: tuple[Waiting, ...]
    unread: tuple[UnreadBoard, ...]
    # Of the board that is most out of date; None if none was ever read.
    read_at: datetime | None
    # The asker's, on the forges.
    accounts: tuple[str, ...]
    repos: tuple[str, ...] = field(metadata=_HIDDEN)

    def under(self, section: Section) -> list[Waiting]:
        """Reviews to do come before one's own pull requests."""
        found = (one for one in self.pulls if one.section == section)
        return sorted(found, key=lambda one: not one.asks_you)


async def inbox(context: Context, query: str | None, *, fresh: bool) -> Outcome[Inbox]:
    """From what is stored, unless it must be `fresh`."""
    return await run_step(context, "prs", lambda step: _inbox(step, query, fresh))


async def _inbox(context: Context, query: str | None, fresh: bool) -> Inbox:
    chosen = await select_repositories(context, query)
    settings = context.settings
    found = await on_forges(chosen, settings, only_set_up=not query and len(chosen) > 1)
    if not found:
        raise on_no_forge(f"{chosen[0].name} is" if len(chosen) == 1 else "These are")
    boards, accounts = await together(_boards(context, found, fresh), _accounts(context, found))
    pulls = []
    unread = []
    for repository in found:
        board = boards[repository.key]
        name = repository.name
        pulls += [_waiting(name, one, accounts) for one in board.pulls]
        unread += [UnreadBoard(name, board.error)] if board.error else []
        if board.left_out:
            older = count(len(board.left_out), "older pull request")
            context.span.notice(f"{name} has {older} past the {MOST_PULLS} that are read.")
    review_verdicts = (
        one for board in boards.values() for it in board.pulls for one in it.review_verdicts
    )
    for error in sorted({one.members_error for one in review_verdicts if one.members_error}):
        context.span.notice(error)
    return Inbox(
        pulls=tuple(sorted(pulls, key=lambda one: (one.since, one.number))),
        unread=tuple(unread),
        read_at=min((one.read_at for one in boards.values() if one.read_at), default=None),
        accounts=tuple(sorted(accounts)),
        repos=tuple(one.name for one in found),
    )


async def _boards(
    context: Context, found: Sequence[Repository], fresh: bool
) -> dict[str, PullBoard]:
    boards = boards_in(context.engine)
    if fresh:
        context.engine.forges.refresh()
        await together(*(catch_up(context, one) for one in found))
        return await boards.refresh(found, everything=True)
    stored = await boards.stored(found)
    oldest = now() - timedelta(seconds=_STALE_ROUNDS * context.settings.mirror_fetch_seconds)
    stale = [one for one in found if not (at := stored[one.key].tried_at) or at < oldest]
    return stored | await boards.refresh(stale)


async def _accounts(context: Context, found: Sequence[Repository]) -> set[str]:
    """A member's links. The person at the terminal is whoever owns the tokens."""
    if not context.caller.at_terminal:
        return (await links_for(context)).accounts_of(context.caller.user_id)
    accounts = set()
    for repository in {site_of(await it.remote(), context.settings): it for it in found}.values():
        with suppress(ForgeError):  # The boards tell of it.
            accounts.add(await (await context.engine.forges.of(repository)).account())
    return {fold(account) for account in accounts if account}


def _waiting(repo: str, state: PullState, accounts: set[str]) -> Waiting:
    pull = state.pull
    stage = state.stage
    waiting_on = _WAITING_ON.get(stage, "author")
    asked = [name for one in state.reviewers for name in (one, *state.members_of(one))]
    asks_you = not pull.draft and any(name.casefold() in accounts for name in asked)
    is_own_move = pull.author.casefold() in accounts and waiting_on in ("author", "merge")
    section: Section = "bots" if state.is_bots else "team"
    return Waiting(
        repo=repo,
        number=pull.number,
        title=pull.title,
        author=pull.author,
        url=pull.url,
        draft=pull.draft,
        reviewers=state.reviewers,
        conflicts=bool(state.trial.conflicts),
        checks=_CHECKS.get(state.checks, str(state.checks)),
        waiting_on=waiting_on,
        stage=stage,
        reason=state.reason,
        since=state.since,
        size=state.trial.size,
        section="drafts" if pull.draft else "yours" if asks_you or is_own_move else section,
        asks_you=asks_you,
        head_sha=pull.head_sha,
    )
