import inspect

import pytest

from subagents.pipelines.builder import create_pipeline
from subagents.pipelines.loading import load_pipeline
from subagents.pipelines.problems import PipelineError
from tests.support.pipelines import OAUTH, write


def test_the_builder_makes_what_the_file_does():
    write(OAUTH)
    built = (
        create_pipeline("oauth", inputs={"area": "login"})
        .worker("scout", "explore", description="Reads the code", prompt="Be brief.")
        .worker("auditor", "some-plugin:sentinel")
        .worker("reviewer", agent="agents/code-reviewer.md")
        .task(
            "Research OAuth providers",
            "research",
            "Compare the providers that {{ area }} uses.",
            active_form="Researching...",
            worker="scout",
            tools=["read_file", "grep", "subagent"],
        )
        .task("Audit the login code", "audit", prompt_file="prompts/audit.md", worker="reviewer")
        .task("Sum it up", "digest", "Three sentences for the channel.", errand="summarize")
        .build()
    )
    assert built == load_pipeline("oauth.yaml")


def test_tasks_added_in_a_row_run_in_a_row_unless_told_otherwise():
    start = create_pipeline("p").task("A", "a", "Go.").task("B", "b", "Go.")
    forked = start.task("C", "c", "Go.", after=[]).task("D", "d", "Go.", after=["b", "c"])

    assert [task.after for task in forked.build().tasks] == [(), ("a",), (), ("b", "c")]
    assert len(start.build().tasks) == 2


def test_a_problem_points_at_the_line_of_python():
    line = inspect.currentframe().f_lineno + 1
    builder = create_pipeline("p").task("A", "a", "Go.", prompt_file="a.md")
    builder = builder.worker("w").worker("w")

    with pytest.raises(PipelineError) as caught:
        builder.build()
    both, twice = caught.value.problems
    assert (both.file, both.line) == (__file__, line)
    assert "both prompt and prompt_file" in both.message
    assert "Duplicate worker" in twice.message
