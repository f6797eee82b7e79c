"""The tools `bash` and `install_packages`: checking a command, and recording what it changed."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import partial

from subagents.admin.asking import admin_agrees
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError
from subagents.checkouts.shell_git_folder import restore_git_settings
from subagents.engine import Context
from subagents.permissions.chain import RULINGS
from subagents.sandbox.command import Network
from subagents.secrets.redaction import REDACTED
from subagents.testing.run_folders import open_run_folder
from subagents.tools.execution import authorize
from subagents.tools.shell.changes import (
    BeforeCommand,
    prepare_checkpoint,
    record_changes,
    set_aside_settings_files,
)
from subagents.tools.shell.environment import (
    environment_for,
    is_named_in,
    repository_of,
    update_install,
)
from subagents.tools.shell.git_rules import hide_in_histories, read_git_before
from subagents.tools.shell.mounts import Mounts
from subagents.tools.shell.running import ShellRun
from subagents.tools.tool import Tool
from subagents.tools.view import WorkspaceView

# Up to this many mirrors are checked out even for a command that does not name them.
_MOST_MIRRORS_UNASKED = 3
_ONLY_READING = "[This command is allowed as reading, so every file is read only for it]"


@dataclass(frozen=True)
class BashCall:
    command: str = field(metadata={"min_length": 1, "max_length": 20_000})


async def bash(context: Context, call: BashCall) -> str:
    """Run the `bash` tool, and return the command's output with notes for the agent.

    Raises GoferError, with the same text, if the command fails.
    """
    command = call.command
    _require_runnable(command)
    sandboxed = await context.engine.sandbox.problem() is None
    if not sandboxed:
        _require_leave_to_run_unconfined(context)
    action = BASH.action(command=command, sandboxed=sandboxed)
    decision = await authorize(context, action, f"Run {command}", command, "command")
    read_only = sandboxed and decision.only_reading
    view = await WorkspaceView.of(context, to_write=not read_only)
    network: Network = "host" if context.settings.sandbox_network else "none"
    return await _run_and_record(view, command, network if sandboxed else None, read_only=read_only)


async def install_packages(context: Context, call: BashCall) -> str:
    """Run the `install_packages` tool: a command that may reach the package registries.

    Afterwards `setup` runs for the new lockfiles, so that the next command has the packages.
    """
    command = call.command
    _require_runnable(command)
    cause = await context.engine.sandbox.cause()
    if cause:
        raise GoferError(f"Gofer installs packages only in its sandbox. {cause}")
    # The shell's rules hold too. The stricter of the two decides, so that nobody is asked twice.
    actions = [INSTALL_PACKAGES.action(), BASH.action(command=command)]
    decide = context.permissions.decide
    strictest = max(actions, key=lambda action: RULINGS.index(decide(action).answer))
    await authorize(context, strictest, f"With the package registries, run {command}", command)
    view = await WorkspaceView.of(context, to_write=True)
    if any(checkout.topic.is_from_fork for checkout in view.workbench.own.values()):
        question = "let a fork's code reach the package registries"
        if not await admin_agrees(context, INSTALL_PACKAGES.name, question, command):
            raise Denied("Denied: a fork's code reaches the registries only if an admin agrees.")
    text = await _run_and_record(view, command, "registries", read_only=False)
    repository = repository_of(view, command)
    notes = await update_install(view, repository) if repository else []
    return "\n".join([text, *notes])


def _require_leave_to_run_unconfined(context: Context) -> None:
    """Raise Denied unless a command may run with no sandbox, as Gofer's own user."""
    if not (context.caller.at_terminal or context.settings.unconfined_shell):
        raise Denied(
            "Denied: this machine has no sandbox, and a command could read the bot's keys. "
            "Whoever runs Gofer can see why with gofer doctor."
        )
    if not context.scope.whole_workspace:
        raise Denied("Denied: with no sandbox, the shell cannot be kept to these repositories.")


async def _run_and_record(
    view: WorkspaceView, command: str, network: Network | None, *, read_only: bool
) -> str:
    """Run a command that has been allowed. With no `network`, it runs outside any sandbox.

    What the command changes is checked against the rules and recorded for undo, however it ends.
    """
    from subagents.permissions.script import parse_script

    context = view.context
    sandboxed = network is not None
    own_checkouts = {}
    for name in _mirrors_to_check_out(view, command):
        own_checkouts[name] = await view.workbench.check_out(view.mirrors[name])
    absent_mirrors = view.mirrors.keys() - own_checkouts.keys()

    async with open_run_folder(context.settings.home) as scratch:
        # The environment comes first, so that its files do not count as the command's changes.
        repository = repository_of(view, command)
        is_present = repository and repository.folder_in(view.root) not in absent_mirrors
        needs_environment = sandboxed and is_present and not parse_script(command).is_for_reading
        environment = None
        if sandboxed:
            environment = await environment_for(
                view, repository if needs_environment else None, scratch
            )
        is_landlock = sandboxed and not context.engine.sandbox.moves_folders
        walk = partial(
            Mounts,
            view,
            own_checkouts,
            read_only=read_only,
            sandboxed=sandboxed,
            moves_folders=not is_landlock,
        )
        mounts = await asyncio.to_thread(walk)
        harmless = await view.harmless_among(mounts.secret_files)
        if harmless:
            # Later walks show these files whatever they hold by then, so that undo covers them.
            walk = partial(walk, harmless=harmless)
            mounts = await asyncio.to_thread(walk)
        if not sandboxed and not mounts.secret_names.isdisjoint(_words_of(command)):
            raise Denied("Denied: the command names a file that no tool opens.")

        # These notes explain the sandbox's limits, and are shown only if the command runs into one.
        limit_notes = await hide_in_histories(view, mounts) if sandboxed else []
        before = None
        if read_only:
            limit_notes.append(_ONLY_READING)
        else:
            git_before = await read_git_before(view, mounts)
            snapshots = {checkout: await checkout.snapshot() for checkout in own_checkouts.values()}
            before = BeforeCommand(mounts, git_before, snapshots)
            limit_notes += await prepare_checkpoint(view, mounts, sandboxed=sandboxed)

        run = ShellRun(view, command, own_checkouts)
        notes: list[str] = []
        try:
            if environment and network:
                await run.confined(mounts, environment, network, scratch)
            else:
                await run.unconfined()
        finally:
            if before:
                if is_landlock:
                    for checkout in own_checkouts.values():
                        restore_git_settings(checkout.git)
                if sandboxed:
                    notes += set_aside_settings_files(mounts.forbidden)
                recording = record_changes(view, before, walk, run.write_failure())
                notes += await finish_even_if_cancelled(recording)

    notes += run.hints(limit_notes, absent_mirrors)
    shown = await asyncio.to_thread(run.clean_output, mounts.harmless_lines)
    text = "\n".join(filter(None, [shown, *notes]))
    if run.failure:
        raise GoferError(f"{run.failure}\n{text}".strip())
    return text or "Done, with no output."


def _require_runnable(command: str) -> None:
    """Raise GoferError if a command cannot be passed to bash, or holds a redacted secret."""
    if re.search(r"[\0\ud800-\udfff]", command):
        raise GoferError("A command cannot hold a zero byte or broken Unicode.")
    if REDACTED in command:
        raise GoferError(f"{REDACTED} stands for a secret, and must not be written in its place.")


def _words_of(command: str) -> list[str]:
    """Split a command roughly, at spaces, slashes, quotes and operators, to find file names."""
    return re.split(r"[\s/'\"<>|&;()=]+", command)


def _mirrors_to_check_out(view: WorkspaceView, command: str) -> list[str]:
    """Return the mirrors that a command names.

    All are returned if the workspace has only a few mirrors and no checkout, or is itself a mirror.
    Checking out every one of many mirrors would make even `ls` take minutes.
    """
    are_few = not view.checkouts and len(view.mirrors) <= _MOST_MIRRORS_UNASKED
    if are_few or "." in view.mirrors:
        return list(view.mirrors)
    return [name for name in view.mirrors if is_named_in(command, name)]


BASH = Tool(
    name="bash",
    description=(
        "Run a bash command. Each starts afresh in the workspace, so use `cd REPOSITORY && …`. "
        "It has that repository's installed packages, but no network and no secret files. "
        "To read, search or edit, prefer the file tools."
    ),
    arguments=BashCall,
    function=bash,
    effect="writes",
    authorizes=True,
)

INSTALL_PACKAGES = Tool(
    name="install_packages",
    description=(
        "Run a package manager with access to the registries, to add a dependency and update the "
        "lockfile: `cd REPOSITORY && npm install NAME`."
    ),
    arguments=BashCall,
    function=install_packages,
    effect="outside",
    authorizes=True,
)
