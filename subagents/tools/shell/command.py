"""The tools `bash` and `install_packages`: checking a command, and recording what it changed."""

import re
from dataclasses import dataclass, field
from functools import partial

from subagents.admin.asking import admin_agrees
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError
from subagents.engine import Context
from subagents.permissions.chain import RULINGS
from subagents.sandbox.command import Network
from subagents.secrets.redaction import REDACTED
from subagents.tools.execution import authorize
from subagents.tools.shell.changes import prepare_checkpoint, record_changes, state_before
from subagents.tools.shell.confinement import check_out_mirrors, confine, walk_workspace
from subagents.tools.shell.environment import repository_of, repository_to_equip, update_install
from subagents.tools.shell.mounts import Mounts
from subagents.tools.shell.running import ShellRun
from subagents.tools.tool import Tool
from subagents.tools.view import WorkspaceView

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
    if not sandboxed:
        return await _run_unconfined(view, command)
    network: Network = "host" if context.settings.sandbox_network else "none"
    return await _run_confined(view, command, network, read_only=read_only)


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
    has_fork = _has_a_forks_code(view)
    if has_fork:
        question = "let a fork's code reach the package registries"
        if not await admin_agrees(context, INSTALL_PACKAGES.name, question, command):
            raise Denied("Denied: a fork's code reaches the registries only if an admin agrees.")
    text = await _run_confined(view, command, "registries", read_only=False)
    repository = repository_of(view, command)
    # The command itself may have checked out a fork's commit, to which no admin has agreed.
    if repository is None or (_has_a_forks_code(view) and not has_fork):
        return text
    return "\n".join([text, *await update_install(view, repository)])


def _has_a_forks_code(view: WorkspaceView) -> bool:
    return any(checkout.topic.is_from_fork for checkout in view.workbench.own.values())


def _require_leave_to_run_unconfined(context: Context) -> None:
    """Raise Denied unless a command may run with no sandbox, as Gofer's own user."""
    if not (context.caller.at_terminal or context.settings.unconfined_shell):
        raise Denied(
            "Denied: this machine has no sandbox, and a command could read the bot's keys. "
            "Whoever runs Gofer can see why with gofer doctor."
        )
    if not context.scope.whole_workspace:
        raise Denied("Denied: with no sandbox, the shell cannot be kept to these repositories.")


async def _run_unconfined(view: WorkspaceView, command: str) -> str:
    """Run a command that has been allowed outside any sandbox, and record what it changes."""
    own_checkouts = await check_out_mirrors(view, command)
    walk, mounts = await walk_workspace(view, partial(Mounts, view, own_checkouts, sandboxed=False))
    if not mounts.secret_names.isdisjoint(_words_of(command)):
        raise Denied("Denied: the command names a file that no tool opens.")
    run = ShellRun(view, command, own_checkouts)
    before = await state_before(view, mounts, own_checkouts)
    limit_notes = await prepare_checkpoint(view, mounts, sandboxed=False)
    try:
        await run.unconfined()
    finally:
        recording = record_changes(view, before, walk, run.write_failure())
        notes = await finish_even_if_cancelled(recording)
    return await run.answer(notes, limit_notes, mounts.harmless_lines)


async def _run_confined(
    view: WorkspaceView, command: str, network: Network, *, read_only: bool
) -> str:
    """Run a command that has been allowed in the sandbox."""
    own_checkouts = await check_out_mirrors(view, command)
    repository = repository_to_equip(view, command, own_checkouts)
    run = ShellRun(view, command, own_checkouts)
    async with confine(view, own_checkouts, repository, read_only=read_only) as confinement:
        try:
            await run.confined(confinement, network)
        finally:
            confinement.write_failure = run.write_failure()
    limit_notes = confinement.limit_notes
    if read_only:
        limit_notes.append(_ONLY_READING)
    return await run.answer(confinement.notes, limit_notes, confinement.mounts.harmless_lines)


def _require_runnable(command: str) -> None:
    """Raise GoferError if a command cannot be passed to bash, or holds a redacted secret."""
    if re.search(r"[\0\ud800-\udfff]", command):
        raise GoferError("A command cannot hold a zero byte or broken Unicode.")
    if REDACTED in command:
        raise GoferError(f"{REDACTED} stands for a secret, and must not be written in its place.")


def _words_of(command: str) -> list[str]:
    """Split a command roughly, at spaces, slashes, quotes and operators, to find file names."""
    return re.split(r"[\s/'\"<>|&;()=]+", command)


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
