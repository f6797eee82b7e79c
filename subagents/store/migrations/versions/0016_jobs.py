"""Jobs, which take over the unfinished work that five other tables kept track of."""

import json
import os
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0016"
down_revision = "0015"

Row = sa.RowMapping


def upgrade() -> None:
    jobs = op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("process", sa.Text),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("retry_at", sa.DateTime),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("report", sa.JSON, nullable=False),
        sa.Column("posts", sa.JSON, nullable=False),
        *owned(),
    )
    unfinished = [
        *_turn_jobs(),
        *_pipeline_jobs(),
        *_search_jobs(),
        *_schedule_jobs(),
        *_pull_request_jobs(),
    ]
    for job in unfinished:
        op.get_bind().execute(jobs.insert().values(job))

    # An alert that was claimed and never posted is announced by the next round.
    op.execute("DELETE FROM radar_alerts WHERE message_id IS NULL")
    op.drop_table("pending_searches")
    op.drop_column("radar_alerts", "claimed_at")
    op.drop_column("turns", "place")
    op.drop_column("schedules", "host")
    op.drop_column("pipeline_runs", "address")
    op.add_column(
        "pipeline_runs", sa.Column("branches", sa.JSON, nullable=False, server_default="{}")
    )


def _rows(name: str, condition: str = "1 = 1") -> list[Row]:
    connection = op.get_bind()
    table = sa.Table(name, sa.MetaData(), autoload_with=connection)
    return list(connection.execute(table.select().where(sa.text(condition))).mappings())


def _job(
    kind: str, owner: Row, channel_id: object, request: dict[str, Any], **report: Any
) -> dict[str, Any]:
    place = {
        "guild_id": owner["guild_id"],
        "channel_id": str(channel_id),
        "user_id": owner["user_id"],
        "is_private": report.pop("is_private", False),
    }
    return {
        "id": os.urandom(8).hex(),
        "kind": kind,
        "state": "working",
        "crashes": 0,
        "request": request,
        "report": {"place": place, **report},
        "posts": [],
        "guild_id": owner["guild_id"],
        "user_id": owner["user_id"],
        "created_at": datetime.now(UTC).replace(tzinfo=None),
    }


def _message(channel_id: object, id: object) -> dict[str, str]:
    return {"channel_id": str(channel_id), "id": str(id)}


def _job_at(
    kind: str, owner: Row, address: dict[str, Any], request: dict[str, Any]
) -> dict[str, Any]:
    """Return a job that goes on in the status message at `address`, whose id may be 0."""
    channel_id = address["channel_id"]
    is_private = address.get("private", False)
    has_status = address["id"] and not is_private
    status = _message(channel_id, address["id"]) if has_status else None
    return _job(kind, owner, channel_id, request, status=status, is_private=is_private)


def _turn_jobs() -> list[dict[str, Any]]:
    """Return a job for each turn that a channel still shows as running."""
    jobs = []
    for turn in _rows("turns", "status IN ('running', 'interrupted') AND place IS NOT NULL"):
        shown = turn["place"] or {}
        requests = [_message(*request) for request in shown.get("requests", ())]
        status = _message(shown["channel"], shown["message"]) if "message" in shown else None
        if not (status or requests):
            continue
        job = _job(
            "turn",
            turn,
            (status or requests[0])["channel_id"],
            {"conversation": turn["conversation"]},
            status=status,
            open_requests=requests,
            is_private=status is None,
        )
        jobs.append(job)
    return jobs


def _pipeline_jobs() -> list[dict[str, Any]]:
    jobs = []
    for run in _rows("pipeline_runs", "address IS NOT NULL"):
        address = json.loads(run["address"])
        job = _job_at("pipeline", run, address, {"run": run["id"]})
        # A schedule's run asks nobody.
        job["request"]["asks"] = address.get("asks", True)
        jobs.append(job)
    return jobs


def _search_jobs() -> list[dict[str, Any]]:
    jobs = []
    for search in _rows("pending_searches"):
        kind = "bisect" if "bad" in search["request"] else "breaks"
        jobs.append(_job_at("search", search, search["address"], {kind: search["request"]}))
    return jobs


def _schedule_jobs() -> list[dict[str, Any]]:
    """Return a job for each time that had fired and had no result. A pipeline's has one above."""
    jobs = []
    for schedule in _rows("schedules", "host IS NOT NULL AND paused_at IS NULL"):
        kind = schedule["job"]["kind"]
        if kind == "pipeline":
            continue
        time = schedule["fired_to"].replace(tzinfo=UTC)
        request = {
            "schedule": schedule["id"],
            "time": time.isoformat(),
            "action": "run",
            "parent_channel_id": schedule["parent_channel_id"],
        }
        if kind == "prompt":
            # A prompt that has a conversation has begun, and is not repeated.
            request["conversation"] = f"schedule-{os.urandom(8).hex()}"
        job = _job("schedule", schedule, schedule["channel_id"], request)
        jobs.append(job | {"id": f"schedule:{schedule['id']}:{time.timestamp():.0f}:run"})
    return jobs


def _pull_request_jobs() -> list[dict[str, Any]]:
    jobs = []
    for checkout in _rows("checkouts", "channel_id IS NOT NULL"):
        if checkout["topic"].get("approved"):
            request = {"checkout": checkout["id"]}
            jobs.append(_job("pull-request", checkout, checkout["channel_id"], request))
    return jobs
