import signal
import subprocess
import time

import pytest

from tests.support.model_server import Fail, Say
from tests.support.projects import configure
from tests.support.repos import contents
from tests.support.terminal import GOFER, PATIENCE

RUN_ALL = "for file in tests/*.sh; do sh $file || exit 1; done"


def write(path, content):
    return ("write_file", {"path": f"api/{path}", "content": content})


def bash(command):
    return ("bash", {"command": f"cd api && {command}"})


def commit_fix(repo, name):
    """Commit a change of the file `name`, with a test that needs it."""
    files = {name: f"mended {name}\n", f"tests/{name}.sh": f"grep -q mended {name}\n"}
    return repo.commit(f"Mend the {name}", files)


def verdicts(ran):
    return [attempt["verdict"] for attempt in ran.json["attempts"]]


def leftovers(tmp_path):
    home = tmp_path / "home"
    return [*home.glob("test-runs/*"), *home.glob("checkouts/*"), *home.glob("work/*")]


@pytest.fixture
def api(make_repo, sandbox):
    configure(test=RUN_ALL)
    return make_repo("api", {"tax": "wrong\n", "fee": "wrong\n", "tests/old.sh": "true\n"})


def test_only_proven_commits_are_tried_and_their_own_tests_judge(gofer, model, api, tmp_path):
    commit_fix(api, "tax")
    api.commit("Tidy", {"notes": "tidy\n", "tests/more.sh": "true\n"})
    commit_fix(api, "fee")
    api.commit("Break", {"notes": "broken\n", "tests/more.sh": "false\n"})
    api.commit("Reword", {"notes": "reworded\n"})
    before = contents(api.path)
    weakens_the_tests = bash("echo other > fee && echo true > tests/fee.sh")
    model.will(Say(calls=[weakens_the_tests]), "Fixed!")
    model.will(Say(calls=[write("tax", "mended\n"), write("tests/own.sh", "false\n")]), "Done.")

    ran = gofer("evaluate", "--fixes", "--commits", 3, "--json")

    assert (ran.code, verdicts(ran)) == (0, ["not_fixed", "fixed"])
    reasons = [commit["reason"].partition(".")[0] for commit in ran.json["skipped"]]
    assert reasons == [
        "It changes no test",
        "It does not pass its own tests",
        "Its tests pass without its change",
    ]
    assert ran.err.startswith("This costs at most $6.00")
    assert ran.json["usage"]["model_calls"] == 4
    assert 0 < ran.json["usage"]["cost_usd"] < ran.json["max_cost_usd"]
    assert "Mend the fee" in model.requests[0].text
    assert contents(api.path) == before
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("path", ["Makefile", "package.json", "pyproject.toml", "tox.ini"])
def test_changing_how_the_tests_run_is_no_fix(gofer, model, api, path):
    api.commit("Say how to test", {path: RUN_ALL})
    commit_fix(api, "tax")
    configure(test=f"sh {path}")
    model.will(Say(calls=[write(path, "true\n")]), "Fixed!")

    ran = gofer("evaluate", "--fixes", "--commits", 1, "--json")

    assert ran.json["attempts"][0]["files_modified"] == [path]
    assert verdicts(ran) == ["not_fixed"]


def test_the_agent_cannot_reach_the_answer(gofer, model, api, each_sandbox, forge, set_env):
    api.git("tag", "v1")
    fix = commit_fix(api, "tax")
    api.git("tag", "v2")
    api.git("remote", "add", "origin", str(api.clone(api.path.parent / "other").path))
    set_env(GOFER_ALLOW="open_pull_request", GOFER_ASK="edit_file(api/fee)")
    looks = [
        bash("git tag; git log --all --format=%s; git cat-file --batch-all-objects --batch | wc"),
        bash(f"git show {fix}; cat ../other/tax {api.path}/tax"),
        ("git_show", {"rev": fix}),
        ("git_log", {"rev": "all"}),
        ("grep", {"pattern": "mend[e]d"}),
        ("read_file", {"path": "other/tax"}),
        ("work_on", {"ref": fix}),
        write("fee", "guarded\n"),
    ]
    model.will(Say(calls=looks), "I found nothing.")

    ran = gofer("evaluate", "api", "--fixes", "--json")

    results = model.requests[-1].tool_results
    assert results[0].startswith("v1\nStart\n")
    assert "mended tax" not in "".join(results)
    assert "Mend the tax" not in "".join(results)
    assert {"open_pull_request", "read_issue"}.isdisjoint(model.requests[0].tools)
    assert ran.json["attempts"][0]["reason"] == "The agent changed nothing."


def test_a_providers_failure_is_not_the_models_and_has_no_stand_in(gofer, model, api, set_env):
    commit_fix(api, "tax")
    commit_fix(api, "fee")
    set_env(**model.settings("openai"))
    model.will(Say(calls=[write("fee", "mended\n")]), Fail(404))
    model.will(Say(calls=[write("tax", "other\n")]), "Done.")

    ran = gofer("evaluate", "--fixes", "--json")

    assert (ran.code, verdicts(ran)) == (1, ["provider_failed", "not_fixed"])
    assert ran.json["error"].startswith("1 commit could not be judged.")
    assert {request.provider for request in model.requests} == {"anthropic"}


def test_a_subagents_calls_and_its_providers_failure_count_too(gofer, model, api):
    commit_fix(api, "tax")
    delegates = ("task", {"agent_type": "build", "task": "Mend the tax."})
    model.will(Say(calls=[delegates]), Fail(404), "The subagent failed.")

    ran = gofer("evaluate", "--fixes", "--json")

    assert (ran.code, verdicts(ran)) == (1, ["provider_failed"])
    assert ran.json["usage"]["model_calls"] == 3


def test_a_change_that_breaks_the_setup_is_the_models_failure(gofer, model, api, tmp_path):
    commit_fix(api, "tax")
    configure(test=RUN_ALL, setup="! grep -q broken t*x")
    model.will(Say(calls=[("run_tests", {}), write("tax", "mended but broken\n")]), "Done.")

    ran = gofer("evaluate", "--fixes", "--json")

    assert (ran.code, verdicts(ran)) == (0, ["not_fixed"])
    assert model.requests[-1].tool_results[0].startswith("Tests passed")
    # The agent's install has gone with its copy. The one that remains is the repository's own.
    assert len(list(tmp_path.glob("home/installs/*/done"))) == 1


@pytest.mark.parametrize("daily_budget", [None, 3])
def test_a_stop_by_the_limit_or_a_budget_is_never_a_fix(gofer, model, api, set_env, daily_budget):
    commit_fix(api, "tax")
    commit_fix(api, "fee")
    if daily_budget:
        set_env(GOFER_DAILY_BUDGET=daily_budget)
    edits = [write("tax", "mended\n"), write("fee", "mended\n")]
    model.handler = lambda request: Say(calls=edits, tokens=(1000, 8000))

    ran = gofer("evaluate", "--fixes", "--json", "--dollars", 9 if daily_budget else 1.5)

    if daily_budget:
        assert (ran.code, verdicts(ran)) == (1, ["over_budget"])
        assert "GOFER_DAILY_BUDGET" in ran.json["error"]
    else:
        assert (ran.code, verdicts(ran)) == (0, ["over_budget", "over_budget"])
    assert 0 < ran.json["usage"]["cost_usd"] <= 3


def test_an_unknown_price_is_said_to_be_unknown(gofer, light_model, api):
    commit_fix(api, "tax")
    light_model.will(Say(calls=[write("tax", "mended\n")]), "Done.")

    ran = gofer("evaluate", "--fixes", "--model", "openai:homemade")

    assert ran.err.startswith("The price of homemade is unknown")
    assert ran.out.startswith("homemade fixed 1 of 1 commit of api\n")
    assert ran.out.endswith("Cost: price unknown\n")


def test_what_is_missing_is_named_before_any_call(gofer, model, api, set_env):
    assert "has no commit whose tests fail" in gofer("evaluate", "--fixes").err
    commit_fix(api, "tax")
    set_env(GOFER_DENY="edit_file(api/tax)")
    assert "A rule guards a file" in gofer("evaluate", "--fixes").err
    assert "above zero" in gofer("evaluate", "--fixes", "--dollars", "nan").err
    set_env(GOFER_PROFILE="locked")
    assert "view only" in gofer("evaluate", "--fixes").err
    configure()
    assert "no test command" in gofer("evaluate", "--fixes").err
    assert model.requests == []


def test_ctrl_c_leaves_nothing_behind(light_model, api, tmp_path):
    commit_fix(api, "tax")
    light_model.will(Say(calls=[write("tax", "mended\n")]), Say("Done.", delay=PATIENCE))

    with subprocess.Popen([*GOFER, "evaluate", "--fixes"]) as process:
        while len(light_model.requests) < 2 and process.poll() is None:
            time.sleep(0.05)
        assert leftovers(tmp_path)
        process.send_signal(signal.SIGINT)

    assert process.returncode != 0
    assert leftovers(tmp_path) == []
