"""What terminal commands share: settings, the caller, and running an errand."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import typer

from bot.phrases import footer
from bot.progress_line import ProgressLine
from bot.terminal.console.output import (
    erase_progress,
    print_json,
    print_note,
    print_progress,
    print_result,
)
from subagents.base.errors import UsageError
from subagents.base.serial import to_json
from subagents.core.caller import Caller
from subagents.core.outcome import Outcome
from subagents.core.workspace import enclosing_repository
from subagents.engine import Context, Engine
from subagents.settings import Settings, load_settings

T = TypeVar("T")

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ModelOption = Annotated[str | None, typer.Option("--model", help="As provider:name.")]
NoCacheFlag = Annotated[bool, typer.Option("--no-cache", help="Ask the model again.")]


def read_settings(**flags: Any) -> Settings:
    """Load the settings, with `flags` overriding them, and print their warnings."""
    settings = load_settings(**flags)
    for warning in settings.warnings:
        print_note(f"gofer: warning: {warning}")
    return settings


def terminal_settings(**flags: Any) -> Settings:
    """Load the settings for someone at a prompt, who may be in a subfolder of their repository.

    Unless a setting names the workspace, the root of that repository becomes the workspace.
    """
    settings = read_settings(**flags)
    if "workspace" in settings.given:
        return settings
    root = enclosing_repository(settings.workspace)
    return replace(settings, workspace=root) if root else settings


def terminal_caller() -> Caller:
    """Return the person at the terminal as a caller, who counts as an admin."""
    name = os.environ.get("USER") or os.environ.get("LOGNAME") or "terminal"
    return Caller(user_id=f"terminal:{name}", name=name, is_admin=True)


def in_context(
    work: Callable[[Context], Awaitable[T]], *, shows_progress: bool = True, **flags: Any
) -> T:
    """Run `work` as the person at the terminal. SIGTERM stops it the way Ctrl-C does.

    `flags` override the settings of the same names, as in `profile="locked"`. Work that is
    not simply waited for, such as a chat, turns `shows_progress` off.
    """
    run = _with_progress if shows_progress else _in_new_engine
    return run_interruptibly(run(terminal_settings(**flags), work))


def run_with_settings(settings: Settings, work: Callable[[Context], Awaitable[T]]) -> T:
    """Run `work` as the person at the terminal, under settings that may not be saved yet."""
    return asyncio.run(_with_progress(settings, work))


@asynccontextmanager
async def showing_progress() -> AsyncIterator[ProgressLine]:
    """Show on a terminal that a slow block is at work. The line says more if it gets the events."""

    async def show_line(line: str) -> None:
        print_progress(line)

    progress = ProgressLine(show_line)
    try:
        yield progress
    finally:
        await progress.stop()
        erase_progress()


async def _with_progress(settings: Settings, work: Callable[[Context], Awaitable[T]]) -> T:
    async with showing_progress() as progress:
        return await _in_new_engine(settings, lambda context: work(context.listening(progress)))


async def _in_new_engine(settings: Settings, work: Callable[[Context], Awaitable[T]]) -> T:
    async with Engine(settings) as engine:
        return await work(await engine.context(terminal_caller()))


def run_interruptibly(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` in a new event loop, where Ctrl-C or SIGTERM cancels it.

    Either signal raises KeyboardInterrupt, once `work` has tidied up.
    """
    is_terminated = False

    # SIGTERM is not passed on as SIGINT, because a shell's background job ignores SIGINT.
    def terminate(task: asyncio.Task[Any]) -> None:
        nonlocal is_terminated
        is_terminated = True
        task.cancel()

    async def run_until_terminated() -> T:
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminate, task)
        return await work

    try:
        return asyncio.run(run_until_terminated())
    except asyncio.CancelledError:
        if is_terminated:
            raise KeyboardInterrupt from None
        raise


def show(
    outcome: Outcome[T],
    render: Callable[[T], str],
    *,
    as_json: bool,
    error: str | None = None,
    **extra_json: Any,
) -> None:
    """Print an errand's result. With an `error`, the job failed in part and the exit code is 1.

    `extra_json` holds further keys for the JSON.
    """
    if as_json:
        document = outcome.to_json() | to_json(extra_json)
        if error:
            document["error"] = error
        print_json(document)
    else:
        print_result(render(outcome.result))
        for notice in outcome.notices:
            print_note(notice)
        if outcome.usage.model or outcome.usage.model_calls:
            print_note(footer(outcome.usage, outcome.seconds))
    if error:
        raise typer.Exit(1)


def _check_server_id(value: str | None) -> str | None:
    """Return the value of `--server` without spaces, or refuse one that is not an id."""
    if value is None:
        return None
    if not (value.isascii() and value.strip().isdigit()):
        raise UsageError("--server takes a Discord id, which is all digits.")
    return value.strip()


ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server", metavar="ID", help="Only this Discord server.", callback=_check_server_id
    ),
]
