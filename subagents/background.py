"""Everything that a bot does in the background: its kinds of job, and its rounds."""

from contextlib import suppress
from functools import partial

from sqlalchemy.orm import Session

from subagents.admin.retention import SWEEP_SECONDS
from subagents.automation.round import start_forge_tasks
from subagents.automation.see_through.job import SEE_THROUGH
from subagents.automation.tasks import FORGE_TASK
from subagents.base.errors import GitError
from subagents.conversations.turn_job import TURN
from subagents.conversations.upkeep.opening_job import OPEN_PULL_REQUEST
from subagents.conversations.upkeep.round import make_checkouts_round
from subagents.engine import Engine
from subagents.forges.hosts import has_forge
from subagents.jobs.front_end import FrontEnd
from subagents.jobs.presence import remove_dead_processes
from subagents.jobs.records import delete_done_jobs
from subagents.jobs.rounds import Round, Rounds
from subagents.jobs.runner import job_runner
from subagents.mirrors.mirror import Mirror
from subagents.pipelines.runs.job import PIPELINE
from subagents.schedules.firings import fire_due_schedules
from subagents.schedules.records import expire_paused
from subagents.schedules.running import SCHEDULE
from subagents.team.alerts.rounds import make_breaks_round, make_conflicts_round, make_forge_round
from subagents.team.alerts.watcher import ALERT
from subagents.testing.run_job import TEST
from subagents.testing.search_job import SEARCH

JOB_KINDS = (
    TURN,
    PIPELINE,
    SEARCH,
    TEST,
    SCHEDULE,
    OPEN_PULL_REQUEST,
    ALERT,
    FORGE_TASK,
    SEE_THROUGH,
)

# Conflicts are looked for this often, since nothing tells of a checkout's changes. A mirror is also
# looked at whenever a fetch changes it.
CONFLICTS_SECONDS = 120
_FETCHING_SECONDS = 15
_SCHEDULES_SECONDS = 60
_FIRST_CLEANUP_SECONDS = 600


class Background:
    """The background work of one engine, reporting to one front end."""

    def __init__(self, engine: Engine, front_end: FrontEnd) -> None:
        self._engine = engine
        self._front_end = front_end
        self.jobs = job_runner(engine)
        self.jobs.connect(front_end, JOB_KINDS)
        self.rounds = Rounds(self._declare_rounds(), front_end)
        fetcher = engine.mirrors.fetcher
        fetcher.is_scheduled = True
        fetcher.listeners.append(_prepare_status)
        fetcher.listeners.append(partial(make_conflicts_round, engine))

    def start(self) -> None:
        """Start the rounds, once the front end knows its servers."""
        self.rounds.start()

    async def aclose(self) -> None:
        """End the rounds and the jobs, while the front end can still post their last words."""
        await self.rounds.aclose()
        await self.jobs.aclose()

    def _declare_rounds(self) -> list[Round]:
        engine = self._engine
        settings = engine.settings
        polling = settings.mirror_fetch_seconds
        rounds = [
            Round("recovery", self.jobs.recover, settings.worker_timeout, first_after=0),
            Round(
                "schedules",
                partial(fire_due_schedules, engine),
                _SCHEDULES_SECONDS,
                first_after=0,
                follows_clock=True,
            ),
            Round("fetching", engine.mirrors.make_round, min(_FETCHING_SECONDS, polling)),
            Round(
                "conflicts", partial(make_conflicts_round, engine), CONFLICTS_SECONDS, first_after=0
            ),
            Round("breaks", partial(make_breaks_round, engine), polling),
            Round("checkouts", partial(make_checkouts_round, engine), polling, first_after=0),
            Round("cleanup", self._clean_up, SWEEP_SECONDS, first_after=_FIRST_CLEANUP_SECONDS),
        ]
        if has_forge(settings):
            rounds.append(Round("forges", self._poll_forges, polling))
        return rounds

    async def _poll_forges(self) -> None:
        await make_forge_round(self._engine)
        await start_forge_tasks(self._engine)

    async def _clean_up(self) -> None:
        """Delete old history, long-paused schedules, done jobs and the rows of dead processes."""
        engine = self._engine
        if not engine.database.exists:
            return
        await engine.retention.sweep()
        await expire_paused(engine.database, engine.settings.retention_days, self._front_end.now())

        def delete_leftovers(session: Session) -> None:
            delete_done_jobs(session)
            remove_dead_processes(session, engine.settings)

        await engine.database.write(delete_leftovers)


async def _prepare_status(mirror: Mirror) -> None:
    """Work out a changed mirror's branches now, so that nobody has to wait for that."""
    with suppress(GitError):  # The error is shown to whoever next asks for the status.
        await mirror.status()
