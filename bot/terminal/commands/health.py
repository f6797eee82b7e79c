"""`gofer health`, which tells whether the bot is connected."""

import typer

from bot.health import check_health
from bot.terminal.console.output import print_result
from bot.terminal.console.session import read_settings

app = typer.Typer(add_completion=False)


@app.command()
def health() -> None:
    """Exit with 0 if the bot is running and connected to Discord."""
    seconds = check_health(read_settings().home)
    print_result(f"Connected {seconds:.0f} s ago.")
