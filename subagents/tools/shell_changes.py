"""What a shell command did to the files, found by looking before and after."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from subagents.base.text import listed, one_line, readable, shorten
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.shell_git import follow_shell
from subagents.core.events import FileTouched, ShellWrote
from subagents.git.ignored_files import ignored_among
from subagents.tools.mounts import Mounts
from subagents.tools.shell_commits import GitBefore, take_back_commits
from subagents.tools.view import View


def set_aside(forbidden: Iterable[Path]) -> list[str]:
    """Rename the settings files that a command created, before anything reads them."""
    notes = []
    for file in filter(os.path.lexists, dict.fromkeys(forbidden)):
        file.rename(file.with_name(f"{file.name}.refused-{os.urandom(3).hex()}"))
        notes.append(f"[The shell may not create {file.name} there, so it was set aside]")
    return notes


async def settle(
    view: View,
    before: Mounts,
    walk: Callable[[], Mounts],
    own: Mapping[OwnCheckout, str],
    git_before: dict[str, GitBefore],
    refusal: str,
) -> list[str]:
    """Take away what the rules forbid, and record the rest. Gives notes for the agent.

    `own` has the snapshot of each own checkout from before the command. `refusal` says why the
    command could not write, if it failed for that reason.
    """
    changes = view.workbench.changes
    notes = []
    after = await asyncio.to_thread(walk)
    refused = sorted(after.guarded.keys() - before.guarded.keys() - changes.on_purpose)
    if refused:
        notes.append(await asyncio.to_thread(_take_away, view, refused, after))
        after = await asyncio.to_thread(walk)
    notes += await take_back_commits(view, before, after, git_before)
    for checkout, tree in own.items():
        parents = checkout.topic.parents
        is_put_back = not await follow_shell(checkout, tree)
        if is_put_back:
            notes.append(
                f"[Git left {checkout.topic.branch}, which has work on it, so all that this "
                "command did there was taken back. Use git show to look, and merge_branch to merge]"
            )
        if is_put_back or parents != checkout.topic.parents:
            after = await asyncio.to_thread(walk)
    differences = await asyncio.to_thread(lambda: before.stamps.items() ^ after.stamps.items())
    changed = {path for path, _ in differences}
    # What another agent wrote meanwhile is not this command's doing.
    changed -= {
        path for path, stamp in list(changes.written.items()) if after.stamps.get(path) == stamp
    }
    ignored = await ignored_among(changed, after.checkouts | before.checkouts)
    in_workspace = {path: before.stamps.get(path) for path in changed if not view.in_mirror(path)}
    is_recorded = await view.workbench.checkpoint.record(in_workspace, ignored, with_git=True)
    if refusal or is_recorded or changed - ignored:
        view.context.emit(ShellWrote(view.context.span, refusal))
    elif refused:
        view.context.emit(ShellWrote(view.context.span, f"A rule guards {listed(refused, 300)}."))
    return notes + _report(view, sorted(changed - ignored), after)


def _take_away(view: View, paths: list[str], after: Mounts) -> str:
    """No mount can keep a file from being created."""
    for path in paths:
        view.workbench.checkpoint.copies.take_away(Path(after.guarded[path]), path)
    names = listed(paths, 300)
    view.context.span.notice(
        f"Not done: a rule guards {names}, so it was moved to GOFER_HOME/checkpoints."
    )
    return f"[Denied: a rule guards {names}, so it was removed. Do not try another way round it]"


def _report(view: View, changed: list[str], after: Mounts) -> list[str]:
    """Emit each changed file, and warn of those that held a change which the agent had not seen."""
    context = view.context
    changes = view.workbench.changes
    overwritten = []
    for path in changed:
        latest = changes.written.get(path)
        is_news = changes.is_news(context.span, path, latest, view.workbench.changes.started)
        if is_news:
            overwritten.append(one_line(path))
        changes.wrote(context.span, path, after.stamps.get(path), unseen=is_news)
        context.emit(FileTouched(context.span, readable(path), modified=True))
    if not overwritten:
        return []
    names = shorten(", ".join(overwritten), 300)
    context.span.notice(f"Two agents changed {names}; check that both changes are there.")
    return [f"[Another agent had changed {names} too. Read it, and keep their change]"]
