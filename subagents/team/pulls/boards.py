"""A repository's open pull requests: read from its forge as sparingly as can be, and stored."""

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
from subagents.forges.facts import ForgeError, Protection, PullRequest, ReviewVerdict, summed_up
from subagents.forges.forge import Forge
from subagents.forges.hosts import recognised, site_of
from subagents.git.repository import Repository
from subagents.mirrors.mirror import Mirror, RemoteCopy
from subagents.radar.forks import track_forks
from subagents.radar.scanner import scanner_of
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.boards import BoardRow, boards_of
from subagents.team.pulls.protection import obstacle_to
from subagents.team.pulls.state import PullState, Trial
from subagents.team.pulls.trials import try_merging

MOST_PULLS = 300
# Few, so that a person's request does not queue behind a whole round.
_REPOSITORIES_AT_ONCE = 2
_PULLS_AT_ONCE = 2


@dataclass(frozen=True, kw_only=True)
class PullBoard:
    pulls: tuple[PullState, ...] = ()
    # The numbers of the open ones past `MOST_PULLS`.
    left_out: tuple[int, ...] = ()
    # After an `error`, the pull requests are those of `read_at`.
    read_at: datetime | None = None
    tried_at: datetime | None = None
    error: str | None = None
    # False for one that was stored before Gofer read protection, whose stages may be wrong.
    follows_protection: bool = False


_STORED = TypeAdapter(PullBoard)


async def on_forges(
    repositories: Sequence[Repository], settings: Settings, *, only_set_up: bool = True
) -> list[Repository]:
    """Those that are on a forge. Of a mirror and checkouts of one repository, the first mirror."""
    mirrors_first = sorted(repositories, key=lambda one: not isinstance(one, Mirror))
    remotes = await for_each(mirrors_first, lambda one: one.remote(), settings.git_concurrency)
    found: dict[str, Repository] = {}
    for repository, remote in zip(mirrors_first, remotes, strict=True):
        site = site_of(remote, settings)
        known = recognised(remote, settings)
        if site and known and (site.is_set_up or not only_set_up):
            found.setdefault(known.web.lower(), repository)
    return list(found.values())


class Boards:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def stored(self, repositories: Sequence[Repository]) -> dict[str, PullBoard]:
        """By each repository's key. One that was never read has an empty board."""
        boards = dict.fromkeys((one.key for one in repositories), PullBoard())
        rows = await self._engine.database.read(lambda session: boards_of(session, list(boards)))
        for key, content in rows.items():
            with suppress(ValidationError):  # It is only a copy, and will be read again.
                boards[key] = _STORED.validate_json(content)
        return boards

    async def refresh(
        self, repositories: Sequence[Repository], *, everything: bool = False
    ) -> dict[str, PullBoard]:
        """Read what has changed or is due, or `everything`. A failure goes on its board."""
        boards = await for_each(
            repositories, lambda one: self._refresh(one, everything), _REPOSITORIES_AT_ONCE
        )
        return {one.key: board for one, board in zip(repositories, boards, strict=True)}

    async def _refresh(self, repository: Repository, everything: bool) -> PullBoard:
        async with self._turns[repository.key]:
            old = (await self.stored([repository]))[repository.key]
            try:
                board = await self._read(repository, old, everything or not old.follows_protection)
            except ForgeError as error:
                board = replace(old, tried_at=now(), error=self._engine.redact(str(error)))
            row = BoardRow(
                repository=repository.key,
                content=_STORED.dump_json(board).decode(),
                guild_id=repository.guild_id if isinstance(repository, Mirror) else None,
                created_at=now(),
            )
            await self._engine.database.write(lambda session: session.merge(row))
            return board

    async def _read(self, repository: Repository, old: PullBoard, everything: bool) -> PullBoard:
        forge = await self._engine.forges.of(repository)
        started = now()
        listed = sorted(await forge.pulls(), key=lambda pull: pull.updated_at, reverse=True)
        pulls = [replace(one, title=self._engine.redact(one.title)) for one in listed[:MOST_PULLS]]
        before = {one.pull.number: one for one in old.pulls}
        trials = {}
        known = {number: one.trial for number, one in before.items()}
        with suppress(GitError):  # The forge is then asked.
            current = await self._engine.mirrors.current(repository)
            if isinstance(current, RemoteCopy):
                await track_forks(current, listed)
                trials = await try_merging(current, pulls, known, scanner_of(self._engine).slots)

        reader = _StateReader(forge)

        async def follow(pull: PullRequest) -> PullState:
            last = before.get(pull.number)
            trial = trials.get(pull.number)
            # Protection may hold back one whose base has moved, which the list does not show.
            has_moved = last and last.is_approved and trial and trial != last.trial
            if last and not (everything or has_moved or last.is_due(pull, started)):
                return replace(last, trial=trial or last.trial).following(last, started)
            # Unlike a check, a review changes the list.
            is_quiet = last and not everything and not last.is_lively(pull)
            review_verdicts = (
                last.review_verdicts if last and is_quiet else await forge.review_verdicts(pull)
            )
            return (await reader.read(pull, review_verdicts, trial)).following(last, started)

        return PullBoard(
            pulls=tuple(await for_each(pulls, follow, _PULLS_AT_ONCE)),
            left_out=tuple(pull.number for pull in listed[MOST_PULLS:]),
            read_at=started,
            tried_at=started,
            follows_protection=True,
        )


boards_in = per_engine(Boards)


class _StateReader:
    """Reads pull requests of one repository, and the protection of each base at most once."""

    def __init__(self, forge: Forge) -> None:
        self._forge = forge
        self._protections: dict[str, Protection | None] = {}
        self._turn = asyncio.Lock()

    async def read(
        self, pull: PullRequest, review_verdicts: Sequence[ReviewVerdict], trial: Trial | None
    ) -> PullState:
        latest = tuple({one.reviewer: one for one in review_verdicts}.values())
        all_checks = await self._forge.all_checks(pull.head_sha)
        checks = summed_up(all_checks)
        protection = None
        if any(one.stance == "approves" for one in latest):
            protection = await self._protection_of(pull.base)
        obstacle = None
        if trial is None or protection:
            whole = await self._forge.pull(pull.number)
            trial = trial or Trial(None, whole.size, whole.conflicts)
            if protection:
                obstacle = obstacle_to(protection, whole.merge_state, latest, all_checks)
        return PullState(
            pull=pull,
            review_verdicts=latest,
            checks=checks.state if checks else None,
            failing=checks.failing if checks else (),
            trial=trial,
            obstacle=obstacle,
            read_at=now(),
            changed_at=pull.updated_at,
            since=max([pull.created_at, *(one.at for one in review_verdicts if one.at)]),
        )

    async def _protection_of(self, branch: str) -> Protection | None:
        async with self._turn:
            if branch not in self._protections:
                self._protections[branch] = await self._forge.protection(branch)
            return self._protections[branch]
