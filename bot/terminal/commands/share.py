"""`gofer share`, which shares work in progress with the team."""

import asyncio
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.terminal.console.output import print_note, print_result
from bot.terminal.console.session import read_settings, run_interruptibly, showing_progress
from bot.terminal.render.share import render_manifest, render_receipt, render_warning
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import one_line
from subagents.team.sharing.share import Share, open_share

app = typer.Typer(add_completion=False)


@app.command()
def share(
    watch: Annotated[bool, typer.Option("--watch", help="Keep it current until stopped.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would leave this machine.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Skip the first-use question.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Delete your snapshot.")] = False,
    untracked: Annotated[
        bool, typer.Option("--untracked", "-u", help="Include new files that are not staged.")
    ] = False,
    allow_tests: Annotated[
        bool, typer.Option("--allow-tests", help="Let the radar run the tests on it.")
    ] = False,
    remote: Annotated[str | None, typer.Option(help="The team's remote, if not origin.")] = None,
) -> None:
    """Let your team see your work in progress, through the repository's remote."""
    if [watch, dry_run, stop].count(True) > 1:
        raise UsageError("Give only one of --watch, --dry-run and --stop.")
    settings = read_settings()

    async def session() -> None:
        async with open_share(
            settings, Path.cwd(), remote=remote, untracked=untracked, may_run=allow_tests
        ) as sharing:
            if stop:
                await _delete_snapshot(sharing)
                return
            async with showing_progress():
                pack = await sharing.prepare()
            if dry_run:
                print_result(render_manifest(pack, sharing.destination))
                return
            if not sharing.is_agreed:
                print_note(render_warning(sharing.destination))
                if not yes:
                    print_note(f"\n{render_manifest(pack, sharing.destination)}\n")
                    _ask_for_consent()
                sharing.agree()
            async with showing_progress():
                await sharing.send(pack)
            print_result(render_receipt(pack, sharing.destination))
            if watch:
                await _keep_sharing(sharing, settings.share_seconds)

    run_interruptibly(session())


async def _delete_snapshot(sharing: Share) -> None:
    remote = one_line(sharing.destination.label)
    if await sharing.stop():
        print_result(f"Deleted your snapshot on {remote}.")
    else:
        print_result(f"You have no snapshot on {remote}.")


def _ask_for_consent() -> None:
    """Ask whether to share, and raise an error unless the answer is yes."""
    print("Share it? [y/N] ", end="", file=sys.stderr, flush=True)
    # Let Ctrl-C raise at once. asyncio's handler would hold it back until a line is typed.
    asyncio_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = sys.stdin.readline() if sys.stdin else ""
    finally:
        signal.signal(signal.SIGINT, asyncio_handler)
    if not answer:  # Standard input has ended, or is closed.
        print_note("")  # This ends the question's line.
        raise UsageError(
            "Nothing was shared, because standard input gave no answer. "
            "Add --yes to share without being asked."
        )
    if answer.strip().lower() not in ("y", "yes"):
        raise GoferError("Nothing was shared.")


async def _keep_sharing(sharing: Share, seconds: float) -> None:
    """Update the snapshot every `seconds`, until `gofer share --stop` is run."""
    print_note("Watching. Ctrl-C keeps the last snapshot; gofer share --stop deletes it.")
    last_error = None
    while sharing.is_agreed:
        await asyncio.sleep(seconds)
        try:
            pack = await sharing.update()
            if pack:
                print_result(render_receipt(pack, sharing.destination))
            last_error = None
        except GoferError as error:  # A laptop goes offline, and comes back.
            if last_error != str(error):
                print_note(f"gofer: not shared, will try again: {error}")
            last_error = str(error)
    print_note("Sharing was stopped.")
