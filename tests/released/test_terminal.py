"""Today's command line, on the home that a release left."""

import shutil

import pytest

from tests.released import story
from tests.released.home import ADMIN, GENERAL
from tests.support.pipelines import Jobs
from tests.support.repos import Repo

pytestmark = pytest.mark.sqlite

# What migrations have done on purpose since: a table's or a column's new name, or None if it went.
CHANGED = {
    "gofer_version": None,
    "executors": "processes",
    "turns.alive_at": None,
}


def test_every_row_is_still_there_after_opening(home, gofer):
    recorded = home.rows()

    assert gofer("usage").code == 0

    today = home.rows()
    for table, rows in recorded.items():
        if CHANGED.get(table, table) is None:
            continue
        kept = today[table if table in today else CHANGED.get(table, table)]
        assert kept, table
        for row in rows:
            if row.get("id", "") == f"standup:{GENERAL}":  # It is a schedule now.
                [moved] = today["schedules"]
                assert (moved["user_id"], moved["fired_to"]) == (row["user_id"], row["served_at"])
                continue
            wanted = {
                column if column in kept[0] else CHANGED.get(f"{table}.{column}", column): value
                for column, value in row.items()
            }
            wanted.pop(None, None)
            assert any(wanted.items() <= one.items() for one in kept), f"{table} lost {row}"


def test_traces_are_listed_and_open(home, gofer):
    recorded = [row["id"] for row in home.rows()["traces"]]

    listed = gofer("trace", "--json").json["traces"]
    last = gofer("trace", "last").out

    assert sorted(trace["id"] for trace in listed) == sorted(recorded)
    for told in (story.SUMMARY, story.SECOND_QUESTION, story.LIMIT, story.SECOND_ANSWER):
        assert told in last


def test_usage_counts_the_recorded_calls(home, gofer):
    calls = home.rows()["calls"]

    total = gofer("usage", "--json").json["total"]

    assert total["model_calls"] == len(calls)
    assert total["cost_usd"] == pytest.approx(sum(call["cost_usd"] for call in calls))


def test_the_audit_log_says_who_set_the_rules(home, gofer):
    budget, profile = gofer("audit", "--json").json["entries"]

    assert budget["detail"] == "user monthly budget: default → $1.00"
    assert profile["detail"] == "profile: default → locked"
    assert (profile["by_user_id"], profile["target"]) == (str(ADMIN), f"channel:{GENERAL}")


def test_the_mirror_is_read_without_cloning_it_again(home, gofer):
    head = Repo(home.root / "remotes/web").git("rev-parse", "main")
    shutil.rmtree(home.root / "remotes")

    [listed] = gofer("repo", "list", "--json").json["repos"]
    api, web = gofer("gitstatus", "--json").json["repos"]

    assert (listed["name"], listed["url"]) == ("web", str(home.root / "remotes/web"))
    assert (api["name"], api["untracked"]) == ("api", 1)
    assert (web["name"], web["branch"], web["head"], web["error"]) == ("web", "main", head, None)


def test_the_mirror_still_follows_its_remote(home, gofer):
    pushed = Repo(home.root / "remotes/web").commit("Add a footer", {"footer.html": "Bye\n"})

    assert gofer("repo", "fetch").code == 0

    assert gofer("gitstatus", "web", "--json").json["repos"][0]["head"] == pushed


def test_the_killed_run_is_finished_without_redoing_its_completed_task(home, gofer, model):
    jobs = Jobs(model)
    before = gofer("pipeline", "status", "--json").json
    assert before["status"] == "interrupted"

    resumed = gofer("pipeline", "resume", "--json")

    assert (resumed.code, resumed.json["id"]) == (0, before["id"])
    assert [task["result"] for task in resumed.json["tasks"]] == ["Found first.", "Found second."]
    assert jobs.asked == {"second": 1}
    assert "Found first." in jobs.requests["second"].text
