"""`bash`."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError, LimitError, describe_failure
from subagents.base.process import run_process
from subagents.base.text import one_line, shorten, strip_colours
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.core.events import ShellWrote
from subagents.engine import Context
from subagents.sandbox.bubblewrap import setup_failure, shell_environment
from subagents.secrets.files import redact_file
from subagents.secrets.redaction import REDACTED
from subagents.tools.execution import authorize
from subagents.tools.mounts import Mounts
from subagents.tools.shell_changes import set_aside, settle
from subagents.tools.shell_commits import read_git_before
from subagents.tools.shell_history import hide_in_histories
from subagents.tools.tool import Tool
from subagents.tools.view import View

MAX_OUTPUT_BYTES = 4_000_000
# The model reads this many characters from each end of a long output.
_SHOWN = 10_000
# A secret that the cut would pass through is still whole when it is looked for.
_MARGIN = 15_000
_MOST_MIRRORS_UNASKED = 3
# bubblewrap takes 9,000.
_MOST_ARGUMENTS = 8_500
# With no sandbox to take them along, jobs left in the background are ended by hand.
_UNCONFINED = 'bash -c "$1" 2>&1; code=$?; trap "" TERM; kill 0; exit $code'
_REFUSED_WRITE = re.compile(rb"No space left on device|Disk quota exceeded|Read-only file system")
_ONLY_READING = "[This command is allowed as reading, so every file is read only for it]"


@dataclass(frozen=True)
class Command:
    command: str = field(metadata={"min_length": 1, "max_length": 20_000})


async def bash(context: Context, call: Command) -> str:
    command = call.command
    if re.search(r"[\0\ud800-\udfff]", command):
        raise GoferError("A command cannot hold a zero byte or broken Unicode.")
    if REDACTED in command:
        raise GoferError(f"{REDACTED} stands for a secret, and must not be written in its place.")
    sandboxed = await context.engine.sandbox.problem() is None
    if not sandboxed and not context.scope.whole_workspace:
        raise Denied("Denied: with no sandbox, the shell cannot be kept to these repositories.")
    action = BASH.action(command=command, sandboxed=sandboxed)
    decision = await authorize(context, action, f"Run {command}", command, "command")

    is_reading = sandboxed and decision.only_reading
    view = await View.of(context, to_write=not is_reading)
    wanted = _mirrors_for(view, command)
    own = {name: await view.workbench.check_out(view.mirrors[name]) for name in wanted}
    walk = partial(Mounts, view, own, read_only=is_reading, sandboxed=sandboxed)
    before = await asyncio.to_thread(walk)
    if not sandboxed and before.secret_names & set(re.split(r"[\s/'\"<>|&;()=]+", command)):
        raise Denied("Denied: the command names a file that no tool opens.")
    limits = await hide_in_histories(view, before) if sandboxed else []
    git_before = {} if is_reading else await read_git_before(view, before)
    snapshots = {} if is_reading else {it: await it.snapshot() for it in own.values()}
    limits += [_ONLY_READING] if is_reading else await _keep_checkpoint(view, before, sandboxed)
    failure = None
    output = bytearray()
    notes: list[str] = []
    try:
        failure = await _run(view, command, before if sandboxed else None, _top(view, own), output)
    finally:
        if not is_reading:
            notes += set_aside(before.forbidden) if sandboxed else []
            refusal = _refused_write(output) if failure else ""
            notes += await finish_even_if_cancelled(
                settle(view, before, walk, snapshots, git_before, refusal)
            )
    if re.search(rb"Read-only file system|not a git repository|resource busy", output):
        notes += limits
    if re.search(rb"unsupported file type|can only add regular files", output):
        notes.append("[Git tracks a hidden secret file. Leave it out: git diff -- . ':!NAME']")
    absent = sorted(view.mirrors.keys() - wanted)
    if absent:
        names = shorten(", ".join(absent), 300)
        notes.append(
            f"[Not checked out for this command: {names}. "
            "To use one of these repositories, put its name in the command.]"
        )
    text = "\n".join(filter(None, [await asyncio.to_thread(_shown, context, output), *notes]))
    if failure:
        raise GoferError(f"{failure}\n{text}".strip())
    return text or "Done, with no output."


async def _keep_checkpoint(view: View, mounts: Mounts, sandboxed: bool) -> list[str]:
    """What could not be put back is made read only."""
    files = {path: it for path, it in mounts.stamps.items() if not view.in_mirror(path)}
    checkouts = {name: it for name, it in mounts.checkouts.items() if not view.in_mirror(name)}
    folders = {path: it for path, it in mounts.folders.items() if not view.in_mirror(path)}
    try:
        too_large = await view.workbench.checkpoint.prepare(files, checkouts, folders)
    except (OSError, GoferError) as error:
        reason = describe_failure(error) or "No checkpoint could be kept."
        view.context.emit(ShellWrote(view.context.span, reason))
        raise
    if not too_large:
        return []
    mounts.freeze(too_large)
    what = f"uncommitted, and too large for a checkpoint: {shorten(', '.join(too_large), 300)}"
    if not sandboxed:
        view.context.span.notice(f"Undo does not cover what is {one_line(what)}.")
    return [f"[Read only, since it is {one_line(what)}]"]


def _refused_write(output: bytearray) -> str:
    """A command can fail without having tried to write, as a test run does."""
    found = _REFUSED_WRITE.search(output)
    return f"A command ended with “{found[0].decode()}”." if found else ""


def _mirrors_for(view: View, command: str) -> list[str]:
    """Checking out every mirror would make `ls` take minutes."""
    named = [n for n in view.mirrors if re.search(rf"(?<![\w-]){re.escape(n)}(?![\w-])", command)]
    are_few = not view.checkouts and len(view.mirrors) <= _MOST_MIRRORS_UNASKED
    return list(view.mirrors) if are_few or "." in view.mirrors else named


def _top(view: View, own: Mapping[str, OwnCheckout]) -> Path:
    """Where a command starts that no sandbox shows the workspace to."""
    return own["."].path if "." in own else view.workbench.store.trees if own else view.root


async def _run(
    view: View, command: str, mounts: Mounts | None, top: Path, output: bytearray
) -> str | None:
    """Fill `output`, and tell what went wrong, if anything."""

    def keep(data: bytes) -> bool:
        output.extend(data)
        return len(output) <= MAX_OUTPUT_BYTES

    settings = view.context.settings
    sandbox = view.context.engine.sandbox
    timeout = settings.shell_timeout
    words = ["bash", "-c", _UNCONFINED, "bash", command]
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
        ended = await run_process(
            words, cwd=top, env=shell_environment(), timeout=timeout, stdin=stdin, consume=keep
        )
    except TimeoutError:
        return f"Stopped after {timeout:g} s, the limit for one command."
    if ended.truncated:
        return f"Stopped after {MAX_OUTPUT_BYTES // 10**6} MB of output, the limit for one command."
    problem = setup_failure(ended.stderr)
    if problem:
        return f"{problem}, so nothing ran. Try again."
    return f"Exit code {ended.code}." if ended.code else None


def _shown(context: Context, output: bytearray) -> str:
    def clean(part: str) -> str:
        return context.redact(redact_file("", part))

    text = strip_colours(output.decode(errors="replace")).replace("\r\n", "\n").rstrip()
    if len(text) <= 2 * _SHOWN:
        return clean(text)
    start = clean(text[: _SHOWN + _MARGIN])
    end = clean(text[-_SHOWN - _MARGIN :])
    return f"{start[:_SHOWN]}\n[{len(text) - 2 * _SHOWN:,} characters left out]\n{end[-_SHOWN:]}"


BASH = Tool(
    name="bash",
    description=(
        "Run a bash command. Each starts afresh in the workspace, so use `cd REPOSITORY && …`. "
        "Expect no network, and no secret files. To read, search or edit, prefer the file tools."
    ),
    arguments=Command,
    function=bash,
    effect="writes",
    authorizes=True,
)
