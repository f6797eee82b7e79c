"""The workspace as a confined program gets it, and the checks on what the program did to it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.shell_git_folder import restore_git_settings
from subagents.git.repository import Repository
from subagents.sandbox.command import Command, Mount, MountKind
from subagents.testing.run_folders import open_run_folder
from subagents.tools.shell.changes import (
    prepare_checkpoint,
    record_changes,
    restore_links,
    set_aside_settings_files,
    state_before,
)
from subagents.tools.shell.environment import ShellEnvironment, environment_for, is_named_in
from subagents.tools.shell.git_rules import hide_in_histories
from subagents.tools.shell.mounts import Mounts
from subagents.tools.view import WorkspaceView

# Up to this many mirrors are checked out even for a command that does not name them.
_MOST_MIRRORS_UNASKED = 3


@dataclass(kw_only=True)
class Confinement:
    """What one program in the sandbox may see and change, and what came of that."""

    view: WorkspaceView
    own_checkouts: Mapping[str, OwnCheckout]
    mounts: Mounts
    # This plans the mounts again, for the files as they are then. It blocks.
    walk: Callable[[], Mounts]
    environment: ShellEnvironment
    scratch: Path
    # These explain the sandbox's limits, to an agent that runs into one.
    limit_notes: list[str]
    # Whoever runs the program says here why it could not write, if it failed for that reason.
    write_failure: str = ""
    # Once the program has ended, these tell an agent what was taken back.
    notes: list[str] = field(default_factory=list)

    @property
    def root(self) -> Path:
        """Return where the program finds the workspace."""
        if self.view.context.engine.sandbox.moves_folders:
            return self.view.root
        return real_start_folder(self.view, self.own_checkouts)

    def folder_of(self, name: str) -> Path:
        """Return where the program finds the repository whose folder in the workspace is `name`."""
        if name in self.own_checkouts and not self.view.context.engine.sandbox.moves_folders:
            return self.own_checkouts[name].path
        return self.root if name == "." else self.view.root / name

    async def newly_exposed(self) -> list[str]:
        """Return what should be hidden and is not, since a person has made or replaced it."""
        if not (self.view.checkouts or self.view.context.scope.whole_workspace):
            return []
        now = await asyncio.to_thread(self.walk)
        changed = now.hidden.items() - self.mounts.hidden.items()
        return sorted(path for path, _ in changed if not self.view.in_mirror(path))

    def command(self, script: str, timeout: float) -> Command:
        """Return `script` as a command that starts in the workspace, with no network."""
        shown = self.mounts.for_sandbox()
        # That folder can hold further checkouts, in which a rule may hide even names.
        is_folder_of_checkouts = self.root == self.view.workbench.store.trees
        if is_folder_of_checkouts and not self.view.context.permissions.read_guards:
            shown.append(Mount(MountKind.LISTABLE, self.root, self.root))
        return Command(
            script=script,
            folder=self.root,
            mounts=[*shown, *self.environment.mounts],
            home=self.environment.home,
            scratch=self.scratch,
            timeout=timeout,
            variables=self.environment.variables,
            services=self.environment.services,
        )


@asynccontextmanager
async def confine(
    view: WorkspaceView,
    own_checkouts: Mapping[str, OwnCheckout],
    repository: Repository | None,
    *,
    read_only: bool,
    may_commit: bool = True,
) -> AsyncIterator[Confinement]:
    """Yield the confinement for one program, which gets the environment of `repository`.

    What the program changes is checked against the rules and recorded for undo, however it ends.
    """
    sandbox = view.context.engine.sandbox
    async with (
        _turn_if_needed(view, has_shared_files=bool(own_checkouts or repository)),
        open_run_folder(view.context.settings.home) as scratch,
    ):
        # The environment comes first, so that its files do not count as the program's changes.
        environment = await environment_for(view, repository, scratch)
        plan_mounts = partial(
            Mounts,
            view,
            own_checkouts,
            read_only=read_only,
            may_commit=may_commit,
            moves_folders=sandbox.moves_folders,
        )
        walk, mounts = await walk_workspace(view, plan_mounts)
        confinement = Confinement(
            view=view,
            own_checkouts=own_checkouts,
            mounts=mounts,
            walk=walk,
            environment=environment,
            scratch=scratch,
            limit_notes=await hide_in_histories(view, mounts),
        )
        if read_only:
            yield confinement
            return

        before = await state_before(view, mounts, own_checkouts)
        confinement.limit_notes += await prepare_checkpoint(view, mounts, sandboxed=True)
        try:
            yield confinement
        finally:
            confinement.notes += set_aside_settings_files(mounts.forbidden)
            confinement.notes += restore_links(mounts.protected_links)
            if not sandbox.moves_folders:  # Landlock has left these git folders open.
                for checkout in own_checkouts.values():
                    restore_git_settings(checkout.git)
            recording = record_changes(view, before, walk, confinement.write_failure)
            confinement.notes += await finish_even_if_cancelled(recording)


@asynccontextmanager
async def _turn_if_needed(view: WorkspaceView, *, has_shared_files: bool) -> AsyncIterator[None]:
    """Wait for the run's other commands, if this one could change files that Gofer keeps for all.

    Without overlays, commands share one copy of an install. Under Landlock, one could also change a
    git folder just as Gofer restores it for another.
    """
    must_wait = has_shared_files and not await view.context.engine.sandbox.has_overlays()
    if not must_wait:
        yield
        return
    turn = view.workbench.shell_turn
    with view.context.waiting("for another command to end") if turn.locked() else nullcontext():
        await turn.acquire()
    try:
        yield
    finally:
        turn.release()


async def check_out_mirrors(view: WorkspaceView, command: str) -> dict[str, OwnCheckout]:
    """Return Gofer's own checkout of each mirror that the command needs, by its folder."""
    names = mirrors_to_check_out(view, command)
    return {name: await view.workbench.check_out(view.mirrors[name]) for name in names}


def mirrors_to_check_out(view: WorkspaceView, command: str) -> list[str]:
    """Return the mirrors that a command names.

    All are returned if the workspace has only a few mirrors and no checkout, or is itself a mirror.
    Checking out every one of many mirrors would make even `ls` take minutes.
    """
    are_few = not view.checkouts and len(view.mirrors) <= _MOST_MIRRORS_UNASKED
    if are_few or "." in view.mirrors:
        return list(view.mirrors)
    return [name for name in view.mirrors if is_named_in(command, name)]


async def walk_workspace(
    view: WorkspaceView, plan_mounts: Callable[..., Mounts]
) -> tuple[Callable[[], Mounts], Mounts]:
    """Plan the mounts. Return the function that walks the files again in the same way, and them."""
    mounts = await asyncio.to_thread(plan_mounts)
    harmless = await view.harmless_among(mounts.secret_files)
    if not harmless:
        return plan_mounts, mounts
    # Later walks show these files whatever they hold by then, so that undo covers them.
    walk = partial(plan_mounts, harmless=harmless)
    return walk, await asyncio.to_thread(walk)


def real_start_folder(view: WorkspaceView, own_checkouts: Mapping[str, OwnCheckout]) -> Path:
    """Return where a command starts if no folder can be shown at another path."""
    if "." in own_checkouts:
        return own_checkouts["."].path
    if own_checkouts:
        return view.workbench.store.trees
    return view.root
