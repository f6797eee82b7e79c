"""Models that think, retire, ramble, take their time, or run on the team's own server."""

import json
from dataclasses import replace
from datetime import date

import pytest

from subagents.base.errors import ModelError
from subagents.conversations.message import Message
from subagents.core.events import ModelCalled
from subagents.doctor import check_models
from subagents.inputs.material import Material
from subagents.runner.providers import connect
from subagents.runner.retirement import deprecation_of
from subagents.runner.sizing import parts_of
from subagents.settings import models
from subagents.settings.model_names import parse_model
from tests.subagents.runner.test_runner import FINE, ask
from tests.support.agents import take_turn
from tests.support.model_server import Say
from tests.support.reading import EXPLAINED

READY = {"ready": True}


@pytest.fixture
def both(model_server, set_env):
    set_env(**model_server.settings("anthropic") | model_server.settings("openai"))
    return model_server


@pytest.fixture
def local(model_server, set_env):
    set_env(OPENAI_BASE_URL=f"{model_server.url}/v1", GOFER_SUBAGENT_MODEL="openai:qwen3")
    return model_server


@pytest.mark.parametrize(("day", "used"), [(13, "gpt-4o-mini"), (14, "gpt-6-luna")])
async def test_the_default_moves_on_when_it_is_retired(
    light_model, new_context, monkeypatch, day, used
):
    monkeypatch.setattr(models, "today", lambda: date(2027, 1, day))
    light_model.will(Say(output=FINE, thinks=400 * (day == 14)))

    word, span = await ask(await new_context())

    assert (word, span.usage.model, span.usage.model_calls) == ("fine", used, 1)


async def test_the_successors_are_the_librarys(light_model, new_context):
    settings = (await new_context()).settings
    for name, expected in models.SUCCESSORS.items():
        notice = deprecation_of(parse_model(name), connect(parse_model(name), settings))
        assert (notice.retirement_date, notice.replacement) == expected


async def test_doctor_and_start_up_warn_of_what_someone_chose_and_will_lose(
    light_model, new_context, set_env, tmp_path, caplog
):
    light_model.handler = lambda request: READY
    checks = await check_models(await new_context())
    assert {check.status for check in checks} == {"ok"} and not caplog.text
    assert "then becomes gpt-6-luna" in checks[0].detail

    (tmp_path / "gofer.toml").write_text('[models]\nplan = "o3"')
    set_env(GOFER_SUBAGENT_MODEL="gpt-4o-mini", GOFER_CONFIG=tmp_path / "gofer.toml")
    await (context := await new_context()).engine.runner.warm_up()

    warned = [f"{it.detail} {it.fix}" for it in await check_models(context) if it.status != "ok"]
    assert warned == caplog.messages
    assert warned == [
        "gpt-4o-mini will be retired on 2027-01-14. Choose gpt-6-luna.",
        "o3 was retired on 2026-12-11. Choose gpt-6.1-sol.",
    ]


@pytest.mark.parametrize(
    ("name", "calls", "anyway"),
    [
        ("claude-haiku-5-5", 1, False),
        ("claude-sonnet-5-5", 1, False),
        ("gpt-5.6-terra", 1, False),
        ("openai:qwen3", 1, False),
        ("claude-opus-5-5", 1, True),
        ("gpt-5-mini", 1, True),
        ("gpt-6-astra", 1, True),
        ("openai:deepseek-r1", 2, True),
    ],
)
async def test_an_errand_turns_thinking_off_or_leaves_room(both, new_context, name, calls, anyway):
    both.handler = lambda request: Say(output=FINE, thinks=400, thinks_anyway=anyway)

    word, span = await ask(replace(await new_context(), model=name))

    assert (word, span.usage.model_calls) == ("fine", calls)
    assert (both.requests[-1].max_tokens > 400) == anyway
    assert ("input" in both.requests[0].body) == (name in ("gpt-5-mini", "gpt-6-astra"))


async def test_endless_thinking_is_named(local, new_context):
    local.handler = lambda request: Say(output=FINE, thinks=10**6, thinks_anyway=True)

    with pytest.raises(ModelError, match="still thinking"):
        await ask(await new_context())
    assert len(local.requests) == 2


@pytest.mark.parametrize("name", ["claude-haiku-5-5", "gpt-5.6-terra", "openai:qwen3"])
@pytest.mark.parametrize("level", ["high", "off"])
async def test_agents_think_when_told_to_and_it_is_traced(both, new_context, set_env, name, level):
    set_env(GOFER_THINKING=level, GOFER_MODEL=name)
    both.will(Say(calls=[("list_files", {})], thinks=400), Say("Done.", thinks=400))
    events = []

    answer = await take_turn((await new_context()).listening(events.append), "key", "Go.")

    thoughts = [event.reasoning[:12] for event in events if isinstance(event, ModelCalled)]
    assert (answer.text, len(both.requests[1].tool_results)) == ("Done.", 1)
    assert thoughts == ["Let me think" if level == "high" else ""] * 2
    assert both.requests[0].body.get("store") is not True


@pytest.mark.parametrize("named", ["GOFER_SUBAGENT_MODEL", "GOFER_MODEL"])
async def test_one_local_model_serves_chat_and_errands(local, new_context, set_env, named):
    set_env(GOFER_SUBAGENT_MODEL="")
    set_env(**{named: "openai:qwen3"})
    local.will("Hello.", FINE)
    context = await new_context()

    await take_turn(context, "key", "Hi.")
    await ask(context)

    assert [request.model for request in local.requests] == ["qwen3", "qwen3"]


@pytest.mark.parametrize(("window", "is_cut"), [(4096, True), (3000, True), (50_000, False)])
async def test_a_prompt_that_the_server_cut_is_noticed_and_not_cached(
    local, new_context, window, is_cut
):
    local.handler, local.window = lambda request: FINE, window
    context = await new_context()

    for _ in range(2):
        _, span = await ask(context, "some words " * 2500)

    assert any("GOFER_CONTEXT_TOKENS" in notice for notice in span.notices) == is_cut
    assert len(local.requests) == 1 + is_cut


@pytest.mark.parametrize("thorough", [[], ["--thorough"]])
@pytest.mark.parametrize("errand", ["review", "commit-msg", "explain", "summarize", "search"])
def test_every_errand_fits_a_stated_window(local, gofer, make_repo, set_env, errand, thorough):
    set_env(GOFER_CONTEXT_TOKENS=4096)
    code = "".join(f"total_{n} = price(item_{n}) # error {n * 7919:x}\n" for n in range(1500))
    make_repo("api").write({f"a{n}.py": part for n, part in enumerate(parts_of(code, 300))})
    answer = {"summary": "Fine.", "findings": [], "type": "fix", "scope": "", "body": ""}
    answer |= {"subject": "add totals", "terms": ["price"], "best": [1]} | EXPLAINED
    local.handler = lambda request: answer
    given = {"explain": ["-"], "summarize": ["-"], "search": ["prices?"]}.get(errand, [])

    result = gofer(errand, *given, *thorough, stdin=code if given == ["-"] else "")

    assert result.code == 0, result.err
    assert "GOFER_CONTEXT_TOKENS" not in result.err + result.out or thorough
    assert 1500 < max(map(_tokens_needed, local.requests)) <= 4096


async def test_chat_fits_a_stated_window(local, new_context, make_repo, set_env):
    set_env(GOFER_CONTEXT_TOKENS=8192)
    make_repo("api").write({"a.py": "value = compute(1, 2)\n" * 5000})
    read = Say(calls=[("read_file", {"path": "api/a.py"})] * 2)
    local.will(read, read, "Done.")
    message = Message("Why?", (Material("a.log", "a line of the log\n" * 5000),))

    answer = await take_turn(await new_context(), "key", message)

    assert answer.text == "Done."
    assert max(map(_tokens_needed, local.requests)) <= 8192
    assert "value = compute" in local.requests[-1].tool_results[-1]


def _tokens_needed(request):
    return len(json.dumps(request.body)) // 4 + request.max_tokens


@pytest.mark.parametrize(
    "text",
    [
        'Here is the result: {"word": "fine"} Hope this helps!',
        'With {braces} and {"other": 1} first.\n{"word": "fine"}',
        '{"word": "fine"}\nAnything else?',
        'Perhaps {"word": "draft"}?\n</think>\n\n{"word": "fine"}',
        '</think>{"word": "fine"}',
    ],
)
async def test_an_answer_is_read_out_of_its_prose(each_model, new_context, text):
    each_model.will(text)

    assert (await ask(await new_context()))[0] == "fine"


@pytest.mark.parametrize(
    ("said", "shown"),
    [("Hm, a greeting.\n</think>\n\nHello.", "Hello."), ("Strip `</think>` there.",) * 2],
)
async def test_a_lone_end_of_thought_is_dropped_unless_it_is_quoted(
    local, new_context, said, shown
):
    local.will(said)

    assert (await take_turn(await new_context(), "key", "Hi.")).text == shown


async def test_the_time_limit_is_on_silence(each_model, new_context, set_env):
    set_env(GOFER_MODEL_TIMEOUT=1)
    each_model.will(Say('{"word": "fine"}' + " " * 500, pause=0.05), Say(output=FINE, pause=60))
    context = await new_context()

    assert (await ask(context))[0] == "fine"
    with pytest.raises(ModelError, match="timed out"):
        await ask(context, "Say another.")
