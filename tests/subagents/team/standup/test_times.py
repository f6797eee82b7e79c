from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.base.errors import UsageError
from subagents.settings import load_settings
from subagents.team.standup.times import parse_since, parse_time_zone

BERLIN = ZoneInfo("Europe/Berlin")
# The day after the clocks went forward.
MONDAY = datetime(2026, 3, 30, 9, 30, tzinfo=BERLIN)


@pytest.mark.parametrize(
    ("typed", "start"),
    [
        (None, "03-27 09:30"),
        (" ", "03-27 09:30"),
        ("today", "03-30 00:00"),
        ("“Yesterday”", "03-29 00:00"),
        ("since last Thurs", "03-26 00:00"),
        ("monday", "03-23 00:00"),
        ("12h", "03-29 21:30"),
        ("2 days ago", "03-28 08:30"),
        ("last week", "03-23 08:30"),
        ("2026-03-01", "03-01 00:00"),
        ("the past three days", "03-27 08:30"),
        ("1.25 days", "03-29 03:30"),
        ("90 minutes ago", "03-30 08:00"),
        ("2 working days", "03-26 09:30"),
        ("this week", "03-30 00:00"),
        ("this month", "03-01 00:00"),
        ("this morning", "03-30 00:00"),
        ("we", "03-25 00:00"),
        ("9am", "03-30 09:00"),
        ("4 p.m.", "03-29 16:00"),
        ("yesterday at noon", "03-29 12:00"),
        ("last Friday 17:00", "03-27 17:00"),
        ("March 2nd", "03-02 00:00"),
        ("24 dec 9am", "12-24 09:00"),
        ("2026-03-01t12:00z", "03-01 13:00"),
    ],
)
def test_a_start_is_read_in_the_teams_zone(typed, start):
    assert f"{parse_since(typed, MONDAY).astimezone(BERLIN):%m-%d %H:%M}" == start


@pytest.mark.parametrize("typed", ["01/02/2026", "3", "3m", "2027-01-01", "9999w", "0001-01-01"])
def test_an_unclear_or_distant_start_is_refused(typed):
    with pytest.raises(UsageError, match=r"YYYY-MM-DD|past 366 days"):
        parse_since(typed, MONDAY)


def test_a_time_that_could_be_morning_or_evening_is_asked_about():
    with pytest.raises(UsageError, match="05:00 or 17:00"):
        parse_since("yesterday at 5", MONDAY)


@given(st.text("0123456789:.- ,apmdhwontue²٣", max_size=12))
def test_any_text_is_read_or_refused(typed):
    try:
        assert parse_since(typed, MONDAY) <= MONDAY
    except UsageError as error:
        assert "Try" in str(error) or "Give" in str(error)


def test_zones_are_found_in_any_case_and_a_wrong_setting_is_named(set_env):
    assert parse_time_zone(" america/new york ").key == "America/New_York"
    set_env(GOFER_TIMEZONE="../Mars")

    with pytest.raises(UsageError, match=r"GOFER_TIMEZONE.*must be a time zone"):
        load_settings()
