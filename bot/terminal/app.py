"""`gofer`: finds the command, runs it, and turns every failure into a sentence and an exit code."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

import typer
from typer._click import Command, Context
from typer.core import TyperGroup

from bot.terminal.output import print_error, print_json
from subagents.errors import GoferError, UsageError

_INTERRUPTED = 130


def command_names() -> list[str]:
    files = Path(__file__).with_name("commands").glob("[a-z]*.py")
    return sorted(file.stem.replace("_", "-") for file in files)


class Commands(TyperGroup):
    """Loads a command's module only when it is asked for."""

    def list_commands(self, ctx: Context) -> list[str]:
        return command_names()

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        if cmd_name not in command_names():
            return None
        module = import_module(f"bot.terminal.commands.{cmd_name.replace('-', '_')}")
        command = typer.main.get_command(module.app)
        command.name = cmd_name
        return command


app = typer.Typer(cls=Commands, add_completion=False)


@app.callback()
def gofer() -> None:
    """Gofer runs a software team's errands, in Discord and here."""


def main() -> None:
    # Imports make many objects and no garbage, and at exit there is no point in collecting any.
    gc.set_threshold(50_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run(arguments: list[str]) -> int:
    """Run one command line and give its exit code."""
    try:
        code = typer.main.get_command(app).main(
            arguments or ["--help"], "gofer", standalone_mode=False
        )
        sys.stdout.flush()
        if code == _INTERRUPTED:
            return _fail(arguments, "Interrupted.", code)
        return code if isinstance(code, int) else 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except GoferError as error:
        return _fail(arguments, str(error), 2 if isinstance(error, UsageError) else 1)
    except typer.TyperException as error:
        return _fail(arguments, f"{error.format_message()} See --help.", 2)
    except Exception as error:
        if "PYTHONDEVMODE" in os.environ:
            raise
        reason = f"Gofer hit a bug ({type(error).__name__}). PYTHONDEVMODE=1 shows where."
        return _fail(arguments, reason, 1)


def _fail(arguments: list[str], reason: str, code: int) -> int:
    if "--json" in arguments:
        print_json({"error": reason})
    print_error(reason)
    return code
