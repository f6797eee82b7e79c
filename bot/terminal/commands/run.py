import asyncio
import logging

import typer

from bot.terminal.session import read_settings

app = typer.Typer(add_completion=False)


@app.command()
def run() -> None:
    """Start the Discord bot."""
    from bot.discord.serving import serve

    settings = read_settings()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("bot").setLevel(logging.INFO)
    asyncio.run(serve(settings))
