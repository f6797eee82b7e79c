"""`gofer worker`, a process that does the tasks and test runs of other processes."""

import asyncio
import logging
from contextlib import suppress

import typer

from bot.logs import start_logging
from bot.terminal.console.session import in_context
from subagents.engine import Context

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)


@app.command()
def worker() -> None:
    """Do pipelines' tasks and searches' test runs, and finish the runs of processes that died."""

    async def serve(context: Context) -> None:
        from subagents.pipelines.runs.worker import work

        start_logging(context.settings, context.redact)
        if not context.engine.runner.has_model:
            log.warning(
                "With no model key, this worker hands every task back, and only runs tests."
            )
        with suppress(asyncio.CancelledError):
            await work(context.engine, lambda: log.info("The worker is ready."))

    in_context(serve, shows_progress=False)
