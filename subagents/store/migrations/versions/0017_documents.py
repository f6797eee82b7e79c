"""Stored boards, traces and checkpoints get the shape that new ones have."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_BOARDS = sa.table("boards", sa.column("repository", sa.Text), sa.column("content", sa.Text))
_TRACES = sa.table("traces", sa.column("id", sa.Text), sa.column("events", sa.JSON))
_CHECKPOINTS = sa.table(
    "checkpoints",
    sa.column("id", sa.Text),
    sa.column("files", sa.JSON),
    sa.column("checkouts", sa.JSON),
)


def upgrade() -> None:
    connection = op.get_bind()
    for checkpoint_id, files, checkouts in connection.execute(sa.select(_CHECKPOINTS)).all():
        files = {path: _upgraded_file(entry) for path, entry in files.items()}
        checkouts = {path: {"refs": {}} | entry for path, entry in checkouts.items()}
        change = _CHECKPOINTS.update().where(_CHECKPOINTS.c.id == checkpoint_id)
        connection.execute(change.values(files=files, checkouts=checkouts))

    for repository, content in connection.execute(sa.select(_BOARDS)).all():
        board = json.dumps(_upgraded_board(json.loads(content)))
        change = _BOARDS.update().where(_BOARDS.c.repository == repository)
        connection.execute(change.values(content=board))

    for trace_id in connection.scalars(sa.select(_TRACES.c.id)).all():
        is_this = _TRACES.c.id == trace_id
        events = connection.execute(sa.select(_TRACES.c.events).where(is_this)).scalar_one()
        upgraded = [_upgraded_event(event) for event in events]
        if upgraded != events:
            connection.execute(_TRACES.update().where(is_this).values(events=upgraded))


def _upgraded_file(entry: list[Any]) -> list[Any]:
    """Give a reason to a file that cannot be put back, if it has none."""
    before, _, *reason = entry
    if before is None and not reason:
        return [*entry, "no copy of it could be kept"]
    return entry


def _upgraded_board(board: dict[str, Any]) -> dict[str, Any]:
    has_read_protection = board.pop("follows_protection", False)
    for state in board["pulls"]:
        state["review_verdicts"] = state.pop("opinions", state.get("review_verdicts"))
        state["trial"].setdefault("format", 1)
        if not has_read_protection:
            # A pull request that changed at its last reading is read again by the next round.
            state["read_at"] = state["changed_at"]
    return board


def _upgraded_event(event: dict[str, Any]) -> dict[str, Any]:
    missing: dict[str, Any] = {"parent": None}
    if event["event"] == "ModelCalled":
        missing["context_share"] = None
    return event | {key: value for key, value in missing.items() if key not in event}
