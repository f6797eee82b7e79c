import typer

from bot.pulse import check_pulse
from bot.terminal.output import print_result
from bot.terminal.session import read_settings

app = typer.Typer(add_completion=False)


@app.command()
def health() -> None:
    """Exit with 0 if the bot is running and connected to Discord."""
    print_result(f"Connected {check_pulse(read_settings().home):.0f} s ago.")
