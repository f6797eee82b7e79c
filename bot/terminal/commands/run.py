"""`gofer run`, which starts the Discord bot."""

import asyncio

import typer

from bot.stopping import until_stopped
from subagents.settings import load_settings

app = typer.Typer(add_completion=False)


@app.command()
def run() -> None:
    """Start the Discord bot."""
    from bot.discord.serving import serve

    asyncio.run(until_stopped(serve(load_settings())))
