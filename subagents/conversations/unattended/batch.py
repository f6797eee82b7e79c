"""Tasks that run a few at a time. One that fails does not stop the rest."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from subagents.agents.result import ToolActivity
from subagents.base.errors import GoferError
from subagents.base.text import shorten
from subagents.conversations.message import Answer, Message
from subagents.conversations.queue import turn_queue
from subagents.conversations.unattended.sentences import first_sentences
from subagents.conversations.unattended.summary import Brevity, ShortAnswer, condense, failure_of
from subagents.core.events import Event, TextArrived, ToolStarted
from subagents.engine import Context


@dataclass(eq=False)
class Item:
    """A task in the conversation `key`. However the batch ends, its summary is true."""

    key: str
    message: Message
    summary: ShortAnswer = field(default_factory=lambda: ShortAnswer("Stopped before it started."))
    answer: Answer | None = None
    activity: ToolActivity = field(default_factory=ToolActivity)


class BatchListener(Protocol):
    def began(self, item: Item) -> None: ...

    def announced(self, item: Item, intention: str) -> None: ...

    def ended(self, item: Item) -> None: ...


class _Preview:
    """Tells what the model says before its tools run, once. That takes no call of its own."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._said = ""
        self._has_told = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, TextArrived):
            self._said = event.text
        elif isinstance(event, ToolStarted) and not self._has_told:
            # Streamed text still has a local model's thoughts.
            sentence = first_sentences(self._said.rpartition("</think>")[2][:2000], 1)
            if sentence:
                self._has_told = True
                self._tell(shorten(" ".join(sentence.split()), 200))


async def run_batch(
    context: Context, items: Sequence[Item], brevity: Brevity, at_once: int, onlooker: BatchListener
) -> None:
    seats = asyncio.Semaphore(at_once)

    async def take(item: Item) -> None:
        async with seats:
            onlooker.began(item)
            started = time.monotonic()
            heard = context.listening(_Preview(partial(onlooker.announced, item)))
            try:
                await _run(replace(heard, approver=None), item, brevity)
            except GoferError as error:
                item.summary.text = context.redact(str(error))
            finally:
                item.summary.seconds = time.monotonic() - started
                onlooker.ended(item)

    try:
        async with asyncio.TaskGroup() as group:
            for item in items:
                group.create_task(take(item))
    finally:
        if at_once > 1 and len(items) > 1:
            _share_out_changes(items)


async def _run(context: Context, item: Item, brevity: Brevity) -> None:
    summary = item.summary = ShortAnswer("Stopped before it was done.")
    run = turn_queue(context.engine).start(context.listening(item.activity), item.key, item.message)
    try:
        answer = await run.answer()
    finally:  # A run that was stopped has an answer too, with what it had spent and changed.
        if run.task.done() and not run.task.cancelled():
            item.answer = run.task.result()
            summary.usage.add(item.answer.usage)
            summary.files_modified = item.answer.files_modified
            summary.pull_requests = item.answer.pull_requests
    failure = failure_of(answer, context.settings.profile)
    if failure:
        raise GoferError(failure)
    summary.text = await condense(context, answer.text, brevity, summary.usage)
    summary.is_success = True


def _share_out_changes(items: Sequence[Item]) -> None:
    """A run sees all that changed while it ran, and some of that was its neighbours' work."""
    claimed = {path for item in items for path in item.activity.modified}
    for item in items:
        own = item.activity.modified
        used_shell = "bash" in item.activity.tool_calls
        item.summary.files_modified = tuple(
            path
            for path in item.summary.files_modified
            if path in own or (used_shell and path not in claimed)
        )
