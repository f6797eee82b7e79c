"""A run whose every write failed is no success, whatever its model says."""

import errno
import os

import pytest

from subagents.pipelines.loading import load_pipeline
from subagents.pipelines.runs.hosting import run_pipeline
from subagents.tools import writing
from tests.support.agents import call, in_parallel, last_report, script, take_turn, task
from tests.support.pipelines import pipeline_of, write

REASON = "Every write failed. write_file failed: No space left on device."


@pytest.fixture(autouse=True)
def full_disk(monkeypatch, open_profile):
    """There is no room for a file called `large`."""
    save = writing.save

    def save_if_small(file, data):
        if file.name == "large":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return save(file, data)

    monkeypatch.setattr(writing, "save", save_if_small)


def writes_once(request):
    return "I wrote it." if request.tool_results else call("write_file", path="large", content="x")


def test_an_assignment_fails_alone_and_in_a_batch(gofer, model):
    model.handler = writes_once

    ran = gofer("--task", "write it")
    batch = gofer("--task", "one", "--task", "two")

    assert (ran.code, ran.json["metadata"]["status"], ran.json["summary"]) == (1, "error", REASON)
    assert (batch.code, [item["summary"] for item in batch.json]) == (1, [REASON] * 2)


@pytest.mark.parametrize(
    ("calls", "code"),
    [
        ([call("bash", command="echo x > /dev/full")], 1),
        ([call("write_file", path="large", content="x"), call("bash", command="ls")], 1),
        ([call("write_file", path="large", content="x"), call("bash", command="touch a")], 0),
        ([call("write_file", path=name, content="x") for name in ("small", "large")], 0),
        ([call("bash", command="echo No space left on device"), call("bash", command="false")], 0),
    ],
)
def test_one_write_that_worked_is_enough_and_a_failing_command_is_no_write(
    sandbox, gofer, model, calls, code
):
    model.will(*calls, "Done.")

    assert gofer("--task", "go").code == code


async def test_a_subagent_reports_an_error_and_the_chat_has_a_notice(model, new_context):
    script(model, in_parallel(task("write it", "build")), writes_once)

    answer = await take_turn(await new_context(), "talk", "go")

    assert REASON in str(last_report(model))
    assert (answer.status, answer.notices) == ("success", (REASON,))


async def test_a_pipelines_task_fails(model, new_context):
    model.handler = writes_once
    write({"jobs.yaml": pipeline_of({"a": "", "b": "a"}, "build")})

    report = await run_pipeline(await new_context(), load_pipeline("jobs.yaml"))

    assert [(it.status, it.error) for it in report.tasks] == [
        ("error", REASON),
        ("skipped", "a failed."),
    ]
