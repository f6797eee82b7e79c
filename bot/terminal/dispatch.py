"""Finds the command, runs it, and turns every failure into a sentence and an exit code."""

import os
import sys

import typer

from bot.terminal.commands import command_names, load_command
from bot.terminal.console.output import discard, print_error, print_json
from subagents.base.errors import GoferError, UsageError, describe_failure

_INTERRUPTED = 130


def run_command(arguments: list[str]) -> int:
    """Run one command line and give its exit code."""
    try:
        code, reason = _attempt(arguments)
        if reason:
            _report(arguments, reason)
        sys.stdout.flush()
    except BrokenPipeError:
        discard(sys.stdout)
        return 1
    except GoferError as error:
        print_error(str(error))
        return 1
    return code


def _attempt(arguments: list[str]) -> tuple[int, str | None]:
    try:
        code = _dispatch(arguments)
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except BrokenPipeError:
        raise
    except GoferError as error:
        return 2 if isinstance(error, UsageError) else 1, str(error)
    except typer.TyperException as error:
        return 2, f"{error.format_message()} See --help."
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else int(bool(ending.code)), None
    except Exception as error:
        reason = describe_failure(error)
        if reason:
            return 1, reason
        if "PYTHONDEVMODE" in os.environ:
            raise
        return 1, f"Gofer hit a bug ({type(error).__name__}). PYTHONDEVMODE=1 shows where."
    return code, "Interrupted." if code == _INTERRUPTED else None


def _dispatch(arguments: list[str]) -> int:
    if _names_a_command(arguments):
        name, *rest = arguments
        code = load_command(name).main(rest, f"gofer {name}", standalone_mode=False)
    else:
        from bot.terminal.root import run_without_command

        code = run_without_command(arguments)
    return code if isinstance(code, int) else 0


def _names_a_command(arguments: list[str]) -> bool:
    return bool(arguments) and arguments[0] in command_names()


def _report(arguments: list[str], reason: str) -> None:
    print_error(reason)
    options = [argument.partition("=")[0] for argument in arguments]
    if not _names_a_command(arguments) and {"--task", "--tasks-file"} & set(options):
        from bot.terminal.chat.summary import print_failure

        print_failure(reason, options)
    elif "--json" in arguments:
        print_json({"error": reason})
