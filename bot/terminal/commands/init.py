"""`gofer init`, which sets Gofer up."""

import typer

app = typer.Typer(add_completion=False)


@app.command()
def init() -> None:
    """Set Gofer up, step by step."""
    from bot.terminal.setup.walkthrough import walk_through

    walk_through()
