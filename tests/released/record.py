"""Records what a release stores and offers, by using it as a team would.

To record a release, check out its commit, put today's `tests/released` into that checkout, and run

    .venv/bin/python -m tests.released.record NAME

Then commit `tests/released/NAME/`. The tests find it there, and go on holding the code to the
earlier ones too. Never record a release again with later code. Where a release has a new table,
command with `--json` or hidden command, first add a use of it here or in `surface.py`: the
recorder refuses to leave a table empty or a `--json` unread.

| Name | Commit | Last migration |
|---|---|---|
| format-1 | 125186e | 0007 |
| format-2 | 637a5b4 | 0015 |

A release has two homes. The everyday one is quiet when the bot starts on it. In the one under
`workshop` the bot was killed with long work under way, which the next bot takes up by itself.
"""

import asyncio
import io
import multiprocessing
import os
import re
import signal
import sys
import tempfile
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from bot.terminal.app import run
from tests.released import record_everyday, record_workshop, surface
from tests.released.home import Home, behind_a_fixed_address, save, write_json
from tests.released.server import running_server
from tests.support.forge import Forge
from tests.support.model_server import ModelServer

PROJECT = Path(__file__).resolve().parents[2]


def main(name):
    release = PROJECT / "tests/released" / name
    workshop = release / "workshop"
    workshop.mkdir(parents=True)
    save_python_examples(release)

    with empty_machine() as root:
        record_everyday.use_the_terminal(root, gofer)
        use_and_kill_the_bot(record_everyday.use_the_bot, release)
        save(root, release)

    with empty_machine() as root, running_forge(root) as forge:
        record_workshop.use_the_terminal(root, gofer, forge)
        use_and_kill_the_bot(record_workshop.use_the_bot, workshop)
        record_workshop.write_config(root)
        save(root, workshop, forge)

    with empty_machine() as root, running_forge(root) as forge:
        workshop_rows = Home(workshop, root, forge).rows()

    with empty_machine() as root, ModelServer() as model:
        os.environ.update(model.settings("anthropic"))
        rows = Home(release, root).rows()
        empty = [table for table in rows if not rows[table] and not workshop_rows[table]]
        assert not empty, f"Nothing was stored in {empty}."
        offered = surface.everything(gofer, model, root)
        unread = surface.unread_json(offered)
        assert not unread, f"No keys were read from {unread}."
        surface.save(offered, release)


def save_python_examples(release):
    examples = {}
    for page in sorted(PROJECT.glob("docs/*.md")):
        programs = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
        if programs:
            examples[page.name] = programs
    write_json(release / "examples.json", examples)


@contextmanager
def empty_machine():
    """Give an empty folder to work in, with none of this machine's settings."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "workspace").mkdir()
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "user"),
            "USER": "member",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GOFER_MAX_TRACES": "2",  # Traces are the largest rows by far.
            "GOFER_HOME": str(root / "home"),
            "GOFER_WORKSPACE": str(root / "workspace"),
        }
        with patch.dict(os.environ, variables, clear=True), chdir(root / "workspace"):
            yield root


@contextmanager
def running_forge(root):
    with Forge(root / "forge") as forge:
        os.environ.update({name: str(value) for name, value in forge.settings().items()})
        yield forge


def gofer(*arguments):
    """Run a command in this process. Return its exit code and its standard output."""
    no_input = io.TextIOWrapper(io.BytesIO())
    with redirect_stdout(io.StringIO()) as output, patch("sys.stdin", no_input):
        code = run([str(argument) for argument in arguments])
    return code, output.getvalue()


def use_and_kill_the_bot(use, recording):
    process = multiprocessing.get_context("spawn").Process(target=_use_bot, args=[use, recording])
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL, "The bot failed before the end of its story."


def _use_bot(use, recording):
    async def use_and_die(model):
        async with running_server() as server:
            said = await use(server, model)
            write_json(recording / "discord.json", said)
            os.kill(os.getpid(), signal.SIGKILL)

    with ModelServer() as model:
        # Only the everyday home has cached answers, and only the workshop has a forge to reach.
        is_workshop = use is record_workshop.use_the_bot
        os.environ.update(
            model.settings("anthropic") if is_workshop else behind_a_fixed_address(model)
        )
        asyncio.run(use_and_die(model))


if __name__ == "__main__":
    main(*sys.argv[1:])
