"""A way to run a program with streamed output, a time limit, and no child left behind."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, NoReturn

from subagents.base.concurrency import cancel_all, finish_even_if_cancelled

MAX_OUTPUT_BYTES = 64 * 1024 * 1024
_MAX_ERROR_BYTES = 64 * 1024
_STDIN_DESCRIPTOR = 0
_STDERR_DESCRIPTOR = 2

# A consumer gets each piece of standard output as it arrives. Returning False stops the program.
Consumer = Callable[[bytes], bool | None]


@dataclass(frozen=True)
class ProcessOutput:
    """The exit code and the output of a program that has ended."""

    code: int
    stdout: bytes
    stderr: str
    # The program was stopped because its output passed the limit, or the consumer had enough.
    truncated: bool

    @property
    def text(self) -> str:
        """Return standard output as text, without its final newline."""
        return self.stdout.decode("utf-8", "replace").removesuffix("\n")

    @property
    def names(self) -> list[str]:
        """Return the NUL-terminated file names in standard output, as git prints with `-z`."""
        return os.fsdecode(self.stdout).split("\0")[:-1]


async def run_process(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: bytes | None = None,
    limit: int = MAX_OUTPUT_BYTES,
    consume: Consumer | None = None,
    pass_fds: Sequence[int] = (),
    watch: Callable[[int], Coroutine[Any, Any, NoReturn]] | None = None,
    on_output: Callable[[bytes], None] | None = None,
) -> ProcessOutput:
    """Run `command` in a process group of its own, which ends on a timeout or a cancellation.

    Output goes to `consume`, or else is kept up to `limit` bytes. Raise TimeoutError after
    `timeout` seconds, and OSError if the program cannot start. `watch` runs meanwhile with the
    program's process id, and stops the program by raising an error, which is passed on.
    `on_output` is shown each piece of both standard output and standard error.
    """
    starting = asyncio.create_task(
        asyncio.get_running_loop().subprocess_exec(
            lambda: _OutputReader(limit, consume, on_output),
            *command,
            cwd=cwd,
            env=env,
            stdin=DEVNULL if stdin is None else PIPE,
            start_new_session=True,
            pass_fds=pass_fds,
        )
    )
    try:
        # The start is shielded from cancellation. Otherwise asyncio would kill only the program,
        # and then wait for the program's children.
        transport, reader = await asyncio.shield(starting)
        pipe = transport.get_pipe_transport(_STDIN_DESCRIPTOR)
        if isinstance(pipe, asyncio.WriteTransport):
            pipe.write(stdin or b"")
            pipe.write_eof()
        async with asyncio.timeout(timeout):
            if watch:
                await _wait_while_watching(reader.done, watch(transport.get_pid()))
            await reader.done
    except BaseException:
        await finish_even_if_cancelled(_kill_process_group(starting))
        raise
    if reader.closed:
        transport.close()
    else:
        # The reader has had enough output, and the program may still be running.
        await finish_even_if_cancelled(_kill_process_group(starting))
    exit_code = transport.get_returncode() or 0
    return ProcessOutput(
        # A program that was stopped for its output has not failed.
        code=0 if reader.truncated else exit_code,
        stdout=bytes(reader.stdout),
        stderr=reader.stderr.decode("utf-8", "replace"),
        truncated=reader.truncated,
    )


async def _wait_while_watching(
    done: asyncio.Future[None], watching: Coroutine[Any, Any, NoReturn]
) -> None:
    """Wait for `done`, unless `watching` raises an error first."""
    watcher = asyncio.create_task(watching)
    try:
        either: list[asyncio.Future[Any]] = [done, watcher]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if watcher.done():
            watcher.result()
    finally:
        await cancel_all([watcher])


async def _kill_process_group(
    starting: asyncio.Task[tuple[asyncio.SubprocessTransport, "_OutputReader"]],
) -> None:
    """Kill the program that `starting` starts, with its children, and close its pipes.

    Both waits are bounded: a process stuck on a dead mount outlives even SIGKILL.
    """
    await asyncio.wait([starting], timeout=1)
    # `cancel` returns True only if the start is still under way.
    has_not_started = starting.cancel() or starting.cancelled() or starting.exception()
    if has_not_started:
        return
    transport, reader = starting.result()
    if not reader.closed:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        await asyncio.wait([reader.exited], timeout=1)
    transport.close()


def prefer_pidfd_watcher() -> None:
    """Make Python 3.11 on Linux wait for child processes with pidfds, as 3.12 does.

    The default of 3.11, a thread for each child, makes `/gitstatus` a tenth slower.
    """
    if sys.version_info < (3, 12) and sys.platform == "linux":

        class PidfdWatcherPerLoop(asyncio.ThreadedChildWatcher):
            def add_child_handler(self, *child: Any) -> None:  # type: ignore[override]
                watcher = asyncio.PidfdChildWatcher()
                watcher.attach_loop(asyncio.get_running_loop())
                try:
                    watcher.add_child_handler(*child)
                except (AttributeError, OSError):
                    # The kernel has no pidfds, or Python was built for such a kernel.
                    super().add_child_handler(*child)

        # A program that chose its own watcher keeps it.
        if type(asyncio.get_child_watcher()) is asyncio.ThreadedChildWatcher:
            asyncio.set_child_watcher(PidfdWatcherPerLoop())


class _OutputReader(asyncio.SubprocessProtocol):
    """The asyncio protocol that collects a program's output or passes it to a consumer."""

    def __init__(
        self, limit: int, consume: Consumer | None, on_output: Callable[[bytes], None] | None
    ) -> None:
        loop = asyncio.get_running_loop()
        self.done: asyncio.Future[None] = loop.create_future()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.truncated = False
        self.closed = False
        self._limit = limit
        self._consume = consume or self._keep
        self._on_output = on_output

    def _keep(self, data: bytes) -> bool:
        """Store as much of `data` as the limit allows, and return whether all of it fitted."""
        free_bytes = self._limit - len(self.stdout)
        self.stdout += data[:free_bytes]
        return len(data) <= free_bytes

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        """Keep standard error, and pass standard output on until the consumer has had enough."""
        if self._on_output:
            self._on_output(data)
        if fd == _STDERR_DESCRIPTOR:
            self.stderr += data[: _MAX_ERROR_BYTES - len(self.stderr)]
        elif not self.done.done():
            try:
                self.truncated = self._consume(data) is False
            except Exception as error:
                self.done.set_exception(error)
            if self.truncated:
                self.done.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        if not self.done.done():
            self.done.set_result(None)
