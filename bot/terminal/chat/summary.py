"""`gofer --task`: whole conversations with nothing but JSON on standard output."""

import sys
import time
from collections.abc import Sequence
from typing import Any

from bot.phrases import dollars, short_list
from bot.terminal.chat.activity import progress_bar
from bot.terminal.chat.opening import (
    Opening,
    chat_model,
    new_conversation_key,
    piped_input,
    save_patches_and_list_notes,
)
from bot.terminal.console.inputs import read_input
from bot.terminal.console.output import print_error, print_json, print_note
from bot.terminal.console.session import in_context
from subagents.agents.labels import label_for
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count, shorten
from subagents.conversations.message import Message
from subagents.conversations.unattended.batch import BatchItem, run_batch
from subagents.conversations.unattended.summary import Brevity, ShortAnswer, condense_batch
from subagents.conversations.unattended.task_list import parse_tasks
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.inputs.material import from_text

MOST_TASKS = 1000
_MOST_RECAPPED = 10
# The recap names at most this many changed files, and as many pull requests.
_MOST_LISTED = 20
_BAR_WIDTH = 20
_INTERRUPTED_EXIT_CODE = 130


def run_tasks(
    opening: Opening,
    typed_tasks: list[str],
    tasks_file: str | None,
    *,
    brevity: Brevity,
    summary_prompt: str | None,
    jobs: int,
    pretty: bool,
) -> None:
    """Run the tasks, `jobs` at a time, print their JSON however they end, and exit.

    `typed_tasks` are the values of `--task`. Several of them, or a `tasks_file`, make a batch,
    whose JSON is an array.
    """
    is_batch = len(typed_tasks) > 1 or tasks_file is not None
    items = _batch_items(opening, typed_tasks, tasks_file)
    model = None
    exit_code = 0

    async def work(context: Context) -> None:
        nonlocal model
        printer = _ProgressPrinter(context, len(items) if is_batch else None)
        if not is_batch:
            print_note(printer.preview(items[0]))
        context, key = await opening.begin(context)
        items[0].key = key  # With --continue, this is the earlier conversation's key.
        model = chat_model(context)
        started = time.monotonic()
        recap_usage = Usage()
        recap = ""
        try:
            await run_batch(context, items, brevity, jobs, printer)
            wants_recap = is_batch and brevity.by_model
            if wants_recap and any(item.summary.is_success for item in items):
                recap = await condense_batch(context, _all_outcomes(items), brevity, recap_usage)
        finally:
            if is_batch:
                printer.print_recap(items, recap, recap_usage, time.monotonic() - started)

    try:
        in_context(work, profile=opening.profile, summary_prompt=summary_prompt)
    except KeyboardInterrupt:
        exit_code = _INTERRUPTED_EXIT_CODE
    except GoferError as error:
        print_error(str(error))
        exit_code = 2 if isinstance(error, UsageError) else 1
        for item in items:
            if item.answer is None:
                item.summary.text = str(error)
    documents = [_json_document(item.summary, model) for item in items]
    print_json(documents if is_batch else documents[0], pretty=pretty)
    if not exit_code and not all(item.summary.is_success for item in items):
        exit_code = 1
    sys.exit(exit_code)


def print_failure(reason: str, options: Sequence[str]) -> None:
    """Print the JSON of a call that failed before its tasks were known: an error for each.

    `options` are the command line's arguments, each without any `=VALUE`.
    """
    document = _json_document(ShortAnswer(reason), model=None)
    task_count = options.count("--task")
    pretty = "--pretty" in options
    is_batch = task_count > 1 or "--tasks-file" in options
    if is_batch:
        print_json([document] * max(task_count, 1), pretty=pretty)
    else:
        print_json(document, pretty=pretty)


def _batch_items(opening: Opening, typed: list[str], file: str | None) -> list[BatchItem]:
    """Return an item for each typed or listed task, with the prompt and piped input attached."""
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
    attachments = piped_input()
    if opening.prompt.strip():
        attachments = (from_text("context", opening.prompt), *attachments)
    return [BatchItem(new_conversation_key(), Message(task, attachments)) for task in tasks]


def _json_document(summary: ShortAnswer, model: str | None) -> dict[str, Any]:
    """Return one task's JSON. `model` is reported if the task never reached a model."""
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


def _outcome_in_words(item: BatchItem) -> str:
    return f"{'done' if item.summary.is_success else 'not done'}: {item.summary.text}"


def _all_outcomes(items: Sequence[BatchItem]) -> str:
    """Return each task and its outcome, as the text from which the model writes a recap."""
    return "\n\n".join(
        f"Task: {shorten(item.message.text, 200)}\n{_outcome_in_words(item)}" for item in items
    )


class _ProgressPrinter:
    """The tasks' progress on standard error. A batch, which has a `total`, gets a bar."""

    def __init__(self, context: Context, total: int | None) -> None:
        self._context = context
        self._total = total
        self._done = 0

    def preview(self, item: BatchItem) -> str:
        """Return a task's short label, in brackets."""
        return f"[{label_for(self._context.redact(item.message.text[:2000]))}]"

    def began(self, item: BatchItem) -> None:
        if self._total:
            self._print_with_bar(self.preview(item), self._total)

    def announced(self, item: BatchItem, intention: str) -> None:
        """Print what the agent says that it is about to do."""
        if self._total:
            self._print_with_bar(f"{self.preview(item)} {intention}", self._total)
        else:
            print_note(intention)

    def ended(self, item: BatchItem) -> None:
        """Print how a task ended, with its notes."""
        self._done += 1
        notes = save_patches_and_list_notes(self._context, item.answer) if item.answer else []
        if self._total:
            ending = "done" if item.summary.is_success else f"failed: {item.summary.text}"
            self._print_with_bar(" ".join([self.preview(item), ending, *notes]), self._total)
            return
        for note in notes:
            print_note(note)
        if not item.summary.is_success:
            print_error(item.summary.text)

    def print_recap(
        self, items: Sequence[BatchItem], recap: str, spent: Usage, seconds: float
    ) -> None:
        """Sum up the whole batch, however it ended.

        `recap` is the model's summary, or "" if there is none. `spent` is what writing the recap
        cost, and the tasks' usage is added to it here.
        """
        answers = [item.summary for item in items]
        for answer in answers:
            spent.add(answer.usage)
        done = sum(answer.is_success for answer in answers)
        print_note(
            f"\nBatch: {done:,} of {count(len(items), 'task')} done · {seconds:.1f} s · "
            f"{count(spent.tokens, 'token')} · {dollars(spent.cost_usd)}"
        )
        if recap:
            print_note(recap)
        self._print_outcomes(items, only_failed=bool(recap))
        files = sorted({path for answer in answers for path in answer.files_modified})
        if files:
            print_note(f"Changed {short_list(files, _MOST_LISTED)}")
        pulls = sorted({url for answer in answers for url in answer.pull_requests})
        if pulls:
            print_note(f"Pull requests: {short_list(pulls, _MOST_LISTED)}")

    def _print_outcomes(self, items: Sequence[BatchItem], *, only_failed: bool) -> None:
        """Print a numbered line for each of the first few tasks, the failed ones first."""
        failed = []
        succeeded = []
        for number, item in enumerate(items, 1):
            if item.summary.is_success:
                succeeded.append((number, item))
            else:
                failed.append((number, item))
        listed = failed if only_failed else failed + succeeded
        for number, item in listed[:_MOST_RECAPPED]:
            outcome = shorten(" ".join(_outcome_in_words(item).split()), 200)
            print_note(f"  {number}. {self.preview(item)} {outcome}")
        if len(listed) > _MOST_RECAPPED:
            print_note(f"  and {len(listed) - _MOST_RECAPPED:,} more")

    def _print_with_bar(self, line: str, total: int) -> None:
        """Print `line` with a bar that shows how many of the `total` tasks have ended."""
        progress = f"{progress_bar(self._done, total, _BAR_WIDTH)} {self._done}/{total}"
        if sys.stderr.isatty():  # The bar keeps the last line, and the next line overwrites it.
            print_note(line.ljust(len(progress)))
            print_note(progress, end="\n" if self._done == total else "\r")
        else:
            print_note(f"{progress} {line}")
