from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.base.errors import UsageError
from subagents.schedules.parsing import read_timetables
from subagents.schedules.timetable import Timetable

BERLIN = ZoneInfo("Europe/Berlin")
THURSDAY = datetime(2026, 1, 1, 12, tzinfo=BERLIN)


def read(text, zone=BERLIN):
    [timetable] = read_timetables(text, zone, THURSDAY)
    return timetable


def local(times, form="%m-%d %H:%M", zone=BERLIN):
    return ", ".join(f"{time.astimezone(zone):{form}}" for time in times)


@pytest.mark.parametrize(
    ("typed", "times"),
    [
        ("every Monday 9am", "01-05 09:00, 01-12 09:00, 01-19 09:00"),
        (" “Weekdays 09:30” ", "01-02 09:30, 01-05 09:30, 01-06 09:30"),
        ("9:30", "01-02 09:30, 01-05 09:30, 01-06 09:30"),
        ("daily 17:00", "01-01 17:00, 01-02 17:00, 01-03 17:00"),
        ("every day at noon", "01-02 12:00, 01-03 12:00, 01-04 12:00"),
        ("Mondays and Thursdays at 12 AM", "01-05 00:00, 01-08 00:00, 01-12 00:00"),
        ("5.15pm sun - tue", "01-04 17:15, 01-05 17:15, 01-06 17:15"),
        ("weekends at 9am and 5pm", "01-03 09:00, 01-03 17:00, 01-04 09:00"),
        ("every friday", "01-02 09:00, 01-09 09:00, 01-16 09:00"),
        ("every 2 hours", "01-01 14:00, 01-01 16:00, 01-01 18:00"),
        ("hourly", "01-01 13:00, 01-01 14:00, 01-01 15:00"),
        ("every 30min on Saturday", "01-03 00:00, 01-03 00:30, 01-03 01:00"),
        ("first of the month", "02-01 09:00, 03-01 09:00, 04-01 09:00"),
        ("monthly on the 15th at 8:05", "01-15 08:05, 02-15 08:05, 03-15 08:05"),
        ("last day of every month 6pm", "01-31 18:00, 02-28 18:00, 03-31 18:00"),
        ("second Tuesday of the month", "01-13 09:00, 02-10 09:00, 03-10 09:00"),
        ("last friday of the month", "01-30 09:00, 02-27 09:00, 03-27 09:00"),
        ("daily 9am Asia/Tokyo", "01-02 01:00, 01-03 01:00, 01-04 01:00"),
        ("`30 9 * * MON-FRI`", "01-02 09:30, 01-05 09:30, 01-06 09:30"),
        ("0 9 * * mon-fri/2", "01-02 09:00, 01-05 09:00, 01-07 09:00"),
        ("0 9-9 * * 1-1", "01-05 09:00, 01-12 09:00, 01-19 09:00"),
        ("5-5 09-9/2,12 1-1 jan-1 *", "01-01 12:05, 01-01 09:05, 01-01 12:05"),
        ("9am mon/fri in Asia/Tokyo", "01-02 01:00, 01-05 01:00, 01-09 01:00"),
        ("@weekly", "01-04 00:00, 01-11 00:00, 01-18 00:00"),
    ],
)
def test_words_and_cron_give_the_times_that_they_say(typed, times):
    timetable = read(typed)

    assert local(timetable.upcoming(THURSDAY)) == times
    assert read(timetable.words).cron == timetable.cron


@pytest.mark.parametrize(
    ("told", "typed"),
    [
        ("Try 09:30", ["", "soon", "24:00", "9:60", "13pm", "9 10", "9:30 PST", "930", "9 " * 999]),
        ("Try 09:30", ["tomorrow 9am", "32nd of the month", "0th of the month", "every"]),
        ("not valid cron", ["61 * * * *", "0 9 * * 8", "0 0 9 * * 1", "0 9 r * *", "*/0 * * * *"]),
        ("never comes", ["0 9 30 2 *", "0 9 31 4,6 *"]),
        ("too often", ["every minute", "every 5 min", "every 10 seconds", "every 0 hours"]),
        ("too often", ["* * * * *", "0,5 9 1 1 *", "5,55 0,23 * * *", "*/25 * * * *"]),
        ("divide the day", ["every 45 minutes", "every 5 hours"]),
        ("cannot count", ["every 2 days", "every other monday", "every 3 months"]),
        ("cannot count", ["every 2 mondays", "every second monday"]),
        ("does not run just once", ["tomorrow 9am", "next Monday", "in 2 hours"]),
        ("time zone in full", ["9:30 PST", "daily 9am UTC+2", "9am Berlin time"]),
        ("disagree", ["0 9 */2 * 1"]),
        ("same times", ["mon 9am, fri 5pm"]),
        ("share their minutes", ["9:00 and 17:30"]),
        ("not a time zone", ["9am Europe/Atlantis"]),
    ],
)
def test_a_refusal_says_what_is_wrong(told, typed):
    for text in typed:
        with pytest.raises(UsageError, match=told):
            read(text)


_LINES = Path(__file__).with_name("phrases.txt").read_text().splitlines()
PHRASES = [line.split(" | ") for line in _LINES if not line.startswith("#")]


@pytest.mark.parametrize(("typed", "meant"), PHRASES)
def test_a_phrase_is_read_as_meant_or_asked_about_or_refused(typed, meant):
    if meant == "refuse":
        with pytest.raises(UsageError):
            read_timetables(typed, BERLIN, THURSDAY)
        return
    offered = read_timetables(typed, BERLIN, THURSDAY)
    assert (len(offered) > 1) == (meant == "ask")
    if meant != "ask":
        both = (offered[0], Timetable(meant, BERLIN.key, ""))
        found, wanted = (list(islice(one.after(THURSDAY), 120)) for one in both)
        assert found == wanted
    assert [read(one.words) for one in offered] == offered


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("weekly at 9am", [f"{day} at 09:00" for day in ("Mon", "Tue", "Wed", "Thu", "Fri")]),
        ("Fridays at 4:30", ["Fri at 16:30", "Fri at 04:30"]),
        ("Friday at midnight", ["Sat at 00:00", "Fri at 00:00"]),
    ],
)
def test_a_question_offers_each_reading(typed, offered):
    assert [one.words for one in read_timetables(typed, BERLIN, THURSDAY)] == offered


def test_a_stored_timetable_keeps_the_times_that_its_creator_was_shown():
    stored = Timetable("0 9-9 * * 1-1", BERLIN.key, "cron 0 9-9 * * 1-1")

    assert local(stored.upcoming(THURSDAY)) == "01-01 13:00, 01-01 14:00, 01-01 15:00"


_WORDS = (
    "every 2 15 31st last first of month mon - , * */7 1#5 l 0 9:30 pm hours day ² ٣ 1w ? "
    "at and to weekly twice night midnight except :15 from quarter minutes"
)


@given(st.lists(st.sampled_from(_WORDS.split()), max_size=6).map(" ".join))
def test_any_text_is_refused_or_has_three_times_to_come(typed):
    try:
        times = read_timetables(typed, BERLIN, THURSDAY)[-1].upcoming(THURSDAY)
    except UsageError as error:
        assert str(error).endswith(".")
    else:
        assert THURSDAY < times[0] < times[1] < times[2]


@pytest.mark.parametrize(
    ("typed", "day", "times"),
    [
        ("daily 9:30", "03-28", "28 08:30, 29 07:30, 30 07:30"),
        ("daily 02:30", "03-28", "28 01:30, 29 01:00, 30 00:30"),
        ("daily 02:30", "10-24", "24 00:30, 25 00:30, 26 01:30"),
        ("hourly", "10-25", "25 01:00, 25 02:00, 25 03:00"),
    ],
)
def test_a_time_keeps_its_local_hour_and_comes_once_when_the_clocks_change(typed, day, times):
    start = datetime.fromisoformat(f"2026-{day}T00:00Z")

    assert local(read(typed).upcoming(start), "%d %H:%M", UTC) == times


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"])
@pytest.mark.parametrize("clock", ["0:00", "01:45", "02:15", "23:30"])
def test_a_daily_time_comes_365_times_a_year_in_either_direction(zone, clock):
    timetable, start = read(f"daily {clock}", ZoneInfo(zone)), THURSDAY
    times = [start]
    for _ in range(365):
        times.append(next(timetable.after(times[-1])))

    assert times[-1] - times[1] == timedelta(days=364)
    assert [timetable.before(time) for time in times[2:]] == times[1:-1]
