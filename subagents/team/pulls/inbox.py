"""Lists the pull requests that wait for the person who asks, and for the team."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from subagents.base.concurrency import together
from subagents.base.text import count
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.forges.facts import ForgeError, PullSize
from subagents.forges.hosts import forge_host_of
from subagents.forges.lookups import no_forge_error
from subagents.forges.pages import reference_at
from subagents.git.repository import Repository
from subagents.inputs.freshness import catch_up
from subagents.inputs.selection.queries import select_repositories
from subagents.mirrors.links import fold_identity, read_caller_links
from subagents.store.base import now
from subagents.team.pulls.boards import MOST_PULLS, PullBoard, boards_in, on_forges
from subagents.team.pulls.state import PullState, Stage

_NOT_IN_JSON = {"json": False}
_CHECKS = {None: "none", "running": "pending", "cancelled": "pending"}
# Any other stage is the author's move.
_WAITING_ON = {"review": "review", "held": "review", "checks": "checks", "merge": "merge"}
# A board that has missed this many rounds is not being kept up, as a checkout's is not.
_STALE_ROUNDS = 3

Section = Literal["yours", "team", "drafts", "bots"]


@dataclass(frozen=True, kw_only=True)
class InboxEntry:
    """One open pull request in the inbox, and whose move it is."""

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
    size: PullSize | None
    section: Section
    # Whether the one who asks is among the reviewers.
    asks_you: bool = field(metadata=_NOT_IN_JSON)
    head_sha: str = field(metadata=_NOT_IN_JSON)

    @property
    def name(self) -> str:
        """Return the repository and the number, as in `api#3`."""
        return self.repo + reference_at(self.url, self.number)


@dataclass(frozen=True)
class UnreadBoard:
    """A repository whose pull requests could not be read, and why."""

    repo: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Inbox:
    """The open pull requests of some repositories, for one person."""

    # The longest wait comes first.
    pulls: tuple[InboxEntry, ...]
    unread: tuple[UnreadBoard, ...]
    # When the most outdated board was read, or None if none ever was.
    read_at: datetime | None
    # The forge accounts of the person who asks.
    accounts: tuple[str, ...]
    repos: tuple[str, ...] = field(metadata=_NOT_IN_JSON)

    def under(self, section: Section) -> list[InboxEntry]:
        """Return a section's pull requests, with those that the asker should review first."""
        pulls = [pull for pull in self.pulls if pull.section == section]
        return sorted(pulls, key=lambda pull: not pull.asks_you)


async def inbox(context: Context, query: str | None, *, fresh: bool) -> Outcome[Inbox]:
    """Return the inbox for the repositories that `query` means.

    Stored boards are used while they are recent, unless the inbox must be `fresh`.
    """
    return await run_step(context, "prs", lambda step: _build_inbox(step, query, fresh))


async def _build_inbox(context: Context, query: str | None, fresh: bool) -> Inbox:
    chosen = await select_repositories(context, query)
    settings = context.settings
    # A forge that the operator has not set up is asked only about what the person clearly means.
    is_unspecific = not query and len(chosen) > 1
    repositories = await on_forges(chosen, settings, only_set_up=is_unspecific)
    if not repositories:
        raise no_forge_error(f"{chosen[0].name} is" if len(chosen) == 1 else "These are")
    boards, accounts = await together(
        _load_boards(context, repositories, fresh), _caller_accounts(context, repositories)
    )
    pulls = []
    unread = []
    for repository in repositories:
        board = boards[repository.key]
        name = repository.name
        pulls += [_inbox_entry(name, state, accounts) for state in board.pulls]
        if board.error:
            unread.append(UnreadBoard(name, board.error))
        if board.left_out:
            older = count(len(board.left_out), "older pull request")
            context.span.notice(f"{name} has {older} past the {MOST_PULLS} that are read.")
    for error in _team_errors(boards.values()):
        context.span.notice(error)
    return Inbox(
        pulls=tuple(sorted(pulls, key=lambda pull: (pull.since, pull.number))),
        unread=tuple(unread),
        read_at=min((board.read_at for board in boards.values() if board.read_at), default=None),
        accounts=tuple(sorted(accounts)),
        repos=tuple(repository.name for repository in repositories),
    )


def _team_errors(boards: Iterable[PullBoard]) -> list[str]:
    """Return the distinct reasons why the members of a reviewing team could not be read."""
    errors = set()
    for board in boards:
        for state in board.pulls:
            for verdict in state.review_verdicts:
                if verdict.members_error:
                    errors.add(verdict.members_error)
    return sorted(errors)


async def _load_boards(
    context: Context, repositories: Sequence[Repository], fresh: bool
) -> dict[str, PullBoard]:
    """Return the boards by repository key. Stale ones are read again, or all if `fresh`."""
    boards = boards_in(context.engine)
    if fresh:
        context.engine.forges.refresh()
        await together(*(catch_up(context, repository) for repository in repositories))
        return await boards.refresh(repositories, everything=True)
    stored = await boards.stored(repositories)
    oldest = now() - timedelta(seconds=_STALE_ROUNDS * context.settings.mirror_fetch_seconds)
    stale = []
    for repository in repositories:
        tried_at = stored[repository.key].tried_at
        if tried_at is None or tried_at < oldest:
            stale.append(repository)
    return stored | await boards.refresh(stale)


async def _caller_accounts(context: Context, repositories: Sequence[Repository]) -> set[str]:
    """Return the caller's forge accounts: those linked, or at the terminal the tokens' owners."""
    if not context.caller.at_terminal:
        return (await read_caller_links(context)).accounts_of(context.caller.user_id)
    accounts = set()
    one_per_site = {
        forge_host_of(await repository.remote(), context.settings): repository
        for repository in repositories
    }
    for repository in one_per_site.values():
        with suppress(ForgeError):  # Reading the board meets the same error, and reports it.
            forge = await context.engine.forges.of(repository)
            accounts.add(await forge.account())
    return {fold_identity(account) for account in accounts if account}


def _inbox_entry(repo: str, state: PullState, accounts: set[str]) -> InboxEntry:
    """Return a pull request as the inbox shows it to the person with these `accounts`."""
    pull = state.pull
    stage = state.stage
    waiting_on = _WAITING_ON.get(stage, "author")
    requested_accounts = [
        name for reviewer in state.reviewers for name in (reviewer, *state.members_of(reviewer))
    ]
    asks_you = not pull.draft and any(name.casefold() in accounts for name in requested_accounts)
    is_own_move = pull.author.casefold() in accounts and waiting_on in ("author", "merge")
    section: Section = "team"
    if pull.draft:
        section = "drafts"
    elif asks_you or is_own_move:
        section = "yours"
    elif state.is_by_bot:
        section = "bots"
    return InboxEntry(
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
        section=section,
        asks_you=asks_you,
        head_sha=pull.head_sha,
    )
