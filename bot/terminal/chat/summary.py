"""`gofer --task`: whole conversations with nothing but JSON on standard output."""

import sys
import time
from collections.abc import Sequence
from typing import Any

from bot.phrases import dollars, some
from bot.terminal.chat.activity import bar
from bot.terminal.chat.opening import Opening, chat_model, new_key, notes_on, piped_input
from bot.terminal.console.inputs import read_input
from bot.terminal.console.output import print_error, print_json, print_note
from bot.terminal.console.session import in_context
from subagents.agents.labels import label_for
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count, shorten
from subagents.conversations.message import Message
from subagents.conversations.unattended.batch import Item, run_batch
from subagents.conversations.unattended.summary import Brevity, ShortAnswer, condense_batch
from subagents.conversations.unattended.task_list import parse_tasks
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.inputs.material import from_text

MOST_TASKS = 1000
_MOST_RECAPPED = 10


def run_tasks(
    opening: Opening,
    typed: list[str],
    file: str | None,
    brevity: Brevity,
    summary_prompt: str | None,
    jobs: int,
    pretty: bool,
) -> None:
    is_batch = len(typed) > 1 or file is not None
    items = _items(opening, typed, file)
    model = None
    code = 0

    async def work(context: Context) -> None:
        nonlocal model
        lines = _Lines(context, len(items) if is_batch else None)
        if not is_batch:
            print_note(lines.preview(items[0]))
        context, items[0].key = await opening.begin(context)
        model = chat_model(context)
        started = time.monotonic()
        spent = Usage()
        words = ""
        try:
            await run_batch(context, items, brevity, jobs, lines)
            if is_batch and brevity.by_model and any(item.summary.is_success for item in items):
                told = (f"Task: {shorten(it.message.text, 200)}\n{_ending(it)}" for it in items)
                words = await condense_batch(context, "\n\n".join(told), brevity, spent)
        finally:
            if is_batch:
                lines.sum_up(items, words, spent, time.monotonic() - started)

    try:
        in_context(work, profile=opening.profile, summary_prompt=summary_prompt)
    except KeyboardInterrupt:
        code = 130
    except GoferError as error:
        print_error(str(error))
        code = 2 if isinstance(error, UsageError) else 1
        for item in (item for item in items if item.answer is None):
            item.summary.text = str(error)
    documents = [_document(item.summary, model) for item in items]
    print_json(documents if is_batch else documents[0], pretty=pretty)
    sys.exit(code or int(not all(item.summary.is_success for item in items)))


def print_failure(reason: str, options: Sequence[str]) -> None:
    """The JSON for a call that failed before it was known what its tasks are."""
    document = _document(ShortAnswer(reason), None)
    number = options.count("--task")
    is_batch = number > 1 or "--tasks-file" in options
    print_json([document] * (number or 1) if is_batch else document, pretty="--pretty" in options)


def _items(opening: Opening, typed: list[str], file: str | None) -> list[Item]:
    if not all(task.strip() for task in typed):
        raise UsageError("The task is empty. Say what to do, as in --task 'explain the build'.")
    tasks = list(typed)
    if file is not None:
        listing = read_input(file)
        tasks += parse_tasks(listing.name, listing.text)
    if len(tasks) > MOST_TASKS:
        raise UsageError(f"A batch has at most {MOST_TASKS:,} tasks. Split it.")
    if opening.resume and len(tasks) > 1:
        raise UsageError("--continue takes one task: a batch has a conversation for each.")
    given = piped_input()
    if opening.prompt.strip():
        given = (from_text("context", opening.prompt), *given)
    return [Item(new_key(), Message(task, given)) for task in tasks]


def _document(summary: ShortAnswer, model: str | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "model_used": summary.usage.model or model,
        "tokens_used": summary.usage.tokens,
        "elapsed_ms": round(summary.seconds * 1000),
        "status": "success" if summary.is_success else "error",
    }
    if summary.files_modified:
        metadata["files_modified"] = list(summary.files_modified)
    if summary.pull_requests:
        metadata["pull_requests"] = list(summary.pull_requests)
    return {"summary": summary.text, "metadata": metadata}


def _ending(item: Item) -> str:
    return f"{'done' if item.summary.is_success else 'not done'}: {item.summary.text}"


class _Lines:
    """Standard error. A batch, which has a `total`, gets a progress bar."""

    def __init__(self, context: Context, total: int | None) -> None:
        self._context = context
        self._total = total
        self._done = 0

    def preview(self, item: Item) -> str:
        return f"[{label_for(self._context.redact(item.message.text[:2000]))}]"

    def began(self, item: Item) -> None:
        if self._total:
            self._with_bar(self.preview(item), self._total)

    def announced(self, item: Item, intention: str) -> None:
        if self._total:
            self._with_bar(f"{self.preview(item)} {intention}", self._total)
        else:
            print_note(intention)

    def ended(self, item: Item) -> None:
        self._done += 1
        notes = notes_on(self._context, item.answer) if item.answer else []
        if self._total:
            ending = "done" if item.summary.is_success else f"failed: {item.summary.text}"
            self._with_bar(" ".join([self.preview(item), ending, *notes]), self._total)
            return
        for note in notes:
            print_note(note)
        if not item.summary.is_success:
            print_error(item.summary.text)

    def sum_up(self, items: Sequence[Item], words: str, spent: Usage, seconds: float) -> None:
        """The whole batch, however it ended. Without the model's `words`, each task has a line."""
        answers = [item.summary for item in items]
        for answer in answers:
            spent.add(answer.usage)
        done = sum(answer.is_success for answer in answers)
        print_note(
            f"\nBatch: {done:,} of {count(len(items), 'task')} done · {seconds:.1f} s · "
            f"{count(spent.tokens, 'token')} · {dollars(spent.cost_usd)}"
        )
        if words:
            print_note(words)
        listed = [it for it in enumerate(items, 1) if not (words and it[1].summary.is_success)]
        listed.sort(key=lambda numbered: numbered[1].summary.is_success)
        for number, item in listed[:_MOST_RECAPPED]:
            ending = shorten(" ".join(_ending(item).split()), 200)
            print_note(f"  {number}. {self.preview(item)} {ending}")
        rest = len(listed[_MOST_RECAPPED:])
        if rest:
            print_note(f"  and {rest:,} more")
        files = sorted({path for answer in answers for path in answer.files_modified})
        if files:
            print_note(f"Changed {some(files, 20)}")
        pulls = sorted({url for answer in answers for url in answer.pull_requests})
        if pulls:
            print_note(f"Pull requests: {some(pulls, 20)}")

    def _with_bar(self, line: str, total: int) -> None:
        progress = f"{bar(self._done, total, 20)} {self._done}/{total}"
        if sys.stderr.isatty():  # The bar keeps the last line, and the next line overwrites it.
            print_note(line.ljust(len(progress)))
            print_note(progress, end="\n" if self._done == total else "\r")
        else:
            print_note(f"{progress} {line}")
