"""`gofer demo`, which runs the bot in a simulated channel."""

import asyncio
from importlib.util import find_spec
from typing import Annotated

import typer

from bot.demo.isolation import isolated
from bot.stopping import until_stopped
from bot.terminal.console.output import print_note, print_result
from bot.terminal.console.session import terminal_settings
from subagents.base.errors import UsageError

app = typer.Typer(add_completion=False)


_MODULES_OF_DEMO_EXTRA = ("simcord", "PIL", "linkify_it", "regex")


@app.command()
def demo(
    samples: Annotated[
        bool, typer.Option("--samples", help="Use sample repositories, not the workspace's.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address.")
    ] = False,
) -> None:
    """Try the real bot in a simulated channel, in your browser. It needs no token."""
    if not all(find_spec(module) for module in _MODULES_OF_DEMO_EXTRA):
        raise UsageError(
            "The demo needs Gofer's demo extra. In a checkout of Gofer, run ./gofer demo, "
            "or install it with: uv tool install '.[demo]'"
        )
    import threading
    import webbrowser

    from bot.demo.channel import serve_channel

    def announce(url: str) -> None:
        print_result(url)
        print_note("Whoever has that address can use the demo. Ctrl-C ends it.")
        if not no_browser:
            # Opening some browsers blocks until they are closed, so it is done in a thread.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    async def session() -> None:
        async with isolated(terminal_settings(), samples=samples) as (settings, on_samples):
            print_note(f"Starting the demo on {'samples' if on_samples else settings.workspace}")
            await serve_channel(settings, on_samples=on_samples, port=port, announce=announce)

    asyncio.run(until_stopped(session()))
