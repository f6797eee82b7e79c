import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from subagents.base.errors import UsageError
from subagents.pipelines.builder import create_pipeline
from subagents.pipelines.compiler import compile_pipeline
from subagents.pipelines.loading import load_pipeline
from tests.support.pipelines import OAUTH, write


def tokens_of(markdown):
    return MarkdownIt().enable("table").parse(markdown)


def created(markdown):
    """The argument of each TaskCreate, as a Markdown reader and a JSON parser get it."""
    calls = (it.content for it in tokens_of(markdown) if it.content.startswith("TaskCreate("))
    bodies = (call.removeprefix("TaskCreate(").removesuffix(")\n") for call in calls)
    return [json.loads(re.sub(r"(?m)^  (\w+):", r'"\1":', body)) for body in bodies]


def last_row(markdown):
    return [token.content for token in tokens_of(markdown) if token.type == "inline"][-5:]


def test_the_command_has_tasks_dependencies_workers_a_graph_and_a_table():
    write(OAUTH)
    markdown = compile_pipeline(load_pipeline("oauth.yaml"), {"area": "signup"})

    assert created(markdown)[0] == {
        "subject": "Research OAuth providers",
        "description": "Compare the providers that signup uses.",
        "activeForm": "Researching...",
    }
    assert created(markdown)[1]["description"] == OAUTH["prompts/audit.md"]
    assert 'TaskUpdate({ taskId: "<audit>", addBlockedBy: ["<research>"] })' in markdown
    types = re.findall(r'(?m)^  subagent_type: "(.*)"', markdown)
    assert types == ["Explore", "some-plugin:sentinel", "critic"]
    assert "use only Read, Grep, Agent." in markdown
    assert "If you have no task tools" in markdown
    assert "  t1 --> t2\n  t2 --> t3\n" in markdown
    assert last_row(markdown)[:4] == ["digest", "Sum it up", "summarize", "audit"]


@example("Say \"hi\" | `tick`\n```py\nx = '\\'\n```\n!`date` $1 $ARGUMENTS")
@given(st.text("\"'`|\\\n\r!$1<>#x\u2028é", min_size=1).filter(str.strip))
def test_any_prompt_survives_and_nothing_in_it_is_run_or_replaced(prompt):
    markdown = compile_pipeline(create_pipeline("p").task(prompt, "a", prompt).build())

    assert [task["description"] for task in created(markdown)] == [prompt]
    assert last_row(markdown)[0:3:2] == ["a", "general"]
    assert "!`" not in markdown
    assert "$1" not in markdown


@pytest.mark.parametrize(("length", "shown"), [(80, "x" * 80), (81, "x" * 79 + "…")])
def test_the_table_cuts_a_description_to_80_characters(length, shown):
    pipeline = create_pipeline("p").task("A", "a", "x" * length).build()
    assert last_row(compile_pipeline(pipeline))[-1] == shown


def test_inputs_are_checked_and_their_values_stay_text():
    inputs = {"tag": None, "area": "login"}
    pipeline = create_pipeline("p", inputs=inputs).task("A", "a", r"{{tag}} \{{ area }}").build()

    [task] = created(compile_pipeline(pipeline, {"tag": r"{{ area }}\1"}))
    assert task["description"] == r"{{ area }}\1 {{ area }}"
    with pytest.raises(UsageError, match="needs the input tag"):
        compile_pipeline(pipeline)
    with pytest.raises(UsageError, match='Did you mean "area"'):
        compile_pipeline(pipeline, {"tag": "v1", "aera": "x"})
