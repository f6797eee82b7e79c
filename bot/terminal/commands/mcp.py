"""`gofer mcp`, which serves the errands over MCP."""

import asyncio

import typer

from bot.stopping import until_stopped
from bot.terminal.console.session import terminal_settings

app = typer.Typer(add_completion=False)


@app.command()
def mcp() -> None:
    """Serve the errands, the radar and proofs to other agents, over MCP."""
    from bot.terminal.mcp import serve

    asyncio.run(until_stopped(serve(terminal_settings())))
