"""The entry point of `gofer`, which runs a command in the warm process or in this one.

The rest of Gofer is imported only when the command runs in this process.
"""

import gc
import os
import signal
import sys
from collections.abc import Iterator

from bot.terminal.warm.client import WARM_COMMANDS, likely_folder, may_run_warm, run_in


def main() -> None:
    """Run the command on the command line, and exit with its code."""
    # Collect garbage less often, since imports make many objects and no garbage.
    gc.set_threshold(50_000)
    # SIGTERM raises KeyboardInterrupt, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The shell closed the stream, as in `2>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        code = _run_warm(sys.argv[1:])
        if code is None:
            code = run(sys.argv[1:])
    except KeyboardInterrupt:  # Ctrl-C came before the command began.
        code = 128 + signal.SIGINT
    gc.freeze()  # This skips the garbage collection at exit, which would only cost time.
    sys.exit(code)


def _run_warm(arguments: list[str]) -> int | None:
    """Run a command in the warm process and return its exit code, or None if nothing was run."""
    if not may_run_warm(arguments):
        return None
    code = run_in(likely_folder(), arguments)
    if code is not None:
        return code
    from bot.terminal.warm.starting import run_elsewhere_or_start

    return run_elsewhere_or_start(arguments)


def run(arguments: list[str]) -> int:
    """Run one command line in this process and give its exit code."""
    from bot.terminal.dispatch import run_command

    return run_command(arguments)


def stay_warm() -> None:
    """Run as the warm process. This is that process's entry point."""
    from bot.terminal.warm.server import serve

    serve(_load_commands(), run)


def _load_commands() -> Iterator[None]:
    """Import what the warm commands need, yielding between steps so the caller can stop."""
    from importlib import import_module

    from bot.terminal.commands import load_command
    from subagents.preload import preload

    for name in (*WARM_COMMANDS, "hook"):
        load_command(name)
    for name in ("dispatch", "root", "chat.plain", "chat.summary"):
        import_module(f"bot.terminal.{name}")
    yield from preload()
