"""No migration loses a row, or a value in one."""

import json

from tests.released.server import GENERAL

# What migrations have done on purpose since: a table's or a column's new name, or None if it went.
# Where rows move to a table of another shape, a test of what they stand for must take over.
CHANGED = {
    "gofer_version": None,
    "executors": "processes",
    "turns.alive_at": None,
    # These became jobs, which test_workshop.py sees through.
    "pending_searches": None,
    "turns.place": None,
    "schedules.host": None,
    "pipeline_runs.address": None,
    "radar_alerts.claimed_at": None,
}
# JSON that a migration has written again, perhaps with more keys, by table.
GROWN = {"traces": "events", "checkpoints": "checkouts", "boards": "content"}


def test_every_row_of_the_everyday_home_is_still_there(home, gofer):
    recorded = home.rows()

    assert gofer("usage").code == 0

    assert lost_rows(recorded, home.rows()) == []


def test_every_row_of_the_workshop_is_still_there(workshop, gofer):
    recorded = workshop.rows()

    assert gofer("usage").code == 0

    assert lost_rows(recorded, workshop.rows()) == []


def test_a_changed_value_counts_as_a_lost_row():
    recorded = {"notes": [{"id": 1, "text": "Kept"}, {"id": 2, "text": "Whole"}]}
    today = {"notes": [{"id": 1, "text": "Kept", "new": 0}, {"id": 2, "text": "Who", "new": 0}]}

    assert lost_rows(recorded, today) == [("notes", {"id": 2, "text": "Whole"})]


def lost_rows(recorded, today):
    return [
        (table, row)
        for table, rows in recorded.items()
        for row in rows
        if not is_kept(table, row, today)
    ]


def holds(new, old):
    """Return whether a JSON value has all that `old` has."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def is_kept(table, row, today):
    if CHANGED.get(table, table) is None:
        return True
    if row.get("id") == f"standup:{GENERAL}" and table == "subscriptions":  # It is a schedule now.
        wanted = {"user_id": row["user_id"], "fired_to": row["served_at"]}
        return any(wanted.items() <= one.items() for one in today["schedules"])

    for candidate in today[table if table in today else CHANGED[table]]:
        wanted = {}
        for column, value in row.items():
            if column not in candidate:
                column = CHANGED.get(f"{table}.{column}", column)
            if (
                column
                and GROWN.get(table) == column
                and holds(json.loads(candidate[column]), json.loads(value))
            ):
                continue
            if column is not None:
                wanted[column] = value
        if wanted.items() <= candidate.items():
            return True
    return False
