"""What the tools of one run share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from subagents.context import Context


class Workbench:
    def __init__(self) -> None:
        self.changed = False


@asynccontextmanager
async def open_workbench(context: Context) -> AsyncIterator[Context]:
    """The context for a run's tools. Within another such block it changes nothing."""
    yield context if context.workbench else replace(context, workbench=Workbench())
