"""`gofer run`, which starts the Discord bot."""

import asyncio
from typing import Annotated

import typer

from bot.stopping import until_stopped
from bot.terminal.console.output import print_error
from subagents.base.errors import UsageError
from subagents.settings import load_settings

app = typer.Typer(add_completion=False)


@app.command()
def run(
    wait_on_bad_settings: Annotated[
        bool,
        typer.Option(
            "--wait-on-bad-settings",
            help="If a setting or the token is wrong, wait to be stopped. This is for Docker, "
            "which would restart the bot in a loop.",
        ),
    ] = False,
) -> None:
    """Start the Discord bot."""
    from bot.discord.serving import serve

    try:
        asyncio.run(until_stopped(serve(load_settings())))
    except UsageError as error:
        if not wait_on_bad_settings:
            raise
        asyncio.run(until_stopped(_report_and_wait(error)))


async def _report_and_wait(error: UsageError) -> None:
    """Say why the bot cannot start, and then do nothing until cancelled."""
    print_error(f"{error} The bot does nothing until you restart it.")
    await asyncio.Event().wait()
