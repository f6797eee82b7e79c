"""The `bash` tool: checking one command, running it, and showing its output to the model."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError, LimitError
from subagents.base.process import run_process
from subagents.base.text import shorten, strip_colours
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.engine import Context
from subagents.sandbox.bubblewrap import setup_failure, shell_environment
from subagents.secrets.files import redact_file
from subagents.secrets.redaction import REDACTED
from subagents.tools.execution import authorize
from subagents.tools.shell.changes import (
    BeforeCommand,
    prepare_checkpoint,
    record_changes,
    set_aside_settings_files,
)
from subagents.tools.shell.git_rules import hide_in_histories, read_git_before
from subagents.tools.shell.mounts import Mounts
from subagents.tools.tool import Tool
from subagents.tools.view import WorkspaceView

MAX_OUTPUT_BYTES = 4_000_000
# The model reads this many characters from each end of a long output.
_SHOWN_AT_EACH_END = 10_000
# This much more is redacted, so that a secret that the cut passes through is still recognised.
_REDACTION_MARGIN = 15_000
# Up to this many mirrors are checked out even for a command that does not name them.
_MOST_MIRRORS_UNASKED = 3
# bubblewrap takes at most 9,000 arguments.
_MOST_ARGUMENTS = 8_500
# With no sandbox to end them, this script kills the processes that a command leaves running.
_UNCONFINED_SCRIPT = 'bash -c "$1" 2>&1; code=$?; trap "" TERM; kill 0; exit $code'
_REFUSED_WRITE = re.compile(rb"No space left on device|Disk quota exceeded|Read-only file system")
# Output that matches this may have failed because of a limit that the sandbox set.
_HIT_A_LIMIT = re.compile(rb"Read-only file system|not a git repository|resource busy")
# Git prints this when it meets the device that hides a secret file.
_GIT_MET_HIDDEN_FILE = re.compile(rb"unsupported file type|can only add regular files")
_ONLY_READING = "[This command is allowed as reading, so every file is read only for it]"


@dataclass(frozen=True)
class BashCall:
    command: str = field(metadata={"min_length": 1, "max_length": 20_000})


async def bash(context: Context, call: BashCall) -> str:
    """Run the `bash` tool, and return the command's output with notes for the agent.

    What the command changes is checked against the rules and recorded for undo, however it ends.
    Raises GoferError, with the same text, if the command fails.
    """
    command = call.command
    _require_runnable(command)
    sandboxed = await context.engine.sandbox.problem() is None
    if not sandboxed and not context.scope.whole_workspace:
        raise Denied("Denied: with no sandbox, the shell cannot be kept to these repositories.")
    action = BASH.action(command=command, sandboxed=sandboxed)
    decision = await authorize(context, action, f"Run {command}", command, "command")

    read_only = sandboxed and decision.only_reading
    view = await WorkspaceView.of(context, to_write=not read_only)
    own_checkouts = {}
    for name in _mirrors_to_check_out(view, command):
        own_checkouts[name] = await view.workbench.check_out(view.mirrors[name])
    walk = partial(Mounts, view, own_checkouts, read_only=read_only, sandboxed=sandboxed)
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

    failure = None
    output = bytearray()
    notes: list[str] = []
    try:
        folder = _start_folder(view, own_checkouts)
        failure = await _run(view, command, mounts if sandboxed else None, folder, output)
    finally:
        if before:
            if sandboxed:
                notes += set_aside_settings_files(mounts.forbidden)
            write_failure = _write_failure_in(output) if failure else ""
            recording = record_changes(view, before, walk, write_failure)
            notes += await finish_even_if_cancelled(recording)

    notes += _hints(output, limit_notes, absent_mirrors=view.mirrors.keys() - own_checkouts.keys())
    shown = await asyncio.to_thread(_clean_output, context, output)
    text = "\n".join(filter(None, [shown, *notes]))
    if failure:
        raise GoferError(f"{failure}\n{text}".strip())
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


def _hints(output: bytearray, limit_notes: list[str], absent_mirrors: set[str]) -> list[str]:
    """Return the notes that explain to the agent why a command saw or could do less than usual.

    `limit_notes` are included only if `output` shows that the command ran into a limit of the
    sandbox. `absent_mirrors` are the mirrors that were not checked out for the command.
    """
    notes = []
    if _HIT_A_LIMIT.search(output):
        notes += limit_notes
    if _GIT_MET_HIDDEN_FILE.search(output):
        notes.append("[Git tracks a hidden secret file. Leave it out: git diff -- . ':!NAME']")
    if absent_mirrors:
        names = shorten(", ".join(sorted(absent_mirrors)), 300)
        notes.append(
            f"[Not checked out for this command: {names}. "
            "To use one of these repositories, put its name in the command.]"
        )
    return notes


def _write_failure_in(output: bytearray) -> str:
    """Return a sentence if the output shows that a write was refused, and otherwise "".

    The exit code does not tell, since a command can fail without trying to write, as tests do.
    """
    refusal = _REFUSED_WRITE.search(output)
    return f"A command ended with “{refusal[0].decode()}”." if refusal else ""


def _mirrors_to_check_out(view: WorkspaceView, command: str) -> list[str]:
    """Return the mirrors that a command names.

    All are returned if the workspace has only a few mirrors and no checkout, or is itself a mirror.
    Checking out every one of many mirrors would make even `ls` take minutes.
    """
    are_few = not view.checkouts and len(view.mirrors) <= _MOST_MIRRORS_UNASKED
    if are_few or "." in view.mirrors:
        return list(view.mirrors)
    return [
        name
        for name in view.mirrors
        if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", command)
    ]


def _start_folder(view: WorkspaceView, own_checkouts: Mapping[str, OwnCheckout]) -> Path:
    """Return the real folder where a command starts, which matters when there is no sandbox."""
    if "." in own_checkouts:
        return own_checkouts["."].path
    if own_checkouts:
        return view.workbench.store.trees
    return view.root


async def _run(
    view: WorkspaceView, command: str, mounts: Mounts | None, folder: Path, output: bytearray
) -> str | None:
    """Run a command, add what it prints to `output`, and return why it failed, or None.

    With `mounts` it runs in the sandbox, and otherwise unconfined in `folder`.
    """

    def collect_output(data: bytes) -> bool:
        """Add `data` to the output, and return whether the command may go on."""
        output.extend(data)
        return len(output) <= MAX_OUTPUT_BYTES

    settings = view.context.settings
    sandbox = view.context.engine.sandbox
    timeout = settings.shell_timeout
    words = ["bash", "-c", _UNCONFINED_SCRIPT, "bash", command]
    stdin = None
    if mounts:
        network = settings.sandbox_network
        words = sandbox.command(command, mounts.arguments(), view.root, network=network)
        stdin = await sandbox.identity()
        if len(words) > _MOST_ARGUMENTS:
            raise LimitError(
                "There are too many secret, guarded or large uncommitted files to protect. "
                "Commit or ignore the large ones, or use a smaller workspace."
            )
    try:
        process = await run_process(
            words,
            cwd=folder,
            env=shell_environment(),
            timeout=timeout,
            stdin=stdin,
            consume=collect_output,
        )
    except TimeoutError:
        return f"Stopped after {timeout:g} s, the limit for one command."
    if process.truncated:
        return f"Stopped after {MAX_OUTPUT_BYTES // 10**6} MB of output, the limit for one command."
    problem = setup_failure(process.stderr)
    if problem:
        return f"{problem}, so nothing ran. Try again."
    return f"Exit code {process.code}." if process.code else None


def _clean_output(context: Context, output: bytearray) -> str:
    """Return a command's output as plain, redacted text, without its middle if it is long."""

    def clean(part: str) -> str:
        return context.redact(redact_file("", part))

    text = strip_colours(output.decode(errors="replace")).replace("\r\n", "\n").rstrip()
    if len(text) <= 2 * _SHOWN_AT_EACH_END:
        return clean(text)
    start = clean(text[: _SHOWN_AT_EACH_END + _REDACTION_MARGIN])
    end = clean(text[-_SHOWN_AT_EACH_END - _REDACTION_MARGIN :])
    gap = f"[{len(text) - 2 * _SHOWN_AT_EACH_END:,} characters left out]"
    return f"{start[:_SHOWN_AT_EACH_END]}\n{gap}\n{end[-_SHOWN_AT_EACH_END:]}"


BASH = Tool(
    name="bash",
    description=(
        "Run a bash command. Each starts afresh in the workspace, so use `cd REPOSITORY && …`. "
        "Expect no network, and no secret files. To read, search or edit, prefer the file tools."
    ),
    arguments=BashCall,
    function=bash,
    effect="writes",
    authorizes=True,
)
