"""Finding the runs that a dead process left, and those whose report is still owed. No DBOS."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from subagents.engine import Engine
from subagents.monitoring.presence import census
from subagents.pipelines.runs.records import run_row
from subagents.store.database import Database
from subagents.store.pipelines import PipelineRunRow


async def orphans(engine: Engine) -> list[str]:
    def find(session: Session) -> list[str]:
        # In this order, a host that starts in between is not missing from the living.
        running = session.scalars(select(PipelineRunRow).filter_by(state="running")).all()
        living, _ = census(session, engine.settings)
        return [row.id for row in running if row.host not in living]

    return await engine.database.read(find)


async def undelivered(database: Database) -> dict[str, str]:
    """The address of each run whose report has not reached it."""
    owed = select(PipelineRunRow).where(PipelineRunRow.address.is_not(None))
    return await database.read(lambda s: {row.id: row.address or "" for row in s.scalars(owed)})


async def starter_of(database: Database, run: str) -> tuple[str | None, str]:
    """The ids of a run's server and user."""
    row = await database.read(lambda session: run_row(session, run))
    return row.guild_id, row.user_id or ""


async def set_address(database: Database, run: str, address: str | None) -> None:
    """Say where the report is to go after a restart, or with None that it has arrived."""
    await database.write(lambda session: setattr(run_row(session, run), "address", address))
