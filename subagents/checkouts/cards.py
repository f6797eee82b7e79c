"""What a turn changed in a repository, as facts from git and from the tests' exit status."""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace

from subagents.base.errors import GoferError
from subagents.base.paths import by_holder
from subagents.checkouts.folder import LooseFolder, empty_git_dir
from subagents.checkouts.private_git import FileChange, counted
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork, WorkState
from subagents.core.context import BaseContext
from subagents.core.test_run import TestRun
from subagents.undo.copies import CheckpointFolder

MAX_PATCH_BYTES = 8_000_000


@dataclass(frozen=True, kw_only=True)
class ChangeCard:
    repo: str
    # In Gofer's own checkout, the whole change of its branch. In place, the turn's.
    files: tuple[FileChange, ...]
    tests: TestRun
    # The rest is for a branch of Gofer's. `key` is its repository's.
    key: str = ""
    start: str = ""
    tree: str = ""
    branch: str | None = None
    base: str | None = None
    url: str | None = None
    is_pushed: bool = False
    has_unpushed: bool = False
    may_push: bool = False
    # Where the turn began and ended, if it can be undone.
    moments: tuple[WorkState, WorkState] | None = None


async def card_of(
    context: BaseContext, work: TopicWork, now: WorkState, tests: TestRun
) -> ChangeCard:
    topic = work.topic
    before = work.before
    has_unpushed = now.tree != await work.git.tree_of(now.parents[0]) or len(now.parents) > 1
    may_write = settings_of(context.settings, work.source).write and not topic.is_from_fork
    return ChangeCard(
        repo=work.source.name,
        files=tuple(await work.changes(topic.start, now.tree, "-M")),
        tests=tests,
        key=work.source.key,
        start=topic.start,
        tree=now.tree,
        branch=topic.branch,
        base=topic.base,
        url=topic.url,
        is_pushed=topic.is_pushed,
        has_unpushed=has_unpushed,
        may_push=may_write and (has_unpushed or (topic.is_pushed and not topic.url)),
        moments=(before, now) if before and before.tree != now.tree else None,
    )


async def cards_in_place(
    context: BaseContext, copies: CheckpointFolder, paths: list[str]
) -> list[ChangeCard]:
    """From a checkpoint's copies. Those of the files as the turn left them are made here."""
    workspace = context.settings.workspace

    def keep_as_left() -> None:
        for folder in ("before", "after"):
            (copies.folder / folder).mkdir(exist_ok=True)
        for path in paths:
            file = workspace / path
            copy = copies.folder / "after" / path
            is_plain = file.is_file() and os.path.realpath(file) == str(file)
            if is_plain and file.stat().st_size < MAX_PATCH_BYTES:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)

    await asyncio.to_thread(keep_as_left)
    words = os.fsdecode(await compare_copies(copies, "--numstat", "-z")).split("\0")
    changes = {change.path.partition("/")[2]: change for change in counted(words[:-1])}
    names = {one.folder_in(workspace): one.name for one in context.scope.repositories}
    held, loose = by_holder(paths, names)
    groups = {names[folder]: inside for folder, inside in held.items()}
    groups |= {"the workspace": {path: path for path in loose}} if loose else {}
    return [
        ChangeCard(
            repo=name,
            files=tuple(
                replace(changes.get(path, FileChange("", 0, 0)), path=inner)
                for inner, path in sorted(inside.items())
            ),
            tests=TestRun("not run"),
        )
        for name, inside in groups.items()
    ]


async def compare_copies(copies: CheckpointFolder, *options: str) -> bytes:
    """What git says of the difference that a run made in the workspace."""
    settings = copies.settings
    if not (copies.folder / "after").exists():
        raise GoferError("That change is too old to be shown: a week is the limit.")
    folder = LooseFolder(
        name="",
        path=copies.folder,
        timeout=settings.git_timeout,
        scratch=copies.folder,
        git_dir=empty_git_dir(settings.home),
    )
    command = ("diff", "--no-index", "--no-renames", "--no-prefix", *options, "before", "after")
    return (await folder.git(*command, ok=(0, 1))).stdout
