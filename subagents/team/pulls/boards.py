"""Reads a repository's open pull requests with as few requests as possible, and stores them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.engine import Engine, per_engine
from subagents.forges.facts import (
    ForgeError,
    Protection,
    PullRequest,
    ReviewVerdict,
    summarise_checks,
)
from subagents.forges.forge import Forge
from subagents.forges.hosts import forge_host_of, with_known_forge
from subagents.git.repository import Repository
from subagents.mirrors.mirror import Mirror, RemoteCopy
from subagents.radar.forks import track_forks
from subagents.radar.scanner import scanner_of
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.boards import BoardRow, boards_of
from subagents.team.pulls.protection import obstacle_to
from subagents.team.pulls.state import PullState, TrialMerge
from subagents.team.pulls.trials import try_merging

MOST_PULLS = 300
# These are few, so that a person's request does not queue behind a whole round.
_REPOSITORIES_AT_ONCE = 2
_PULLS_AT_ONCE = 2


@dataclass(frozen=True, kw_only=True)
class PullBoard:
    """The open pull requests of one repository, as last read. It is stored as JSON."""

    pulls: tuple[PullState, ...] = ()
    # The numbers of the open pull requests beyond `MOST_PULLS`.
    left_out: tuple[int, ...] = ()
    # After an `error`, the pull requests are those of `read_at`.
    read_at: datetime | None = None
    tried_at: datetime | None = None
    error: str | None = None


_BOARD_JSON = TypeAdapter(PullBoard)


async def on_forges(
    repositories: Sequence[Repository], settings: Settings, *, only_set_up: bool = True
) -> list[Repository]:
    """Return the repositories that are on a forge, one for each remote, preferring mirrors.

    With `only_set_up`, a forge counts only if Gofer's settings provide for it.
    """
    mirrors_first = sorted(repositories, key=lambda repository: not isinstance(repository, Mirror))
    remotes = await for_each(
        mirrors_first, lambda repository: repository.remote(), settings.git_concurrency
    )
    by_address: dict[str, Repository] = {}
    for repository, remote in zip(mirrors_first, remotes, strict=True):
        site = forge_host_of(remote, settings)
        address = with_known_forge(remote, settings)
        if site and address and (site.is_set_up or not only_set_up):
            by_address.setdefault(address.web.lower(), repository)
    return list(by_address.values())


class Boards:
    """Reads and stores the boards of an engine's repositories."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def stored(self, repositories: Sequence[Repository]) -> dict[str, PullBoard]:
        """Return the stored boards by repository key. One that was never read is empty."""
        boards = dict.fromkeys((repository.key for repository in repositories), PullBoard())
        rows = await self._engine.database.read(lambda session: boards_of(session, list(boards)))
        for key, content in rows.items():
            with suppress(ValidationError):  # A board is only a copy, and is read again.
                boards[key] = _BOARD_JSON.validate_json(content)
        return boards

    async def refresh(
        self, repositories: Sequence[Repository], *, everything: bool = False
    ) -> dict[str, PullBoard]:
        """Read what has changed or is due, or `everything`, and return the boards by key.

        A forge's failure is not raised, but stored as the board's `error`.
        """
        boards = await for_each(
            repositories,
            lambda repository: self._refresh_one(repository, everything),
            _REPOSITORIES_AT_ONCE,
        )
        return {
            repository.key: board for repository, board in zip(repositories, boards, strict=True)
        }

    async def _refresh_one(self, repository: Repository, everything: bool) -> PullBoard:
        """Read and store a repository's board. If the forge fails, the old board notes that."""
        async with self._locks[repository.key]:
            stored_boards = await self.stored([repository])
            old = stored_boards[repository.key]
            try:
                board = await self._read_board(repository, old, everything)
            except ForgeError as error:
                board = replace(old, tried_at=now(), error=self._engine.redact(str(error)))
            row = BoardRow(
                repository=repository.key,
                content=_BOARD_JSON.dump_json(board).decode(),
                guild_id=repository.guild_id if isinstance(repository, Mirror) else None,
                created_at=now(),
            )
            await self._engine.database.write(lambda session: session.merge(row))
            return board

    async def _read_board(
        self, repository: Repository, old: PullBoard, everything: bool
    ) -> PullBoard:
        """Return a new board. Unless `everything` is set, pull requests not due are not read."""
        forge = await self._engine.forges.of(repository)
        started = now()
        listed = sorted(await forge.pulls(), key=lambda pull: pull.updated_at, reverse=True)
        pulls = [
            replace(pull, title=self._engine.redact(pull.title)) for pull in listed[:MOST_PULLS]
        ]
        old_states = {state.pull.number: state for state in old.pulls}
        old_trials = {number: state.trial for number, state in old_states.items()}
        trials = {}
        with suppress(GitError):  # Without a trial merge, the forge is asked about conflicts.
            current = await self._engine.mirrors.current(repository)
            if isinstance(current, RemoteCopy):
                await track_forks(current, listed)
                trials = await try_merging(
                    current, pulls, old_trials, scanner_of(self._engine).slots
                )

        reader = _StateReader(forge)

        async def update(pull: PullRequest) -> PullState:
            last = old_states.get(pull.number)
            trial = trials.get(pull.number)
            if last is None or everything:
                state = await reader.read(pull, await forge.review_verdicts(pull), trial)
            else:
                state = await reader.read_if_due(pull, last, trial, started)
            return state.with_times_from(last, started)

        return PullBoard(
            pulls=tuple(await for_each(pulls, update, _PULLS_AT_ONCE)),
            left_out=tuple(pull.number for pull in listed[MOST_PULLS:]),
            read_at=started,
            tried_at=started,
        )


boards_in = per_engine(Boards)


class _StateReader:
    """Reads pull requests of one repository, and the protection of each base at most once."""

    def __init__(self, forge: Forge) -> None:
        self._forge = forge
        self._protections: dict[str, Protection | None] = {}
        self._lock = asyncio.Lock()

    async def read_if_due(
        self, pull: PullRequest, last: PullState, trial: TrialMerge | None, moment: datetime
    ) -> PullState:
        """Return the `last` state with the new trial, or read the state again if that is due.

        `pull` is the entry in the forge's list at `moment`. `trial` is None if git made none.
        """
        # Once its base has moved, protection may hold back an approved pull request. The forge's
        # list does not show such a move, but a changed trial merge does.
        has_moved = last.is_approved and trial is not None and trial != last.trial
        if not (has_moved or last.is_due(pull, moment)):
            return replace(last, trial=trial or last.trial)
        # A review, unlike a check, changes a pull request's entry in the list. So the reviews are
        # read again only if that entry has changed lately.
        review_verdicts: Sequence[ReviewVerdict] = last.review_verdicts
        if last.has_changed_recently(pull):
            review_verdicts = await self._forge.review_verdicts(pull)
        return await self.read(pull, review_verdicts, trial)

    async def read(
        self, pull: PullRequest, review_verdicts: Sequence[ReviewVerdict], trial: TrialMerge | None
    ) -> PullState:
        """Read a pull request's checks, and its base's protection once someone has approved.

        Without a `trial` merge, its size and conflicts come from the forge.
        """
        latest_by_reviewer = {verdict.reviewer: verdict for verdict in review_verdicts}
        latest = tuple(latest_by_reviewer.values())
        all_checks = await self._forge.all_checks(pull.head_sha)
        checks = summarise_checks(all_checks)
        protection = None
        if any(verdict.stance == "approves" for verdict in latest):
            protection = await self._protection_of(pull.base)
        obstacle = None
        if trial is None or protection:
            details = await self._forge.pull(pull.number)
            trial = trial or TrialMerge(None, details.size, details.conflicts)
            if protection:
                obstacle = obstacle_to(protection, details.merge_state, latest, all_checks)
        return PullState(
            pull=pull,
            review_verdicts=latest,
            checks=checks.state if checks else None,
            failing=checks.failing if checks else (),
            trial=trial,
            obstacle=obstacle,
            read_at=now(),
            changed_at=pull.updated_at,
            since=max(
                [pull.created_at, *(verdict.at for verdict in review_verdicts if verdict.at)]
            ),
        )

    async def _protection_of(self, branch: str) -> Protection | None:
        async with self._lock:
            if branch not in self._protections:
                self._protections[branch] = await self._forge.protection(branch)
            return self._protections[branch]
