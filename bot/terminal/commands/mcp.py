import asyncio

import typer

from bot.terminal.session import terminal_settings

app = typer.Typer(add_completion=False)


@app.command()
def mcp() -> None:
    """Serve the subagents to other agents, over MCP on standard input and output."""
    from bot.stopping import until_stopped
    from bot.terminal.mcp_server import serve

    asyncio.run(until_stopped(serve(terminal_settings())))
