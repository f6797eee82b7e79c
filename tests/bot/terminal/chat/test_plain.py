import re

import pytest

from tests.support.agents import call, in_parallel, is_subagent, script, task
from tests.support.chat import Held
from tests.support.model_server import Fail, Say
from tests.support.terminal import PATIENCE, on_a_terminal


def test_the_answer_is_the_output_and_subagents_report_beside_it(gofer, model):
    def subagent(request):
        if "broken part" in request.text:
            return Fail(400, "Refused")
        return "It is in \x1b[2Jauth.py." if request.tool_results else call("glob", pattern="*.py")

    opening = in_parallel(task("find the auth"), task("broken part"))
    script(model, opening, subagent, "In \x1b]0;title\x07auth.py.\x08")

    ran = gofer("where is auth?")

    assert (ran.code, ran.out) == (0, "In auth.py.\\x08\n")
    for line in ("started (explore)", "turn 2/15", "glob *.py", "completed in"):
        assert f"  [Find Auth] {line}" in ran.err
    assert "): It is in auth.py.\n" in ran.err and "[Broken Part] failed: " in ran.err


def test_a_parallel_run_counts_those_that_are_done(gofer, model):
    def subagent(request):
        return Fail(400, "Refused") if "broken" in request.text else "Found."

    script(model, in_parallel(task("one"), task("two"), task("broken")), subagent)

    tallies = [line for line in gofer("go").err.splitlines() if " of 3 done" in line]

    assert (len(tallies), tallies[-1]) == (3, "  2 of 3 done, 1 failed")


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"GOFER_SUBAGENT_MODEL": "gpt-4o-mini"}, ["25%"]),
        ({"GOFER_SUBAGENT_MODEL": "openai:qwen3", "GOFER_CONTEXT_TOKENS": 64_000}, ["50%"]),
        ({"GOFER_SUBAGENT_MODEL": "openai:qwen3"}, []),
    ],
)
def test_a_share_of_the_context_is_shown_where_its_size_is_known(
    gofer, light_model, set_env, settings, shown
):
    set_env(**settings)
    light_model.will(Say("Found.", tokens=(31_000, 1000)))

    assert re.findall(r"context (\S+%)", gofer("@explore find it").err) == shown


def test_subagent_progress_can_be_turned_off(gofer, model, set_env):
    set_env(GOFER_SHOW_SUBAGENT_PROGRESS="false")
    script(model, in_parallel(task("find the auth")), lambda request: "Found.")

    ran = gofer("where is auth?")

    assert ran.out == "Done.\n" and "[Find Auth]" not in ran.err


def test_piped_text_is_one_message_unless_plain_asks_for_lines(gofer, model):
    model.will("One.", "Two.", "Three.")

    assert gofer(stdin="first\nsecond\n").out == "One.\n"
    lines = "first\n/subagent explore second\n/usage\n/help\n/quit\nnever\n"
    ran = gofer("--plain", stdin=lines)

    assert ran.out.startswith("Two.\nThree.\n") and "By day" in ran.out and "@explore" in ran.out
    assert [is_subagent(request) for request in model.requests] == [False, False, True]


def test_continue_takes_up_the_latest_conversation(gofer, model):
    assert "no conversation to continue" in gofer("--continue", "go on").err
    model.will("Older.", "Newer.", "Next.")
    gofer("say something"), gofer("say more")

    assert gofer("--continue", "go on").out == "Next.\n"
    assert "Newer." in model.requests[-1].text and "Older." not in model.requests[-1].text


def test_with_nobody_to_ask_a_denied_write_fails_the_run(gofer, model):
    model.will(call("write_file", path="new.txt", content="x"), "All done.")

    ran = gofer("write it")

    assert ran.code == 1 and "--profile" in ran.err


def test_nothing_to_say_and_options_of_summary_mode_are_usage_errors(gofer, model):
    assert gofer().code == gofer("--pretty", "hello").code == gofer("/subagent plan").code == 2
    assert not model.requests


def test_at_a_terminal_it_asks_and_typing_ahead_is_no_answer(light_model, workspace):
    writes = [call("write_file", path=name, content="new line\n") for name in ("no.txt", "yes.txt")]
    light_model.will(*writes, "Wrote one.", Fail(400, "Refused"))

    with on_a_terminal("--plain", "write them") as terminal:
        terminal.type("y\n")
        for answer in ("\n", "y\n"):
            terminal.expect("+new line")
            terminal.expect("Allow? [y/N] ")
            terminal.type(answer)
        terminal.expect("Changed yes.txt")
        terminal.expect("> ")
        terminal.type("again\n")
        terminal.expect("gofer: ")
        terminal.expect("> ")
        terminal.type("\x04")
        assert terminal.process.wait(PATIENCE) == 0

    assert [path.name for path in workspace.iterdir()] == ["yes.txt"]


def test_a_line_typed_during_a_run_steers_it_and_a_command_waits(light_model):
    held = Held(call("write_file", path="a", content="x"))
    light_model.handler = lambda request: "Finished." if held.waiting else held(request)

    with on_a_terminal("--plain", "go") as terminal:
        while not held.waiting:
            terminal.drain(0.05)
        terminal.type("/quit\nnot the docs\n")
        terminal.expect("was received")
        held.release()
        terminal.expect("Allow?")
        terminal.type("y\n")
        terminal.expect("Finished.")
        assert terminal.process.wait(PATIENCE) == 0

    assert [one.text.count("not the docs") for one in light_model.requests] == [0, 1]
