"""Finding and running a command, and turning every failure into a sentence and an exit code."""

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
        code, reason = _run_catching_errors(arguments)
        if reason:
            _report_failure(arguments, reason)
        sys.stdout.flush()
    except BrokenPipeError:
        discard(sys.stdout)
        return 1
    except GoferError as error:
        print_error(str(error))
        return 1
    return code


def _run_catching_errors(arguments: list[str]) -> tuple[int, str | None]:
    """Run a command line, and return its exit code and why it failed, if it did."""
    try:
        code = _find_and_run(arguments)
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except BrokenPipeError:
        raise
    except GoferError as error:
        code = 2 if isinstance(error, UsageError) else 1
        return code, str(error)
    except typer.TyperException as error:
        return 2, f"{error.format_message()} See --help."
    except SystemExit as ending:
        if isinstance(ending.code, int):
            return ending.code, None
        # As in Python itself, `sys.exit("text")` is a failure, and `sys.exit()` a success.
        return (1 if ending.code else 0), None
    except Exception as error:
        reason = describe_failure(error)
        if reason:
            return 1, reason
        if "PYTHONDEVMODE" in os.environ:
            raise
        return 1, f"Gofer hit a bug ({type(error).__name__}). PYTHONDEVMODE=1 shows where."
    if code == _INTERRUPTED:
        return code, "Interrupted."
    return code, None


def _find_and_run(arguments: list[str]) -> int:
    """Run the command that the first argument names, or else the chat. Return the exit code."""
    if _names_a_command(arguments):
        name, *rest = arguments
        code = load_command(name).main(rest, f"gofer {name}", standalone_mode=False)
    else:
        from bot.terminal.root import run_without_command

        code = run_without_command(arguments)
    # Typer returns the code of a `typer.Exit`, or else whatever the command's function returned.
    return code if isinstance(code, int) else 0


def _names_a_command(arguments: list[str]) -> bool:
    return bool(arguments) and arguments[0] in command_names()


def _report_failure(arguments: list[str], reason: str) -> None:
    """Print why a command failed, and also as JSON if its caller expects JSON."""
    print_error(reason)
    options = [argument.partition("=")[0] for argument in arguments]
    has_task_option = bool({"--task", "--tasks-file"} & set(options))
    if not _names_a_command(arguments) and has_task_option:
        from bot.terminal.chat.summary import print_failure

        print_failure(reason, options)
    elif "--json" in arguments:
        print_json({"error": reason})
