"""Real models slip. Each slip costs a call at most, on every API, and the next turn works."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from subagents.store.turns import TurnRow
from tests.support.agents import call, take_turn
from tests.support.model_server import Fail, Say

READ = {"path": "api/a.txt"}
APIS = {
    "messages": ("anthropic", "claude-sonnet-5-5"),
    "chat": ("openai", "gpt-4o-mini"),
    "responses": ("openai", "gpt-5-mini"),
}


@pytest.fixture
def use_api(model_server, set_env, monkeypatch):
    def use(name):
        for key in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
            monkeypatch.delenv(key, raising=False)
        provider, model = APIS[name]
        set_env(**model_server.settings(provider), GOFER_MODEL=f"{provider}:{model}")

    return use


@pytest.fixture(params=APIS)
def api(request, use_api, model_server, make_repo):
    make_repo("api", {"a.txt": "the file's words\n"})
    use_api(request.param)
    return model_server


@pytest.mark.parametrize("arguments", [None, 7, "api/a.txt", [READ], b'{"path": "api/a', "\ud800"])
async def test_arguments_that_are_no_object_are_named(api, new_context, arguments):
    api.will(Say(calls=[("read_file", arguments), ("read_file", READ)]), "Done.", "Again.")
    context = await new_context()

    answers = [await take_turn(context, "t", "read") for _ in range(2)]

    told, read = api.requests[1].tool_results
    assert "must be one JSON object" in told and "read_file takes: path" in told
    assert "the file's words" in read
    assert [answer.text for answer in answers] == ["Done.", "Again."]


async def test_arguments_that_are_encoded_twice_or_null_are_read(api, new_context):
    calls = [("read_file", json.dumps(READ)), ("read_file", READ | {"limit": None})]
    api.will(Say(calls=calls), "Done.")

    await take_turn(await new_context(), "t", "read")

    assert ["the file's words" in result for result in api.requests[1].tool_results] == [True] * 2


@pytest.mark.parametrize("call_id", ["call_0", "functions.read_file:0", "x" * 80])
async def test_calls_with_one_id_all_run_turn_after_turn(api, new_context, call_id):
    both = Say(calls=[("read_file", READ), ("list_files", {})], call_id=call_id)
    api.will(both, both, "Done.", both, "Again.")
    context = await new_context()

    await take_turn(context, "t", "read")
    answer = await take_turn(context, "t", "read")

    results = api.requests[-1].tool_results
    assert ["the file's words" in result for result in results] == [True, False] * 3
    assert answer.text == "Again."


@pytest.mark.parametrize("name", ["functions.read_file", "read file", "x" * 200])
async def test_a_name_that_no_provider_takes_back_is_not_sent_back(api, new_context, name):
    api.will(call(name, **READ), "Done.", "Again.")
    context = await new_context()

    await take_turn(context, "t", "read")
    answer = await take_turn(context, "t", "read")

    [told] = api.requests[1].tool_results
    assert "Unknown tool name" in told and "'read_file'" in told
    assert answer.text == "Again."


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "read_file", "arguments": {"path": "api/a.txt"}}</tool_call>',
        'Let me look.\n```json\n{"name": "read_file", "parameters": {"path": "api/a.txt"}}\n```',
        "<function=read_file>\n<parameter=path>api/a.txt</parameter>\n</function>",
        '[TOOL_CALLS]read_file[ARGS]{"path": "api/a.txt"}',
        'read_file(path="api/a.txt")',
        '{\n  "name": "read_file",\n  "arguments": {"path": "api/a.txt"}\n}\nIt says hello.',
    ],
)
async def test_a_call_written_as_text_is_asked_for_again(model, new_context, text):
    model.will(text, call("list_files"), "Done.")

    answer = await take_turn(await new_context(), "t", "read")

    assert "wrote a tool call as text" in model.requests[1].text
    assert "as text" not in model.requests[2].text
    assert (answer.status, answer.text) == ("success", "Done.")


@pytest.mark.parametrize(
    "text",
    [
        "Qwen marks a call with `<tool_call>`.",
        'The handler gets {"name": "grep", "arguments": {}} and then runs it.',
        "grep(pattern) is in search.py.",
    ],
)
async def test_an_answer_about_calls_is_an_answer(model, new_context, text):
    model.will(text)

    assert (await take_turn(await new_context(), "t", "how?")).text == text


async def test_a_model_that_only_writes_calls_as_text_fails(model, new_context):
    model.handler = lambda request: "<tool_call>{}</tool_call>"

    answer = await take_turn(await new_context(), "t", "read")

    assert (answer.status, answer.text) == ("error", "")
    assert "keeps writing tool calls as text" in answer.error and len(model.requests) == 4


async def test_an_answer_that_is_cut_off_is_continued_and_redacted_whole(api, new_context):
    key = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    api.will(Say(f"The key is {key[:12]}", stop="length"), f"{key[12:]}, as you asked.", "Again.")
    context = await new_context()

    answer = await take_turn(context, "t", "tell")
    await take_turn(context, "t", "more")

    assert (answer.status, answer.text) == ("success", "The key is [redacted], as you asked.")
    assert "Go on exactly" in api.requests[1].text and "Go on exactly" not in api.requests[2].text


async def test_a_write_that_is_cut_off_never_runs(api, new_context, workspace, open_profile):
    half = Say(calls=[("write_file", {"path": "api/a.txt", "content": "half"})], stop="length")
    api.will(half, "I will write it in parts.")

    answer = await take_turn(await new_context(), "t", "write")

    assert "in the middle of a tool call" in api.requests[1].text
    assert (workspace / "api/a.txt").read_text() == "the file's words\n"
    assert answer.status == "success"


@pytest.mark.parametrize("rest", [Say("and on ", stop="length"), Say("")])
async def test_an_answer_that_never_ends_is_not_shown(model, new_context, rest):
    model.will(Say("It goes on ", stop="length"))
    model.handler = lambda request: rest

    answer = await take_turn(await new_context(), "t", "tell")

    assert (answer.status, answer.text) == ("error", "")


async def test_a_blank_reply_now_and_then_does_not_end_the_run(model, new_context):
    model.will("", call("list_files"), " ", call("list_files"), "", "Done.")

    assert (await take_turn(await new_context(), "t", "look")).text == "Done."


async def test_a_failure_reaches_the_model_as_plain_text(api, new_context):
    api.will(call("read_file", path='api/"b".txt'), "Done.")

    await take_turn(await new_context(), "t", "read")

    [told] = api.requests[1].tool_results
    assert '"b".txt' in told and "\\" not in told


@pytest.mark.parametrize(("first", "second"), list(itertools.product(APIS, APIS)))
async def test_a_stored_conversation_goes_on_with_any_provider(
    use_api, model_server, new_context, first, second
):
    thoughtful = Say("I look.", calls=[("list_files", {})], thinking="Hm.")
    model_server.will(thoughtful, Say("Empty.", thinking="So."), "Again.")
    use_api(first)
    await take_turn(await new_context(), "t", "look")
    use_api(second)

    answer = await take_turn(await new_context(), "t", "again")

    assert answer.text == "Again." and len(model_server.requests[-1].tool_results) == 1


async def test_a_history_that_was_stored_with_slips_is_mended(api, new_context):
    api.will(Say(calls=[("read_file", READ), ("list_files", {})]), "Done.", "Again.")
    context = await new_context()
    await take_turn(context, "t", "read")

    def spoil(session):
        row = session.scalars(select(TurnRow)).one()
        stored = json.dumps(row.messages).replace("call_1", "call_0")
        row.messages = json.loads(stored.replace("list_files", "functions.list files"))

    await context.database.write(spoil)
    answer = await take_turn(context, "t", "again")

    assert answer.text == "Again." and len(api.requests[-1].tool_results) == 2


_ODD_TEXT = st.text(st.sampled_from('ab {}"\\\n\0<>`é\ud800😀'), max_size=12)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _ODD_TEXT | st.just("api/a.txt"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_ODD_TEXT, inner, max_size=2),
    max_leaves=4,
)
_ARGUMENTS = st.one_of(
    _VALUES,
    _VALUES.map(json.dumps),
    st.dictionaries(st.sampled_from(["path", "pattern", "names", "self", "ctx", "rev"]), _VALUES),
    st.sampled_from([b"", b"{", b"{}{}", b"[" * 2000]),
)
_NAMES = st.sampled_from(["read_file", "grep", "git_show", "load_tools", "git_blame"]) | _ODD_TEXT
_REPLIES = st.one_of(
    st.builds(
        Say,
        text=_ODD_TEXT | st.sampled_from(["<tool_call>{}</tool_call>", "<think>a", "UNFINISHED"]),
        calls=st.lists(st.tuples(_NAMES, _ARGUMENTS), max_size=3),
        call_id=st.none() | _ODD_TEXT,
        thinking=_ODD_TEXT,
        stop=st.sampled_from(["", "", "", "length", "refusal"]),
    ),
    st.just(Fail(400, "maximum context length", "context_length_exceeded")),
)


async def test_whatever_a_model_replies_the_next_turn_works(api, new_context, set_env, caplog):
    set_env(GOFER_RUNS_PER_MINUTE=1000, GOFER_USER_DAILY_BUDGET=100, GOFER_DAILY_BUDGET=100)
    context = await new_context()
    keys = itertools.count()
    scripts = []

    @settings(max_examples=30)
    @given(st.lists(_REPLIES, min_size=1, max_size=4))
    def collect(replies):
        scripts.append(replies)

    collect()
    for replies in scripts:
        key = f"t{next(keys)}"
        sent = []

        def reply(request, replies=replies, sent=sent):
            sent.append(replies[len(sent)] if len(sent) < len(replies) else Say("The end."))
            return sent[-1]

        api.handler = reply
        answer = await take_turn(context, key, "go")
        api.handler = lambda request: "Fine."
        following = await take_turn(context, key, "and now?")

        if answer.status == "success":
            assert sent[-1].stop == "" and answer.text.strip(), replies
            assert "<tool_call>" not in answer.text, replies
        assert "bug" not in (answer.error or "") and api.refusals == [], replies
        assert (following.status, following.text) == ("success", "Fine."), replies
    assert [record for record in caplog.records if record.exc_info] == []
