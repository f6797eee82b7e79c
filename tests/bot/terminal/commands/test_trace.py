import asyncio
from dataclasses import dataclass

import pytest

from subagents.core.caller import Caller
from subagents.core.events import Event
from subagents.engine import Engine
from subagents.errands.summarize import ERRAND, SummaryRequest
from subagents.settings import load_settings
from tests.support.agents import call, in_parallel, last_report, script, task
from tests.support.model_server import Fail, Say
from tests.support.reading import TOKEN


def test_a_trace_shows_the_prompt_the_reasoning_and_the_reply(each_model, gofer):
    each_model.will(
        Say(output={"summary": "Fine."}, thinking="Let me \x1b[2J see", tokens=(900, 20))
    )
    gofer("summarize", stdin=f"first line\nwith {TOKEN}")

    [run] = gofer("trace", "--json").json["traces"]
    text = gofer("trace", run["id"][:5].upper()).out

    assert text.startswith(gofer("trace").out)
    assert "| first line\n" in text
    assert "with [redacted]" in text
    assert "reasoning: Let me \\x1b[2J see" in text
    assert "usage: 900 tokens in, 20 out, $0.00" in text
    assert "Fine." in text


def test_a_failed_run_is_listed_first_with_its_cause(model, gofer):
    model.will({"summary": "Fine."}, Fail(401))
    gofer("summarize", stdin="text"), gofer("explain", stdin="text")

    runs = gofer("trace", "--json").json["traces"]

    assert [(run["name"], run["ending"]) for run in runs] == [
        ("explain", "error"),
        ("summarize", "completed"),
    ]
    assert "error: ANTHROPIC_API_KEY was refused" in gofer("trace", "last").out


def test_a_kind_of_event_that_the_renderer_never_saw_is_readable(model, gofer):
    @dataclass(frozen=True)
    class KettleBoiled(Event):
        cups: int
        order: dict

    async def run():
        async with Engine(load_settings()) as engine:
            context = await engine.context(Caller(user_id="1", name="member"))
            async with context.step("agent", "Make tea") as step:
                step.emit(KettleBoiled(step.span, 0, {"milk": False, "notes": "hot\nstrong"}))
                await ERRAND.run(step, SummaryRequest("text"))

    model.will({"summary": "Fine."})
    asyncio.run(run())

    lines = [line[11:] for line in gofer("trace", "last").out.splitlines()[2:]]

    assert lines[:9] == [
        "agent (Make tea): started",
        "agent: kettle boiled",
        *(
            "  cups: 0",
            "  order:",
            "    milk: false",
            "    notes:",
            "      | hot",
            "      | strong",
        ),
        "  summarize: started",
    ]


def test_traces_are_bounded_in_number_and_age(model, gofer, set_env):
    assert gofer("trace").out.startswith("No traces yet")
    set_env(GOFER_MAX_TRACES=2)
    model.handler = lambda request: {"summary": "Fine."}
    for text in "abc":
        gofer("summarize", stdin=text)
    assert len(gofer("trace").out.splitlines()) == 2
    assert gofer("trace", "%").code == 1

    set_env(GOFER_TRACE_DAYS="0.000000001")

    assert "There is no trace" in gofer("trace", "last", "--json").json["error"]


def test_a_parallel_run_has_the_same_figures_in_its_synthesis_and_its_trace(
    model, gofer, make_repo, set_env
):
    def subagent(request):
        if request.tool_results:
            return Say("Found.", tokens=(49_000, 1000))
        if "job: pass on" in request.text:
            return call("task", **task("job: both"))
        paths = ["api/a.py", "api/b.py"] if "job: both" in request.text else ["api/a.py"]
        return Say(calls=[("read_file", {"path": path}) for path in paths])

    set_env(GOFER_MAX_SUBAGENT_DEPTH=2)
    make_repo("api", {"a.py": "a\n", "b.py": "b\n"})
    jobs = task("job: one"), task("job: pass on", "general"), task("refused", "nobody")
    script(model, in_parallel(*jobs), subagent)
    gofer("go")

    synthesis = last_report(model).partition("\n\n")[0]
    traced = gofer("trace", "last", "--json").json["delegation"]
    lines = gofer("trace", "last").out.splitlines()[1:6]

    assert "4 tool calls" in synthesis and synthesis.endswith("Touched by all: api/a.py")
    assert (traced["tool_calls"], traced["files_touched_by_all"]) == (4, ["api/a.py"])
    assert traced["files_touched"] == ["api/a.py", "api/b.py"]
    mean = sum(agent["seconds"] for agent in traced["subagents"]) / 2
    assert float(synthesis.split("A task took ")[1].split()[0]) == pytest.approx(mean, abs=0.2)
    assert lines[0].startswith("Subagents: 2 of 2 done · 4 tool calls · ")
    assert lines[2].endswith("3 tool calls · context 25%")
    assert lines[3:] == ["Files touched: api/a.py, api/b.py", "Touched by all: api/a.py"]
