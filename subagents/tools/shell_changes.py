"""What a shell command did to the files, found by looking before and after."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.text import one_line, readable, shorten
from subagents.core.events import FileTouched
from subagents.tools.mounts import Mounts
from subagents.tools.view import View, is_under


def set_aside(forbidden: Iterable[Path]) -> list[str]:
    """Rename the settings files that a command created, before anything reads them."""
    notes = []
    for file in filter(os.path.lexists, dict.fromkeys(forbidden)):
        file.rename(file.with_name(f"{file.name}.refused-{os.urandom(3).hex()}"))
        notes.append(f"[The shell may not create {file.name} there, so it was set aside]")
    return notes


async def report_changes(view: View, before: Mounts, after: Mounts) -> list[str]:
    """Emit each changed file, and warn of those that held a change which the agent had not seen."""
    context, changes = view.context, view.workbench.changes
    differences = await asyncio.to_thread(lambda: before.stamps.items() ^ after.stamps.items())
    changed = {path for path, _ in differences}
    # What another agent wrote meanwhile is not this command's doing.
    changed -= {
        path for path, stamp in list(changes.written.items()) if after.stamps.get(path) == stamp
    }
    overwritten = []
    for path in sorted(changed - await _ignored(view, changed)):
        latest = changes.written.get(path)
        if is_news := changes.is_news(context.span, path, latest, view.workbench.changes.started):
            overwritten.append(one_line(path))
        changes.wrote(context.span, path, after.stamps.get(path), unseen=is_news)
        context.emit(FileTouched(context.span, readable(path), modified=True))
    if not overwritten:
        return []
    names = shorten(", ".join(overwritten), 300)
    context.span.notice(f"Two agents changed {names}; check that both changes are there.")
    return [f"[Another agent had changed {names} too. Read it, and keep their change]"]


async def _ignored(view: View, paths: set[str]) -> set[str]:
    holders = {view.relative(path): checkout for path, checkout in view.checkouts.items()}
    holders |= {name: made.folder for name, made in view.workbench.temp_checkouts.items()}
    ignored: set[str] = set()
    for name in sorted(holders, key=len, reverse=True):
        inside = {os.path.relpath(path, name): path for path in paths if is_under(path, name)}
        paths = paths - set(inside.values())
        if inside:
            listing = b"".join(os.fsencode(f"./{path}\0") for path in inside)
            with suppress(GitError):
                found = await holders[name].git(
                    "check-ignore", "-z", "--stdin", stdin=listing, ok=(0, 1)
                )
                ignored |= {inside[path[2:]] for path in os.fsdecode(found.stdout).split("\0")[:-1]}
    return ignored
