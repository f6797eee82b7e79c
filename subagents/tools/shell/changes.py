"""What a shell command did to the files, found by comparing them before and after."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import GoferError, describe_failure
from subagents.base.files import regain_access
from subagents.base.text import listed, one_line, readable, shorten
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.shell_git import follow_shell
from subagents.core.events import FileTouched, ShellWrote
from subagents.git.ignored_files import ignored_among
from subagents.tools.shell.git_rules import GitBefore, read_git_before, take_back_commits
from subagents.tools.shell.mounts import Mounts
from subagents.tools.view import WorkspaceView


@dataclass(frozen=True)
class BeforeCommand:
    """The state of the files and of git before a command that may write."""

    mounts: Mounts
    # What git knew in each checkout of the workspace. It is empty if no rule guards a path.
    git: dict[str, GitBefore]
    # The tree of each of Gofer's own checkouts.
    snapshots: Mapping[OwnCheckout, str]


async def state_before(
    view: WorkspaceView, mounts: Mounts, own_checkouts: Mapping[str, OwnCheckout]
) -> BeforeCommand:
    git_before = await read_git_before(view, mounts)
    snapshots = {checkout: await checkout.snapshot() for checkout in own_checkouts.values()}
    return BeforeCommand(mounts, git_before, snapshots)


async def prepare_checkpoint(view: WorkspaceView, mounts: Mounts, *, sandboxed: bool) -> list[str]:
    """Save the files that undo will need, and mount read only those too large to be saved.

    Returns a note for the agent about the large files, if there are any. Unless the command is
    `sandboxed`, no mount protects them, so the person is warned too.
    """
    files = {path: stamp for path, stamp in mounts.stamps.items() if not view.in_mirror(path)}
    checkouts = {
        name: repository
        for name, repository in mounts.checkouts.items()
        if not view.in_mirror(name)
    }
    folders = {path: names for path, names in mounts.folders.items() if not view.in_mirror(path)}
    try:
        too_large = await view.workbench.checkpoint.prepare(files, checkouts, folders)
    except (OSError, GoferError) as error:
        reason = describe_failure(error) or "No checkpoint could be kept."
        view.context.emit(ShellWrote(view.context.span, reason))
        raise
    if not too_large:
        return []
    mounts.make_read_only(too_large)
    names = one_line(shorten(", ".join(too_large), 300))
    description = f"uncommitted, and too large for a checkpoint: {names}"
    if not sandboxed:
        view.context.span.notice(f"Undo does not cover what is {description}.")
    return [f"[Read only, since it is {description}]"]


def set_aside_settings_files(forbidden: Iterable[Path]) -> list[str]:
    """Rename the settings files that a command created, before anything reads them.

    `forbidden` has the paths that did not exist before the command, and may not be created.
    Returns a note for the agent about each file that was renamed.
    """
    notes = []
    for file in dict.fromkeys(forbidden):
        regain_access(file)
        if os.path.lexists(file):
            file.rename(file.with_name(f"{file.name}.refused-{os.urandom(3).hex()}"))
            notes.append(f"[The shell may not create {file.name} there, so it was set aside]")
    return notes


def restore_links(links: Mapping[Path, str]) -> list[str]:
    """Put back each protected link that a command replaced, and return notes for the agent.

    No mount can protect a link. What took its place is renamed, and not lost.
    """
    notes = []
    for link, target in links.items():
        if not (os.path.islink(link) and os.readlink(link) == target):
            set_aside_settings_files([link])
            with suppress(OSError):  # Its folder is gone too, and undo brings both back.
                link.symlink_to(target)
            notes.append(f"[The shell may not change the link {link.name}, so it was put back]")
    return notes


async def record_changes(
    view: WorkspaceView, before: BeforeCommand, walk: Callable[[], Mounts], write_failure: str
) -> list[str]:
    """Take away what a command did against the rules, record the rest, and return notes on it.

    `walk` looks at the files as they are now. `write_failure` says why the command could not
    write, if it failed for that reason.
    """
    context = view.context
    notes = []
    after = await asyncio.to_thread(walk)
    newly_guarded = after.guarded.keys() - before.mounts.guarded.keys()
    refused = sorted(newly_guarded - view.workbench.changes.written_by_file_tools)
    if refused:
        notes.append(await asyncio.to_thread(_remove_guarded_files, view, refused, after))
        after = await asyncio.to_thread(walk)
    notes += await take_back_commits(view, before.mounts, after, before.git)
    for checkout, tree in before.snapshots.items():
        parents = checkout.topic.parents
        is_taken_back = not await follow_shell(checkout, tree)
        if is_taken_back:
            reason = f"Git left {checkout.topic.branch}, so the changes were taken back."
            write_failure = write_failure or reason
            notes.append(
                f"[Git left {checkout.topic.branch}, which has work on it, so all that this "
                "command did there was taken back. Use git show to look, and merge_branch to merge]"
            )
        has_new_parents = parents != checkout.topic.parents
        if is_taken_back or has_new_parents:
            after = await asyncio.to_thread(walk)

    changed = await _changed_paths(view, before.mounts, after)
    ignored = await ignored_among(changed, after.checkouts | before.mounts.checkouts)
    old_versions = {
        path: before.mounts.stamps.get(path) for path in changed if not view.in_mirror(path)
    }
    is_recorded = await view.workbench.checkpoint.record(old_versions, ignored, with_git=True)
    has_tried_to_write = write_failure or is_recorded or changed - ignored
    if has_tried_to_write:
        context.emit(ShellWrote(context.span, write_failure))
    elif refused:
        context.emit(ShellWrote(context.span, f"A rule guards {listed(refused, 300)}."))
    return notes + _announce_changes(view, sorted(changed - ignored), after)


async def _changed_paths(view: WorkspaceView, before: Mounts, after: Mounts) -> set[str]:
    """Return the files that differ between two walks, except those that another agent wrote."""
    differences = await asyncio.to_thread(lambda: before.stamps.items() ^ after.stamps.items())
    # `changes.written` is copied, because a file tool may add to it from another thread.
    written = list(view.workbench.changes.written.items())
    by_other_agents = {path for path, stamp in written if after.stamps.get(path) == stamp}
    return {path for path, _ in differences} - by_other_agents


def _remove_guarded_files(view: WorkspaceView, paths: list[str], after: Mounts) -> str:
    """Move new files that a rule guards into the checkpoint, and return a note for the agent.

    They are removed after the command, because no mount can keep a file from being created.
    """
    for path in paths:
        view.workbench.checkpoint.copies.take_away(Path(after.guarded[path]), path)
    names = listed(paths, 300)
    view.context.span.notice(
        f"Not done: a rule guards {names}, so it was moved to GOFER_HOME/checkpoints."
    )
    return f"[Denied: a rule guards {names}, so it was removed. Do not try another way round it]"


def _announce_changes(view: WorkspaceView, changed: list[str], after: Mounts) -> list[str]:
    """Emit an event for each `changed` path.

    Return a warning for the agent if one of the files held another agent's change that this agent
    had not read, and otherwise an empty list.
    """
    context = view.context
    changes = view.workbench.changes
    overwritten = []
    for path in changed:
        is_unseen = changes.is_news(context.span, path, changes.written.get(path), changes.started)
        if is_unseen:
            overwritten.append(one_line(path))
        changes.note_written(context.span, path, after.stamps.get(path), unseen=is_unseen)
        context.emit(FileTouched(context.span, readable(path), modified=True))
    if not overwritten:
        return []
    names = shorten(", ".join(overwritten), 300)
    context.span.notice(f"Two agents changed {names}; check that both changes are there.")
    return [f"[Another agent had changed {names} too. Read it, and keep their change]"]
