"""Running a repository's `format` command on a line of work, and taking its changes."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from subagents.admin.asking import admin_agrees
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GoferError
from subagents.base.files import FileStamp, load, save
from subagents.base.text import listed
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.testing.formatter import FormattedFile, run_formatter
from subagents.testing.runs import TestedTree
from subagents.tools.writing import WRITING

_LONGEST_FILE_LIST = 300


@dataclass(frozen=True)
class FormatReport:
    """What formatting did, in sentences. Each part is empty if there is nothing to say."""

    changes: str = ""
    problem: str = ""
    # What a formatter that failed has printed.
    output: str = ""

    def __str__(self) -> str:
        return f"{self.changes} {self.problem}".strip()


async def needs_formatting(context: Context, work: TopicWork) -> bool:
    """Return whether the work has edits that its repository's formatter has not seen."""
    if not settings_of(context.settings, work.source).format:
        return False
    if not context.permissions.offers("edit_file"):
        return False
    tree = await work.snapshot()
    return tree != work.topic.formatted_tree and bool(await work.paths_to_format(tree))


async def format_work(context: Context, work: TopicWork) -> FormatReport:
    """Format the files that the work changes. The caller must have authorized `run_tests`.

    A problem is also added to the run's notices, so that no model can keep quiet about it.
    """
    if not await needs_formatting(context, work):
        return FormatReport()
    report = await _format(context, work)
    if report.problem:
        context.span.notice(report.problem)
    return report


async def _format(context: Context, work: TopicWork) -> FormatReport:
    tree = await work.snapshot()
    try:
        # A formatter could reshape conflict markers until they are no longer recognised.
        await work.require_resolved(tree)
    except GoferError as error:
        return FormatReport(problem=f"Nothing was formatted. {error}")
    tested = TestedTree.of(context, work, tree)
    question = f"let a fork's code use the network in {work.source.name}"
    may_connect = partial(admin_agrees, context, "run_tests", question, tested.commands.setup or "")
    paths = await work.paths_to_format(tree)
    run = await run_formatter(tested, context.engine.sandbox, may_connect, paths)
    if run.result.status != "passed":
        problem = f"Nothing was formatted: {run.result.detail.rstrip('.')}."
        return FormatReport(problem=problem, output=run.result.output)

    saved = []
    problems = []
    for file in run.files:
        try:
            await finish_even_if_cancelled(_save_in_work(context, work, file))
        except GoferError as error:
            problems.append(f"{listed([file.path], _LONGEST_FILE_LIST)} is not formatted. {error}")
        else:
            saved.append(file.path)
    new_tree = await work.snapshot()
    # An edit that someone made while the formatter ran has still to be formatted.
    changed = {change.path for change in await work.git.changes(tree, new_tree)}
    if not problems and changed.issubset(saved):
        work.topic.formatted_tree = new_tree
    changes = f"Formatted {listed(saved, _LONGEST_FILE_LIST)}." if saved else ""
    return FormatReport(changes, " ".join(problems))


async def _save_in_work(context: Context, work: TopicWork, file: FormattedFile) -> None:
    """Write a formatted file where the work is edited. A person's file gets a checkpoint."""
    workbench = context.workbench
    assert workbench
    workspace = context.settings.workspace
    path = work.source.prefix_in(workspace) + file.path
    if isinstance(work, OwnCheckout):
        stamp = await asyncio.to_thread(_replace, work.path / file.path, file)
    else:
        old_version = await workbench.checkpoint.prepare_file(path)
        try:
            stamp = await asyncio.to_thread(_replace, workspace / path, file)
        finally:
            await workbench.checkpoint.record({path: old_version}, ignored=set(), with_git=False)
    # A file that only its owner has edited must not become the conversation's. The commit would
    # then hold just such files, in place of all uncommitted changes.
    if path in workbench.changes.written:
        workbench.changes.note_written(context.span, path, stamp, unseen=True)
    context.emit(FileTouched(context.span, path, modified=True))


def _replace(on_disk: Path, file: FormattedFile) -> FileStamp:
    """Write the formatted content, unless the file is not what the formatter saw. This blocks."""
    with WRITING:
        # CRLF can double a file's size. One more byte shows that it is longer still.
        content, _stamp = load(on_disk, 2 * len(file.before) + 1) or (None, None)
        if content == file.before:
            return save(on_disk, file.after)
        if content == _with_crlf(file.before):  # Its owner's git converts line endings.
            return save(on_disk, _with_crlf(file.after))
    raise GoferError("The file in the checkout differs from the one in the commit.")


def _with_crlf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
