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

_LONGEST_INTENTION = 200
# The sentence with the model's intention is looked for in this many characters.
_CHARACTERS_SEARCHED = 2000


@dataclass(eq=False)
class BatchItem:
    """One task of a batch, in the conversation `key`.

    Its summary is kept true at every moment, so it can be shown however the batch ends.
    """

    key: str
    message: Message
    summary: ShortAnswer = field(default_factory=lambda: ShortAnswer("Stopped before it started."))
    answer: Answer | None = None
    activity: ToolActivity = field(default_factory=ToolActivity)


class BatchListener(Protocol):
    """Hears when each task of a batch begins, says what it is about to do, and ends."""

    def began(self, item: BatchItem) -> None: ...

    def announced(self, item: BatchItem, intention: str) -> None: ...

    def ended(self, item: BatchItem) -> None: ...


class _IntentionListener:
    """Listens to a run, and reports once what the model says before its tools run.

    The report is the first sentence of the text that the model streamed, so it costs no model call.
    """

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._text = ""
        self._has_reported = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, TextArrived):
            self._text = event.text
        elif isinstance(event, ToolStarted) and not self._has_reported:
            # Streamed text still has a local model's thoughts.
            after_thoughts = self._text.rpartition("</think>")[2]
            sentence = first_sentences(after_thoughts[:_CHARACTERS_SEARCHED], 1)
            if sentence:
                self._has_reported = True
                self._report(shorten(" ".join(sentence.split()), _LONGEST_INTENTION))


async def run_batch(
    context: Context,
    items: Sequence[BatchItem],
    brevity: Brevity,
    at_once: int,
    listener: BatchListener,
) -> None:
    """Run the tasks, `at_once` at a time and with nobody to approve, and fill in each item."""
    slots = asyncio.Semaphore(at_once)

    async def run_item(item: BatchItem) -> None:
        async with slots:
            listener.began(item)
            started = time.monotonic()
            listening = context.listening(_IntentionListener(partial(listener.announced, item)))
            try:
                await _run_task(replace(listening, approver=None), item, brevity)
            except GoferError as error:
                item.summary.text = context.redact(str(error))
            finally:
                item.summary.seconds = time.monotonic() - started
                listener.ended(item)

    try:
        async with asyncio.TaskGroup() as group:
            for item in items:
                group.create_task(run_item(item))
    finally:
        ran_side_by_side = at_once > 1 and len(items) > 1
        if ran_side_by_side:
            _share_out_changes(items)


async def _run_task(context: Context, item: BatchItem, brevity: Brevity) -> None:
    """Take a task's turn and fill in its summary. Raise GoferError if the task failed."""
    summary = ShortAnswer("Stopped before it was done.")
    item.summary = summary
    turn = turn_queue(context.engine).start(
        context.listening(item.activity), item.key, item.message
    )
    try:
        answer = await turn.answer()
    finally:  # A run that was stopped has an answer too, with what it had spent and changed.
        if turn.task.done() and not turn.task.cancelled():
            item.answer = turn.task.result()
            summary.usage.add(item.answer.usage)
            summary.files_modified = item.answer.files_modified
            summary.pull_requests = item.answer.pull_requests
    failure = failure_of(answer, context.settings.profile)
    if failure:
        raise GoferError(failure)
    summary.text = await condense(context, answer.text, brevity, summary.usage)
    summary.is_success = True


def _share_out_changes(items: Sequence[BatchItem]) -> None:
    """Leave in each task's summary only the changed files that can be that task's work.

    A run sees all that changed while it ran, and some of that was the work of the other tasks. A
    file that no task's tools reported stays with each task that used the shell.
    """
    modified_by_any_task = {path for item in items for path in item.activity.modified}
    for item in items:
        modified_by_task = item.activity.modified
        used_shell = "bash" in item.activity.tool_calls
        item.summary.files_modified = tuple(
            path
            for path in item.summary.files_modified
            if path in modified_by_task or (used_shell and path not in modified_by_any_task)
        )
