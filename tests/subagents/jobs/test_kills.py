"""The bot is killed at each step of each kind of job, and nothing is lost or doubled."""

import asyncio
import itertools
import shutil
from pathlib import Path

import pytest

from subagents import load_settings
from subagents.store.database import Database
from tests.support import job_stories
from tests.support.agents import call
from tests.support.killing import kill_and_restart
from tests.support.mirrors import branch, by
from tests.support.pipelines import ROOT, Jobs, pipeline_of
from tests.support.projects import COMMIT, FILES, configure, edited

# It takes two messages.
LONG_ANSWER = f"The first half.\n\n{'word ' * 300}\n\n{'word ' * 300}\n\nThe second half."


@pytest.fixture
def each_kill(tmp_path, set_env, light_model):
    """Yields the aftermath of a kill at each step of a story, and last that of no kill."""
    set_env(PYTHONPATH=ROOT)
    database = Database(load_settings())
    asyncio.run(database.read(lambda session: None))  # Each step gets a copy of its tables.
    database.close()

    def run(story, least_steps):
        for step in itertools.count(1):
            home = Path(tmp_path, f"home-{step}")
            shutil.copytree(tmp_path / "home", home)
            set_env(GOFER_HOME=home)
            light_model.requests.clear()
            aftermath = kill_and_restart(story, step, tmp_path / f"step-{step}")
            print(step, aftermath)
            assert aftermath.unfinished_jobs == 0
            assert not {"Stop", "Allow"}.intersection(aftermath.buttons)
            yield aftermath
            if not aftermath.was_killed:
                assert step > least_steps
                return

    return run


def saying(aftermath, text):
    return sum(text in message for message in aftermath.messages)


def test_a_turn_is_answered_whole_or_reported_as_interrupted(each_kill, light_model):
    light_model.handler = lambda request: LONG_ANSWER
    endings = []

    for aftermath in each_kill(job_stories.turn, least_steps=8):
        counts = [saying(aftermath, text) for text in ("first half", "second half", "Interrupted")]
        endings.append(counts)
        assert len(aftermath.messages) == sum(counts)
        # Whatever the model has answered reaches the channel.
        assert counts == ([1, 1, 0] if light_model.requests else [0, 0, 1])
        assert len(light_model.requests) <= 1

    assert [0, 0, 1] in endings


def test_an_approved_pull_request_is_opened_once(on_github, each_kill, light_model, set_env):
    def agent(request):
        if "edit_file" not in request.tools:
            return COMMIT
        if "Opened" in request.text:
            return f"It is open: {request.tool_results[-1]}"
        if "edit_file" in str(request.body["messages"][-2:]):
            return call("open_pull_request", title="Round refunds up")
        return call("edit_file", path="api/app.py", old="step_3()", new="round_up()")

    light_model.handler = agent
    set_env(GOFER_PROFILE="open", STORY_REMOTE=on_github.url)
    configure(write=True)
    known = []

    for aftermath in each_kill(job_stories.approved_pull_request, least_steps=8):
        new = [pull for pull in on_github.pulls_by_gofer() if pull not in known]
        known += new
        # Each branch that was pushed has its one pull request.
        assert len(on_github.branches()) - 1 == len(known)
        assert len(new) <= 1
        assert bool(saying(aftermath, "/pull/")) == bool(new)
        assert saying(aftermath, "is open now") <= 1
        assert saying(aftermath, "/pull/") or saying(aftermath, "Interrupted")


def test_a_pipeline_is_finished_and_reported_once(each_kill, light_model, make_repo):
    make_repo("api", {".gofer/pipelines/nightly.yaml": pipeline_of({"a": ""})})
    tasks = Jobs(light_model)

    for aftermath in each_kill(job_stories.pipeline, least_steps=6):
        assert (len(aftermath.messages), saying(aftermath, "Found a.")) == (1, 1)
        assert tasks.asked.pop("a") == 1


def test_a_search_is_finished_and_reported_once(sandbox, each_kill, make_repo):
    api = make_repo("api", FILES)
    culprit = api.commit("Round", edited(line_3="round_down()"))
    api.commit("Later", {"notes.md": "Harmless.\n"})
    configure(test="! grep round_down app.py")

    for aftermath in each_kill(job_stories.search, least_steps=5):
        assert (len(aftermath.messages), saying(aftermath, f"{culprit[:7]} broke api")) == (1, 1)


def test_a_test_run_is_finished_and_reported_once(sandbox, each_kill, make_repo):
    make_repo("api", FILES)
    configure(test="true")

    for aftermath in each_kill(job_stories.run_of_tests, least_steps=4):
        assert (len(aftermath.messages), saying(aftermath, "Tests passed in api")) == (1, 1)


def test_a_scheduled_prompt_runs_at_most_once_and_is_always_reported(each_kill, light_model):
    light_model.handler = lambda request: "A pear fell."

    for aftermath in each_kill(job_stories.scheduled_prompt, least_steps=6):
        expected = "A pear fell." if light_model.requests else "It is not repeated."
        assert (len(aftermath.messages), saying(aftermath, expected)) == (1, 1)
        assert len(light_model.requests) <= 1


def test_a_scheduled_errand_is_reported_once(each_kill, make_repo):
    make_repo("api", FILES)

    for aftermath in each_kill(job_stories.scheduled_errand, least_steps=4):
        assert (len(aftermath.messages), saying(aftermath, "clean")) == (1, 1)


def test_an_alert_is_posted_once(each_kill, make_repo):
    api = make_repo("api", FILES)
    branch(api, "left", edited(line_3="refund_twice()"), env=by("Left"))
    branch(api, "right", edited(line_3="never_refund()"), env=by("Right", days_ago=1))

    for aftermath in each_kill(job_stories.alert, least_steps=2):
        assert (len(aftermath.messages), saying(aftermath, "app.py")) == (1, 1)
