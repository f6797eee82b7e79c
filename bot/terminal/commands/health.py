import typer

from bot.health import check_health
from bot.terminal.console.output import print_result
from bot.terminal.console.session import read_settings

app = typer.Typer(add_completion=False)


@app.command()
def health() -> None:
    """Exit with 0 if the bot is running and connected to Discord."""
    print_result(f"Connected {check_health(read_settings().home):.0f} s ago.")
