import asyncio
import logging
from contextlib import suppress

import typer

from bot.terminal.output import print_note
from bot.terminal.session import in_context
from subagents.context import Context

app = typer.Typer(add_completion=False)


@app.command()
def worker() -> None:
    """Do pipelines' tasks from the shared queue, and finish the runs of processes that died."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("subagents.pipelines").setLevel(logging.INFO)

    async def serve(context: Context) -> None:
        from subagents.pipelines.runs.worker import work

        if not context.engine.runner.has_model:
            print_note("gofer: warning: With no model key, this worker hands every task back.")
        with suppress(asyncio.CancelledError):
            await work(context.engine, lambda: print_note("The worker is ready."))

    in_context(serve)
