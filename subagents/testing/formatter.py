"""Running a repository's `format` command on a copy of a tree, to learn what it changes."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.base.files import load
from subagents.base.text import one_line
from subagents.core.test_run import TestRun
from subagents.sandbox.sandbox import Sandbox
from subagents.testing.runs import NO_SANDBOX, TestedTree
from subagents.testing.steps import AskForNetwork, SetupFailed, StepRunner

# A larger file is data and not source code, so it is not formatted.
_LARGEST_FILE_BYTES = 16_000_000


@dataclass(frozen=True)
class FormattedFile:
    """A file's content before and after the formatter changed it."""

    path: str
    before: bytes
    after: bytes


@dataclass(frozen=True)
class FormatterRun:
    """How the formatter ended, and if it passed, the files that it changed."""

    result: TestRun
    files: list[FormattedFile] = field(default_factory=list)


async def run_formatter(
    tested: TestedTree, sandbox: Sandbox, may_connect: AskForNetwork, paths: Sequence[str]
) -> FormatterRun:
    """Run `format` on the tree, laid out as for the tests, and return its changes to `paths`."""
    if await sandbox.problem():
        return FormatterRun(NO_SANDBOX)
    steps = StepRunner(tested.context, sandbox, tested.commands, may_connect)
    try:
        async with tested.laid_out(steps) as written:
            folder = written.folder.resolve() / "tree"
            before = await asyncio.to_thread(_read_files, folder, paths)
            result = await steps.run(tested.commands.format or "", written, with_services=False)
            if result.status != "passed":
                return FormatterRun(result)
            after = await asyncio.to_thread(_read_files, folder, list(before))
    except SetupFailed as failure:
        return FormatterRun(failure.result)
    return _compare(result, before, after)


def _compare(
    result: TestRun, before: Mapping[str, bytes], after: Mapping[str, bytes]
) -> FormatterRun:
    """Return the run with the files that differ, or as failed if the formatter spoilt one."""
    files = []
    for path, content in before.items():
        if path not in after:
            detail = f"`format` removed {one_line(path)}, or made it a link or too large"
            return FormatterRun(TestRun("failed", detail, result.output))
        if after[path] != content:
            files.append(FormattedFile(path, content, after[path]))
    return FormatterRun(result, files)


def _read_files(folder: Path, paths: Sequence[str]) -> dict[str, bytes]:
    """Return the content of those `paths` that are regular files of a fit size. This blocks.

    No link is followed, since the formatter may have pointed one at a file outside the sandbox.
    """
    contents = {}
    for path in paths:
        try:
            content, _stamp = load(folder / path, _LARGEST_FILE_BYTES + 1) or (None, None)
        except (GoferError, OSError):
            continue
        if content is not None and len(content) <= _LARGEST_FILE_BYTES:
            contents[path] = content
    return contents
