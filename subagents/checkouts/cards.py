"""The cards that say what a turn changed, with facts from git and the tests' exit status."""

import asyncio
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.base.paths import group_by_folder
from subagents.checkouts.folder import LooseFolder, empty_git_dir
from subagents.checkouts.private_git import FileChange, parse_numstat
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork, WorkState
from subagents.core.context import BaseContext
from subagents.core.test_run import TestRun
from subagents.git.secret_files import harmless_paths, is_harmless_file
from subagents.secrets.redaction import is_secret_file
from subagents.undo.copies import CheckpointFolder

MAX_PATCH_BYTES = 8_000_000


@dataclass(frozen=True, kw_only=True)
class ChangeCard:
    """The files that a turn changed in one repository, and what can be done with the change."""

    repo: str
    # For Gofer's own checkout, the files are all that its branch changes. In place, the turn's.
    files: tuple[FileChange, ...]
    tests: TestRun
    # The fields below are set only for a branch of Gofer's. `key` is the repository's key, and the
    # change is the difference between the commit `start` and `tree`.
    key: str = ""
    start: str = ""
    tree: str = ""
    branch: str | None = None
    base: str | None = None
    url: str | None = None
    is_pushed: bool = False
    has_unpushed: bool = False
    may_push: bool = False
    has_test_command: bool = False
    # Where the turn began and ended, if it can be undone.
    moments: tuple[WorkState, WorkState] | None = None


async def build_card(
    context: BaseContext, work: TopicWork, current: WorkState, tests: TestRun
) -> ChangeCard:
    """Return the card for work on a branch of Gofer's, whose present state is `current`."""
    topic = work.topic
    undo_state = work.undo_state
    is_merging = len(current.parents) > 1
    has_unpushed = current.tree != await work.git.tree_of(current.parents[0]) or is_merging
    lacks_pull_request = topic.is_pushed and not topic.url
    commands = settings_of(context.settings, work.source)
    may_write = commands.write and not topic.is_from_fork
    return ChangeCard(
        repo=work.source.name,
        files=tuple(await work.changes(topic.start, current.tree, "-M")),
        tests=tests,
        key=work.source.key,
        start=topic.start,
        tree=current.tree,
        branch=topic.branch,
        base=topic.base,
        url=topic.url,
        is_pushed=topic.is_pushed,
        has_unpushed=has_unpushed,
        may_push=may_write and (has_unpushed or lacks_pull_request),
        has_test_command=bool(commands.test),
        moments=(undo_state, current) if undo_state and undo_state.tree != current.tree else None,
    )


async def build_in_place_cards(
    context: BaseContext, copies: CheckpointFolder, paths: list[str]
) -> list[ChangeCard]:
    """Return a card for each repository in which the workspace's `paths` were edited in place.

    The files are copied as the turn has left them, and compared with the checkpoint's copies.
    Secret files are on no card.
    """
    workspace = context.settings.workspace
    harmless = await _harmless_before_and_after(context, copies, filter(is_secret_file, paths))
    paths = [path for path in paths if path in harmless or not is_secret_file(path)]
    if not paths:
        return []
    for path in harmless:
        await asyncio.to_thread(copies.add_to_diff, path)
    await asyncio.to_thread(_copy_files_as_left, workspace, paths, copies.folder)
    numstat = await compare_copies(copies, "--numstat", "-z")
    changes = {}
    for change in parse_numstat(os.fsdecode(numstat).split("\0")[:-1]):
        _before_or_after, _, path = change.path.partition("/")
        changes[path] = change

    def card(name: str, workspace_paths: Mapping[str, str]) -> ChangeCard:
        files = []
        for inner_path, path in sorted(workspace_paths.items()):
            change = changes.get(path, FileChange(path, added=0, removed=0))
            files.append(replace(change, path=inner_path))
        return ChangeCard(repo=name, files=tuple(files), tests=TestRun("not run"))

    repositories = context.scope.repositories
    names = {repository.folder_in(workspace): repository.name for repository in repositories}
    by_folder, outside = group_by_folder(paths, names)
    cards = [card(names[folder], inside) for folder, inside in by_folder.items()]
    if outside:
        cards.append(card("the workspace", {path: path for path in outside}))
    return cards


async def _harmless_before_and_after(
    context: BaseContext, copies: CheckpointFolder, paths: Iterable[str]
) -> set[str]:
    """Return those of the workspace's `paths` that were harmless before the run, and still are."""
    workspace = context.settings.workspace
    repositories = {
        repository.folder_in(workspace): repository for repository in context.scope.repositories
    }
    by_folder, _ = group_by_folder(paths, repositories)
    harmless = set()
    for folder, paths_inside in by_folder.items():
        for inner_path in await harmless_paths(repositories[folder], paths_inside):
            path = paths_inside[inner_path]
            if await asyncio.to_thread(is_harmless_file, copies.copy_of(path)):
                harmless.add(path)
    return harmless


def _copy_files_as_left(workspace: Path, paths: list[str], checkpoint: Path) -> None:
    """Copy `paths` into the checkpoint's `after` folder, except for links and very large files."""
    for folder in ("before", "after"):
        (checkpoint / folder).mkdir(exist_ok=True)
    for path in paths:
        file = workspace / path
        copy = checkpoint / "after" / path
        is_file_without_link = file.is_file() and os.path.realpath(file) == str(file)
        if is_file_without_link and file.stat().st_size < MAX_PATCH_BYTES:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)


async def compare_copies(copies: CheckpointFolder, *options: str) -> bytes:
    """Return `git diff`, with `options`, of a checkpoint's files before and after the run."""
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
    output = await folder.git(*command, ok=(0, 1))
    return output.stdout
