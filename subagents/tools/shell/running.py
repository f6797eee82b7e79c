"""Running one shell command, and showing its output to the model."""

import asyncio
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from subagents.base.errors import GoferError
from subagents.base.process import run_process
from subagents.base.text import listed, strip_colours
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.inputs.logs.command_output import failure_first, without_progress
from subagents.sandbox.causes import describe_refusal
from subagents.sandbox.command import Network, SandboxError
from subagents.sandbox.sandbox import UNATTENDED_VARIABLES
from subagents.secrets.files import redact_output
from subagents.tools.shell.confinement import Confinement, real_start_folder
from subagents.tools.view import WorkspaceView

MAX_OUTPUT_BYTES = 4_000_000
# The model reads this many characters from each end of a long output.
_SHOWN_AT_EACH_END = 10_000
# This much more is redacted, so that a secret that the cut passes through is still recognised.
_MARGIN = 15_000
_LONGEST_NAME_LIST = 300
# With no sandbox to end them, this script kills the processes that a command leaves running.
_UNCONFINED_SCRIPT = 'bash -c "$1" 2>&1; code=$?; trap "" TERM; kill 0; exit $code'
_UNCONFINED_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "TZ")
_REFUSED_WRITE = re.compile(rb"No space left on device|Disk quota exceeded|Read-only file system")
# Output that matches this may have failed because of a limit that the sandbox set.
_HIT_A_LIMIT = re.compile(
    rb"Read-only file system|not a git repository|resource busy|Permission denied"
)
# Git prints this when it meets the device that hides a secret file.
_GIT_MET_HIDDEN_FILE = re.compile(rb"unsupported file type|can only add regular files")
_LANDLOCK_REFUSES = (
    "[The sandbox here is Landlock. A folder that holds a protected file, such as .git/config or "
    ".env, cannot gain or lose files, so use write_file there, and leave committing to Gofer. "
    "Use $TMPDIR in place of /tmp]"
)


class ShellRun:
    """One run of a command: what it printed, and why it failed if it did."""

    def __init__(
        self, view: WorkspaceView, command: str, own_checkouts: Mapping[str, OwnCheckout]
    ) -> None:
        self.failure: str | None = None
        self._view = view
        self._command = command
        self._own_checkouts = own_checkouts
        self._output = bytearray()
        self._notes: list[str] = []

    async def confined(self, confinement: Confinement, network: Network) -> None:
        """Run the command in the sandbox."""
        sandbox = self._view.context.engine.sandbox
        settings = self._view.context.settings
        timeout = settings.test_timeout if network == "registries" else settings.shell_timeout
        command = replace(confinement.command(self._command, timeout), network=network)
        with self._noting_a_stop(command.timeout):
            ending = await sandbox.run(command, self._keep)
            self._note_ending(ending.code, is_truncated=ending.is_truncated)
            if ending.refused_hosts:
                self._notes.append(f"[{describe_refusal(ending.refused_hosts)}]")
        if self.failure:
            self._notes += confinement.environment.notes
        if not sandbox.moves_folders and b"Permission denied" in self._output:
            self._notes.append(_LANDLOCK_REFUSES)

    async def unconfined(self) -> None:
        """Run the command with all the rights of Gofer's user, but none of its tokens."""
        timeout = self._view.context.settings.shell_timeout
        inherited = {name: os.environ[name] for name in _UNCONFINED_VARIABLES if name in os.environ}
        with self._noting_a_stop(timeout):
            process = await run_process(
                ["bash", "-c", _UNCONFINED_SCRIPT, "bash", self._command],
                cwd=real_start_folder(self._view, self._own_checkouts),
                env=inherited | UNATTENDED_VARIABLES,
                timeout=timeout,
                consume=self._keep,
            )
            self._note_ending(process.code, is_truncated=process.truncated)

    def write_failure(self) -> str:
        """Return a sentence if the command failed with a write that was refused, and otherwise "".

        The exit code does not tell, since a command can fail without trying to write, as tests do.
        """
        refusal = _REFUSED_WRITE.search(self._output) if self.failure else None
        return f"A command ended with “{refusal[0].decode()}”." if refusal else ""

    async def answer(
        self, notes: list[str], limit_notes: list[str], harmless_lines: Collection[str]
    ) -> str:
        """Return the output and the notes for the agent. Raise them if the command failed."""
        shown = await asyncio.to_thread(self._clean_output, harmless_lines)
        text = "\n".join(filter(None, [shown, *notes, *self._hints(limit_notes)]))
        if self.failure:
            raise GoferError(f"{self.failure}\n{text}".strip())
        return text or "Done, with no output."

    def _hints(self, limit_notes: list[str]) -> list[str]:
        """Return the notes that explain to the agent why the command could do less than usual.

        `limit_notes` are included only if the output shows that the command ran into a limit.
        """
        absent_mirrors = self._view.mirrors.keys() - self._own_checkouts.keys()
        notes = list(self._notes)
        if _HIT_A_LIMIT.search(self._output):
            notes += limit_notes
        if _GIT_MET_HIDDEN_FILE.search(self._output):
            notes.append("[Git tracks a hidden secret file. Leave it out: git diff -- . ':!NAME']")
        if absent_mirrors:
            names = listed(sorted(absent_mirrors), _LONGEST_NAME_LIST)
            notes.append(
                f"[Not checked out for this command: {names}. "
                "To use one of these repositories, put its name in the command.]"
            )
        return notes

    def _clean_output(self, harmless_lines: Collection[str]) -> str:
        """Return the output as plain, redacted text, cut if it is long. A failure comes first.

        The `harmless_lines` keep their values, even where the output looks like a `.env`.
        """

        def clean(part: str) -> str:
            return redact_output(part, self._view.context.redact, harmless_lines)

        text = strip_colours(self._output.decode(errors="replace")).replace("\r\n", "\n").rstrip()
        if self.failure:
            return failure_first(clean(text), self._view.context.redact, 2 * _SHOWN_AT_EACH_END)
        text = without_progress(text, keep_passed_tests=True)
        if len(text) <= 2 * _SHOWN_AT_EACH_END:
            return clean(text)
        start = clean(text[: _SHOWN_AT_EACH_END + _MARGIN])
        end = clean(text[-_SHOWN_AT_EACH_END - _MARGIN :])
        gap = f"[{len(text) - 2 * _SHOWN_AT_EACH_END:,} characters left out]"
        return f"{start[:_SHOWN_AT_EACH_END]}\n{gap}\n{end[-_SHOWN_AT_EACH_END:]}"

    def _keep(self, data: bytes) -> bool:
        """Keep a piece of the output, and return whether there is room for more."""
        self._output += data
        return len(self._output) <= MAX_OUTPUT_BYTES

    def _note_ending(self, code: int, *, is_truncated: bool) -> None:
        if is_truncated:
            megabytes = MAX_OUTPUT_BYTES // 10**6
            self.failure = f"Stopped after {megabytes} MB of output, the limit for one command."
        elif code:
            self.failure = f"Exit code {code}."

    @contextmanager
    def _noting_a_stop(self, timeout: float) -> Iterator[None]:
        """Make a time limit or the sandbox's own error in the block into the run's failure."""
        try:
            yield
        except TimeoutError:
            self.failure = f"Stopped after {timeout:g} s, the limit for one command."
        except SandboxError as error:
            self.failure = str(error)
