import asyncio
import threading

import pytest
from textual import events

from bot.terminal.screen import app
from subagents.conversations.records import transcript
from subagents.team.notes import keep_note, notes_for, place_for
from tests.support.agents import call, in_parallel, is_subagent, script, take_turn, task
from tests.support.model_server import Fail, Say
from tests.support.terminal import viewing

WRITE = call("write_file", path="new.txt", content="[b]old[/b]\n" * 40 + "the end\n")


def held(reply):
    """A handler that answers once its event is set."""
    release = threading.Event()

    async def answer(request):
        while not release.is_set():
            await asyncio.sleep(0.02)
        return reply

    return answer, release


async def test_text_shows_as_text_while_the_run_goes_on(model, new_context):
    said = "[bold]Looking[/] \x1b[2J[@click=app.quit]now\x08"
    model.will(Say(said, calls=[("glob", {"pattern": "[/x]"})], tokens=(1000, 200)))
    model.handler, release = held(Say("Nothing there.", tokens=(1, 0)))

    async with viewing(await new_context(), "find [red]it") as viewer:
        await viewer.sees("> find [red]it", "[bold]Looking[/] [@click=app.quit]now\\x08", "Working")
        await viewer.sees("glob [/x]", "claude-sonnet-5-5 · 1,200 tokens · $0.00")
        release.set()
        await viewer.sees("Looking", "Nothing there.", "1,201 tokens", gone="Working")


async def test_the_sidebar_follows_subagents_and_clears_them(
    model, new_context, set_env, monkeypatch
):
    set_env(GOFER_MAX_SUBAGENT_DEPTH=2)
    waiting, release = held("Found.")

    def subagent(request):
        if request.tool_results:
            return "Traced."
        if "trace the hooks" in request.text:
            return call("task", **task("read tests"))
        return Fail(400, "Refused") if "broken part" in request.text else waiting(request)

    script(model, in_parallel(task("trace the hooks", "general"), task("broken part")), subagent)
    async with viewing(await new_context(), "go") as viewer:
        await viewer.sees(
            "2 subagents running",
            "● Trace Hooks          running",
            "█░░░░░ 1/20 task explor… <1%",
            "0 of 2 done, 1 failed % of ctx",
            "└ ● Read Tests         running",
            "✗ Broken Part            error",
        )
        await viewer.press("f2", "f3")
        await viewer.sees(gone="Read Tests")
        await viewer.press("f2")
        release.set()
        await viewer.sees("0 subagents running", "✓ Trace Hooks        completed", "Done.")
        monkeypatch.setattr(app, "KEEP_FINISHED_SECONDS", 0)
        await viewer.sees("None at work.", gone="Trace Hooks")


@pytest.mark.parametrize(("key", "is_written"), [("y", True), ("n", False), ("escape", False)])
async def test_a_dialog_shows_the_whole_diff(model, new_context, workspace, key, is_written):
    model.will(WRITE, "Finished.")

    async with viewing(await new_context(), "write") as viewer:
        await viewer.sees("Gofer asks: Write new.txt", "+[b]old[/b]", "Allow (y)", "Deny (n)")
        await viewer.press("enter", "pagedown", "pagedown")
        await viewer.sees("+the end")
        await viewer.press(key)
        await viewer.sees("Stopped before" if key == "escape" else "Finished.", gone="Allow (y)")

    assert (workspace / "new.txt").exists() == is_written


async def test_questions_come_one_at_a_time_and_take_a_click(model, new_context, workspace):
    model.will(Say(calls=[("bash", {"command": f"touch {name}"}) for name in "ab"]), "Finished.")

    async with viewing(await new_context(), "touch") as viewer:
        await viewer.sees("Allow (y)")
        first, second = "ab" if "touch a" in viewer.text else "ba"
        await viewer.click("Button.-error")
        await viewer.sees("Allow (y)", f"touch {second}", gone=f"touch {first}")
        await viewer.click("Button.-success")
        await viewer.sees("Finished.")

    assert [path.name for path in workspace.iterdir()] == [second]


async def test_a_question_that_nobody_answers_goes_away(model, new_context, set_env):
    set_env(GOFER_APPROVAL_TIMEOUT=0.2)
    model.will(WRITE, "Gave up.")

    async with viewing(await new_context(), "write") as viewer:
        await viewer.sees("Gave up.", "not answered in time", gone="Allow (y)")


async def test_a_question_waits_for_a_pause_in_the_typing(model, new_context, monkeypatch):
    monkeypatch.setattr("bot.terminal.screen.composer._PAUSE_SECONDS", 600)
    model.handler, release = held(WRITE)

    async with viewing(await new_context(), "write") as viewer:
        await viewer.press("s", "a")
        release.set()
        await viewer.sees("needs approval")
        await viewer.press("y")
        await viewer.sees(" say", gone="Allow (y)")
        await viewer.press("ctrl+u")
        await viewer.sees("Allow (y)")


async def test_escape_stops_the_whole_tree_and_the_chat_goes_on(model, new_context):
    script(model, in_parallel(task("slow search")), lambda request: Say("Late.", delay=600))

    async with viewing(await new_context(), "go") as viewer:
        await viewer.sees("1/15")
        await viewer.send("and this")
        await viewer.sees("was received")
        await viewer.press("escape")
        await viewer.sees("■ Slow Search          stopped", "Stopped before", gone="was received")
        model.handler = lambda request: "Still here."
        await viewer.send("hello")
        await viewer.sees("Still here.")


async def test_agents_and_commands_complete(model, new_context, workspace):
    (workspace / ".claude/agents").mkdir(parents=True)
    agent = "---\nname: poet\ndescription: Writes [b]verse\n---\nRhyme."
    (workspace / ".claude/agents/poet.md").write_text(agent)
    model.will("A rhyme.", "A plan.")

    async with viewing(await new_context()) as viewer:
        await viewer.press("@", "p")
        await viewer.sees("@plan", "@poet       Writes [b]verse", gone="@explore")
        await viewer.press("down", "tab", "g", "o", "enter")
        await viewer.sees("> @poet go", "A rhyme.")
        await viewer.press("/", "s", "enter", "p", "l", "tab", "i", "t", "enter")
        await viewer.sees("> /subagent plan it", "A plan.")
        await viewer.send("/usge")
        await viewer.sees("There is no command /usge.")

    assert "Rhyme." in model.requests[0].text and all(map(is_subagent, model.requests))


async def test_a_paste_keeps_all_its_lines(model, new_context):
    model.will("Read it.")

    async with viewing(await new_context()) as viewer:
        viewer.app.post_message(events.Paste("first\r\n\x1b[31msecond"))
        await viewer.sees("second")
        await viewer.press("ctrl+j", "x", "enter")
        await viewer.sees("Read it.")

    assert ">\nfirst\nsecond\nx\n<" in model.requests[0].text


async def test_an_earlier_conversation_its_usage_and_a_new_one(model, new_context):
    model.will(Say("Earlier answer.", tokens=(5000, 0)), Fail(400, "Refused"))
    context = await new_context()
    await take_turn(context, "terminal:test", "earlier question")

    async with viewing(context) as viewer:
        await viewer.sees("> earlier question", "Earlier answer.", "5,000 tokens")
        await viewer.press("f4")
        await viewer.sees("By day", "By task and agent type", "████")
        await viewer.press("escape")
        await viewer.send("/new")
        await viewer.sees(" 0 tokens", gone="Earlier answer.")
        await viewer.send("fresh")
        await viewer.sees("Refused")

    assert "earlier question" not in model.requests[-1].text


async def test_quitting_in_the_middle_of_a_question_stores_the_turn(model, new_context):
    model.will(WRITE)
    context = await new_context()

    async with viewing(context, "write") as viewer:
        await viewer.sees("Allow (y)")
        await viewer.press("ctrl+q")
    await context.engine.aclose()

    turns = await transcript(await new_context(), "terminal:test")
    assert [turn.status for turn in turns] == ["stopped"]


async def test_notes_are_listed_and_deleted(model, new_context):
    context = await new_context()
    await keep_note(context, "We use tabs", place_for(context, for_server=False), context.caller)

    async with viewing(context, "/memory") as viewer:
        await viewer.sees(": We use tabs")
    async with viewing(context, "/memory delete use tabs") as viewer:
        await viewer.sees("Deleted: We use tabs")

    assert await notes_for(context) == []
