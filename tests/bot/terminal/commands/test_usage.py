import asyncio
import csv
import io
import subprocess
import sys
from datetime import timedelta

import pytest

from bot.phrases.usage import WIDTH
from subagents.engine import Engine
from subagents.runner.prices import price
from subagents.settings import load_settings
from subagents.settings.model_names import parse_model
from subagents.store.base import now
from subagents.store.calls import CallRow

_CALL = {
    "guild_id": "10",
    "user_id": "123456789012345678",
    "trace_id": "abc",
    "task": "code_review",
    "model": "claude-haiku-4-5",
    "input_tokens": 5000,
    "output_tokens": 1000,
    "cost_usd": 0.01,
    "seconds": 1.0,
    "cached": False,
}
_FREE = {"input_tokens": 0, "output_tokens": 0, "cost_usd": 0}


def record(*calls):
    async def write():
        async with Engine(load_settings()) as engine:
            rows = [CallRow(**_CALL | call) for call in calls]
            await engine.database.write(lambda session: session.add_all(rows))

    asyncio.run(write())


def days_ago(days):
    return {"created_at": now() - timedelta(days=days)}


def test_totals_count_calls_failures_times_and_cache_hits(gofer, set_env):
    set_env(GOFER_MODEL="claude-sonnet-4-5")
    record(
        *({"seconds": float(n), "input_tokens": 50_000} for n in range(1, 21)),
        *[_FREE | {"error": "timed out", "seconds": 60.0, "task": "explore"}] * 5,
        _FREE | {"cached": True, "seconds": 0},
        days_ago(30),
    )

    report = gofer("usage", "--json").json

    assert report["total"] == {
        "name": "total",
        "model_calls": 25,
        "failed_calls": 5,
        "success_rate": 0.8,
        "cache_hits": 1,
        "input_tokens": 1_000_000,
        "output_tokens": 20_000,
        "cost_usd": 0.2,
        "unpriced_calls": 0,
        "chat_model_cost_usd": pytest.approx(
            20 * price(parse_model("claude-sonnet-4-5"), 50_000, 1000)
        ),
        "median_seconds": 10.5,
        "p95_seconds": 19.0,
    }
    tasks = [(task["name"], task["success_rate"]) for task in report["by_task"]]
    assert tasks == [("code_review", 1), ("explore", 0)]


def test_the_chart_is_narrow_to_scale_and_shows_quiet_days(gofer):
    record({"cost_usd": 1.0} | days_ago(2), {"cost_usd": 0.5, "task": "an-agent-with-a-long-name"})

    head, tasks, days, calls = gofer("usage").out.split("\n\n")

    assert head == "$1.50 in the last 30 days"
    assert calls.startswith("Calls\n2 calls · 100% ok · 0 cache hits")
    assert [line.count("█") for line in days.splitlines()[1:]] == [15, 0, 7]
    assert max(map(len, f"{days}\n{tasks}".splitlines())) == WIDTH


def test_a_long_period_is_folded_without_losing_a_day(gofer):
    record(*({"cost_usd": 1.0} | days_ago(n) for n in range(90)))

    title, *bars = gofer("usage", "--days", 90).out.split("\n\n")[2].splitlines()

    assert title.startswith("By 7 days")
    assert sum(float(bar.split()[2].lstrip("$")) for bar in bars) == 90


def test_an_unknown_price_never_reads_as_free(gofer):
    record({"cost_usd": None, "model": "homemade"})
    assert gofer("usage").out.startswith("Cost unknown in the last 30 days")

    record({})
    shown = gofer("usage").out
    assert shown.startswith("Over $0.01 in") and "1 call with no known price" in shown


def test_the_terminals_budget_is_not_shown_as_a_servers(gofer, set_env):
    record({}), set_env(GOFER_DAILY_BUDGET=1)

    assert "of $1.00" in gofer("usage").out
    assert "of $1.00" not in gofer("usage", "--server", 10).out


def test_csv_cells_stay_text(gofer):
    record(
        {"task": '=HYPERLINK("x")', "error": "a,\nb;=1+1", "model": " @home", "trace_id": "12e4"}
    )

    [row] = csv.DictReader(io.StringIO(gofer("usage", "--csv").out))

    assert (row["task"], row["model"]) == ('\'=HYPERLINK("x")', "' @home")
    assert (row["user_id"], row["trace_id"]) == ("'123456789012345678", "'12e4")
    assert (row["error"], row["cost_usd"]) == ("a,\\nb;'=1+1", "0.010000")


def test_forgetting_counts_first_and_is_logged(gofer):
    record({}, {"guild_id": "11"})

    assert "would erase 1 row" in gofer("forget", "--server", 10).out
    assert gofer("usage", "--server", 10, "--json").json["total"]["model_calls"] == 1
    assert gofer("forget", "--server", 10, "--yes", "--json").json["rows"] == {"calls": 1}

    assert gofer("usage", "--server", 10).out == "No model calls in the last 30 days\n"
    assert gofer("usage", "--json").json["total"]["model_calls"] == 1
    assert " (terminal) forgot: a server's data, 1 row\n" in gofer("audit").out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["usage", "--days", "0"], "days"),
        (["usage", "--server", "ours"], "--server"),
        (["usage", "--csv"], "--csv"),
        (["forget", "--yes"], "--user"),
        (["forget", "--server", "10", "--user", "", "--yes"], "--user"),
        (["forget", "--server", "", "--user", "1", "--yes"], "--server"),
    ],
)
def test_a_wrong_call_names_the_option(gofer, arguments, named):
    ran = gofer(*arguments, "--json")

    assert ran.code == 2
    assert named in ran.json["error"]


def test_gitstatus_loads_no_database_even_with_one_and_a_budget(make_repo, set_env):
    make_repo("api"), record({})
    set_env(GOFER_DAILY_BUDGET=0)
    program = (
        "import sys; from bot.terminal.app import run; "
        "sys.exit(run(['gitstatus']) or 'sqlalchemy' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
