import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support.terminal import GOFER, PATIENCE, on_a_terminal


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gitstats", "gitstatus"),
        ("gitstats api --json", "gitstatus"),
        ("--plain Gitstatus", "gitstatus"),
        ("git status", "gitstatus"),
        ("status", "gitstatus"),
        ("commit", "commit-msg"),
        ("commitmsg api", "commit-msg"),
        ("summarise notes.txt", "summarize"),
        ("repos list", "repo"),
        ("rnu", "run"),
        ("help", "--help"),
        ("--model gpt-4o review", "review"),
    ],
)
def test_a_mistyped_command_gets_a_suggestion_and_costs_nothing(gofer, model, typed, meant):
    ran = gofer(*typed.split())

    assert ran.code == 2 and f"gofer {meant}" in ran.err and not model.requests


@pytest.mark.parametrize(
    "words", [["hello"], ["review the login"], ["look", "at", "this"], ["--", "gitstats"]]
)
def test_a_prompt_is_not_taken_for_a_command(gofer, model, words):
    model.will("Hello.")

    assert gofer(*words).out == "Hello.\n"


def test_version(gofer):
    ran = gofer("--version")

    assert (ran.code, ran.out) == (0, f"gofer {version('goferbot')}\n")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("gofer gits", ["gitstatus"]),
        ("gofer --tas", ["--task", "--tasks-file"]),
        ("gofer --profile l", ["locked"]),
        ("gofer repo l", ["list"]),
        ("gofer gitstatus --j", ["--json"]),
    ],
)
def test_the_shell_completes_commands_options_and_values(gofer, set_env, line, offered):
    set_env(_GOFER_COMPLETE="complete_bash", COMP_WORDS=line, COMP_CWORD=line.count(" "))

    assert gofer().out.split() == offered


def test_help_lists_both_and_loads_nothing_heavy():
    program = "import sys; from bot.terminal.app import run; run(['--help']); print(*sys.modules)"

    printed = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())

    assert {"--task", "--continue", "gitstatus"} <= printed
    assert not {"anthropic", "openai", "pydantic_ai", "discord", "sqlalchemy", "textual"} & printed


@pytest.mark.parametrize("arguments", [["--version"], ["--task", " "], ["gitstatus", "--json"]])
def test_a_closed_pipe_ends_it_quietly(arguments):
    reading, writing = os.pipe()
    os.close(reading)

    ran = subprocess.run([*GOFER, *arguments], stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)

    assert ran.returncode and not re.search("Traceback|BrokenPipe|bug", ran.stderr)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_takes_the_colours_off_the_screen(model, set_env, monkeypatch, no_color):
    monkeypatch.delenv("NO_COLOR", raising=False)
    set_env(TERM="xterm-256color", **({"NO_COLOR": no_color} if no_color else {}))

    with on_a_terminal() as terminal:
        terminal.expect("subagents running")
        terminal.expect("Usage")

    assert bool(re.search(r"[\[;][34]8;[25];", terminal.seen)) == (not no_color)


def test_a_first_prompt_is_answered_and_sigterm_gives_the_terminal_back(light_model, set_env):
    set_env(TERM="xterm-256color")
    light_model.will("Greetings.")

    with on_a_terminal("say hello") as terminal:
        terminal.expect("Greetings.")
        terminal.process.terminate()
        terminal.expect("\x1b[?1049l")  # The shell's screen is back.
        assert terminal.process.wait(PATIENCE) == 130


@pytest.mark.parametrize(
    "spoil",
    [
        "mount -t tmpfs -o ro none $GOFER_HOME",
        "mount -t tmpfs -o size=4k none $GOFER_HOME && echo > $GOFER_HOME/filler",
    ],
)
def test_a_read_only_or_full_home_is_named_and_status_still_works(
    model, make_repo, set_env, tmp_path, spoil
):
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("Mounting needs a user namespace.")
    make_repo("api").stage({"hooks.py": "retry()\n"})
    (home := tmp_path / "spoilt").mkdir()
    set_env(GOFER_HOME=home, GOFER_DATABASE_URL="")
    script = f'{spoil} && "$@" gitstatus && "$@" review'

    ran = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *GOFER], capture_output=True, text=True
    )

    assert (ran.returncode, ran.stdout[:10]) == (1, "api · main")
    assert "GOFER_HOME is a folder that Gofer may write to, on a disk with free" in ran.stderr


def test_help_offers_things_to_try_and_groups_commands_by_purpose(gofer):
    text = gofer("--help").out

    places = [text.index(words) for words in ("Try first", "to finish a change", "to set Gofer up")]
    assert places == sorted(places)
    assert "to do more" not in text
