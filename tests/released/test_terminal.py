"""Today's command line, on the home that a release left."""

import shutil

import pytest

from tests.released import story
from tests.released.server import ADMIN, GENERAL
from tests.support.pipelines import Jobs
from tests.support.repos import Repo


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
