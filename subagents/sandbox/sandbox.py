"""Running a command in whichever kind of sandbox works on this machine."""

import asyncio
import os
import shlex
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from subagents.base.concurrency import cancel_all, finish_even_if_cancelled
from subagents.base.files import remove_tree
from subagents.base.process import Consumer, run_process
from subagents.base.text import one_line, shorten
from subagents.sandbox.bubblewrap import Bubblewrap
from subagents.sandbox.command import (
    Command,
    CommandResult,
    Launch,
    LoopbackServer,
    MissedHosts,
    Mount,
    MountKind,
    SandboxError,
    SandboxKind,
)
from subagents.sandbox.git_identity import git_configuration
from subagents.sandbox.landlock import Landlock
from subagents.sandbox.limits import most_threads, watch_limits
from subagents.sandbox.program_files import files_of_command_line
from subagents.sandbox.registries import (
    Registries,
    find_registries,
    offline_variables,
    proxy_variables,
)
from subagents.sandbox.services import (
    SERVICE_FAILURE,
    USUAL_PORTS,
    Service,
    service_named,
    start_script,
)
from subagents.sandbox.shown_paths import can_withhold
from subagents.sandbox.toolchains import Toolchains, find_toolchains, variables_for_folders
from subagents.settings import Settings

# What is installed remembers where it lies, so the home folder is at one path wherever it can be.
_HOME = Path("/sandbox/home")
UNATTENDED_VARIABLES = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
_USUAL_TESTS_AT_ONCE = 4
_PROBE_SECONDS = 20
_CLEAN_UP_SECONDS = 5
_LONGEST_COMPLAINT = 300
_NOT_SET_UP = "The sandbox could not be set up: "
_WITHOUT_A_SANDBOX = (
    "No test can run, and the bot's agents have no shell. In the terminal, shell commands are not "
    "confined, so the standard profile asks before every one."
)


class Sandbox:
    """The sandbox of one process: which kind works, and the commands that run in it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._kind: SandboxKind | None = None
        self._has_overlays: bool | None = None
        self._git_configuration: str | None = None
        # Test runs queue here, in the order in which they came.
        self.test_slots = asyncio.Semaphore(tests_at_once(settings))

    async def problem(self) -> str | None:
        """Return why there is no sandbox, how to fix that and what it means, or None."""
        cause = await self.cause()
        if cause is None:
            return None
        return f"{cause} {_WITHOUT_A_SANDBOX}"

    async def cause(self) -> str | None:
        """Return why there is no sandbox and how to fix that, or None if one works."""
        # Only success is remembered: a failure may have been the machine's bad moment.
        if self._kind:
            return None
        if sys.platform != "linux":
            return "Gofer's sandbox runs only on Linux."
        complaints = []
        kinds: list[SandboxKind] = [Bubblewrap(), Landlock()]
        for kind in kinds:
            complaint = await self._probe(kind, Path(tempfile.gettempdir()))
            if complaint is None:
                self._kind = self._kind or kind
                return None
            complaints.append(f"{kind.name} does not work ({complaint})")
        return (
            f"{', and '.join(complaints)}. Install bubblewrap and allow it user namespaces, or use "
            "Linux 6.2 or later with libseccomp."
        )

    async def kind(self) -> str | None:
        """Return "bubblewrap" or "Landlock", or None if there is no sandbox."""
        await self.cause()
        return self._kind.name if self._kind else None

    @property
    def moves_folders(self) -> bool:
        """Whether a folder can be shown at another path. Ask only once `cause` has given None."""
        assert self._kind
        return self._kind.moves_folders

    async def has_overlays(self) -> bool:
        """Return whether a mount can have an underlay, so that an install need not be copied.

        That depends on the kernel, on bubblewrap's version and on the disk of GOFER_HOME.
        """
        if self._has_overlays is None:
            assert self._kind
            self._has_overlays = self.moves_folders and not await self._probe(
                self._kind, self._settings.home, with_overlay=True
            )
        return self._has_overlays

    @cached_property
    def toolchains(self) -> Toolchains:
        return find_toolchains(self._settings)

    @cached_property
    def registries(self) -> Registries:
        return find_registries(self._settings)

    def home_in(self, folder: Path, *, underlay: Path | None = None) -> Mount:
        """Return the mount of `folder` as a command's home, and create it if it is missing.

        A new home starts with the operator's registry settings.
        """
        if not folder.exists():
            folder.mkdir(parents=True)
            for name, text in self.registries.home_files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
        return Mount(MountKind.WRITABLE, _HOME if self.moves_folders else folder, folder, underlay)

    def program_mounts(self, words: Sequence[str]) -> list[Mount]:
        """Return the mounts that the operator's own command line needs beside the toolchains."""
        paths = files_of_command_line(self._settings, words)
        return [Mount(MountKind.READ_ONLY, path, path) for path in paths]

    async def run(self, command: Command, consume: Consumer) -> CommandResult:
        """Run a command, and give `consume` all that it prints. No process outlives this call.

        Raises TimeoutError, or SandboxError if the command cannot start or exceeds a limit.
        """
        cause = await self.cause()
        if cause:
            raise SandboxError(cause)
        assert self._kind
        for key in self._settings.key_files:
            if not can_withhold(key, self._settings):
                raise SandboxError(
                    "Commands could read the file of signing_key or GITHUB_APP_KEY, which is in a "
                    "checkout or a system folder. Move it to GOFER_HOME."
                )
        if self._git_configuration is None:
            self._git_configuration = await git_configuration(self._settings.git_timeout)
        return await self._run_in(self._kind, command, consume)

    async def _probe(
        self, kind: SandboxKind, parent: Path, *, with_overlay: bool = False
    ) -> str | None:
        """Try a command that does nothing, with its files in `parent`. Return why that failed."""
        try:
            scratch = Path(tempfile.mkdtemp(prefix="sandbox-probe-", dir=parent))
        except OSError as error:
            return f"no temporary folder can be made: {error.strerror}"
        try:
            for name in ("home", "underlay"):
                (scratch / name).mkdir()
            underlay = scratch / "underlay" if with_overlay else None
            home = Mount(MountKind.WRITABLE, scratch / "home", scratch / "home", underlay)
            command = Command(
                script="true",
                folder=home.target,
                mounts=[],
                home=home,
                scratch=scratch,
                timeout=_PROBE_SECONDS,
            )
            ending = await self._run_in(kind, command, lambda output: True)
            return f"a trial exited with {ending.code}" if ending.code else None
        except SandboxError as error:
            return str(error).removeprefix(_NOT_SET_UP).rstrip(".")
        except OSError as error:
            return f"it could not be started: {error.strerror or 'it did not answer'}"
        finally:
            remove_tree(scratch)

    async def _run_in(
        self, kind: SandboxKind, command: Command, consume: Consumer
    ) -> CommandResult:
        """Run a command in one kind of sandbox, with its services, its proxy and its limits."""
        # bubblewrap gives a command a loopback of its own, where every port is free.
        has_own_ports = kind.moves_folders and command.network != "host"
        services = [
            service_named(name, USUAL_PORTS[name] if has_own_ports else free_port())
            for name in dict.fromkeys(command.services)
        ]
        missed_hosts = MissedHosts()
        server = command.server
        if command.network == "registries":
            server = LoopbackServer(free_port(), partial(self._serve_proxy, missed_hosts))
        server_port = server.port if server else None
        private = Path(tempfile.mkdtemp(prefix="command-", dir=command.scratch))
        (private / "tmp").mkdir()
        (private / "tmp/.gitconfig").write_text(self._git_configuration or "")
        temporary = Path("/tmp") if kind.moves_folders else private / "tmp"
        variables = self._variables(command, services, temporary, server_port)
        if not kind.moves_folders:
            variables = variables_for_folders(command.home.target, temporary) | variables
        async with _open_channel(server) as channel:
            script = self._start_script(command, services, variables, channel)
            (private / "tmp/.start").write_bytes(os.fsencode(script))
            launch = Launch(
                command=replace(command, mounts=self._all_mounts(command)),
                program=["/usr/bin/env", "bash", str(temporary / ".start")],
                private=private,
                channel=channel,
                server_port=server_port,
            )
            words = await asyncio.to_thread(kind.command_line, launch)
            process = await run_process(
                words,
                cwd=Path("/"),
                env={"PATH": os.environ.get("PATH", os.defpath)},
                timeout=command.timeout,
                consume=consume,
                pass_fds=[channel, *(command.dialogue or ())],
                watch=partial(watch_limits, self._settings, command.scratch),
            )
        if process.code and process.stderr.strip():
            raise _launch_failure(process.stderr)
        return CommandResult(
            code=process.code,
            is_truncated=process.truncated,
            refused_hosts=missed_hosts.refused,
            unreachable_hosts=missed_hosts.unreachable,
            is_under_landlock=isinstance(kind, Landlock),
        )

    def _variables(
        self,
        command: Command,
        services: Sequence[Service],
        temporary: Path,
        server_port: int | None,
    ) -> dict[str, str]:
        """Return a command's whole environment, which holds none of Gofer's tokens."""
        variables = UNATTENDED_VARIABLES | self.toolchains.variables | self.registries.variables
        variables["HOME"] = str(command.home.target)
        variables["TMPDIR"] = str(temporary)
        variables["GIT_CONFIG_GLOBAL"] = str(temporary / ".gitconfig")
        variables["GIT_CONFIG_NOSYSTEM"] = "1"
        if command.network == "registries" and server_port:
            variables |= proxy_variables(server_port)
        elif command.network == "none":
            variables |= offline_variables()
        for service in services:
            variables |= service.variables
        return variables | dict(command.variables)

    def _start_script(
        self, command: Command, services: Sequence[Service], variables: dict[str, str], channel: int
    ) -> str:
        """Return the script that starts the services, and then the command, inside the sandbox.

        The variables are set only here: one such as LD_PRELOAD must not reach the launcher, and a
        command line can be read by every user.
        """
        assignments = (f"{name}={value}" for name, value in variables.items())
        lines = [
            f"exec {channel}>&-",
            f"ulimit -u {most_threads(self._settings)} 2>/dev/null",
            "umask 022",
            f"TMPDIR={shlex.quote(variables['TMPDIR'])}",
            *map(start_script, services),
            # The launcher's standard error is kept for reasons why the command did not start.
            "exec 2>&1",
            *_dialogue_lines(command),
            "nice=$(command -v nice)",
            f"export {shlex.join(assignments)}",
            f'"$nice" "$BASH" -c {shlex.quote(command.script)}',
            "code=$?",
            *(f"{service.stop} >/dev/null 2>&1" for service in services),
            "exit $code",
        ]
        return "\n".join(lines)

    def _all_mounts(self, command: Command) -> list[Mount]:
        """Return the mounts of the toolchains, followed by the command's own."""
        settings = self._settings
        wanted = (*self.toolchains.paths, *self.registries.paths)
        readable = [path for path in wanted if os.path.exists(path)]
        mounts = [Mount(MountKind.READ_ONLY, path, path) for path in readable]
        private_paths = (settings.workspace, settings.home, settings.config, Path.cwd() / ".env")
        for path in filter(None, private_paths):
            is_exposed = path.exists() and any(path.is_relative_to(folder) for folder in readable)
            if is_exposed:
                kind = MountKind.EMPTY_FOLDER if path.is_dir() else MountKind.EMPTY_FILE
                mounts.append(Mount(kind, path))
        return [*mounts, command.home, *command.mounts]

    async def _serve_proxy(self, missed_hosts: MissedHosts, listener: socket.socket) -> None:
        """Serve the proxy to the registries. The hosts that it does not reach are noted."""
        from subagents.sandbox.proxy import RegistryProxy

        await RegistryProxy(self.registries.hosts, missed_hosts).serve(listener)


@asynccontextmanager
async def _open_channel(server: LoopbackServer | None) -> AsyncIterator[int]:
    """Yield the descriptor of a launcher's end of a socket, and run its command's server, if any.

    Closing Gofer's end tells a launcher to end its processes, and it closes its own end when it
    has.
    """
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    serving = set()
    if server:
        serving.add(asyncio.create_task(_serve_inside(ours, server)))

    async def close() -> None:
        await cancel_all(serving)
        theirs.close()
        with ours, suppress(OSError):
            ours.shutdown(socket.SHUT_WR)
            async with asyncio.timeout(_CLEAN_UP_SECONDS):
                await asyncio.get_running_loop().sock_recv(ours, 1)

    try:
        yield theirs.fileno()
    finally:
        await finish_even_if_cancelled(close())


async def _serve_inside(channel: socket.socket, server: LoopbackServer) -> None:
    """Wait for the listening socket that the launcher sends, and run `server` on it."""
    loop = asyncio.get_running_loop()
    has_arrived = asyncio.Event()
    loop.add_reader(channel, has_arrived.set)
    try:
        await has_arrived.wait()
    finally:
        loop.remove_reader(channel)
    _message, [descriptor], _flags, _address = socket.recv_fds(channel, 1, 1)
    with socket.socket(fileno=descriptor) as listener:
        await server.serve(listener)


def _dialogue_lines(command: Command) -> list[str]:
    """Return the lines of the start script that connect a command to Gofer, if it is talked to."""
    if command.dialogue is None:
        return []
    stdin, stdout = command.dialogue
    return [f"exec <&{stdin} >&{stdout} {stdin}<&- {stdout}>&-"]


def tests_at_once(settings: Settings) -> int:
    """Return how many test runs may go side by side: the setting, or else by the cores."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    return settings.max_concurrent_tests or min(cores, _USUAL_TESTS_AT_ONCE)


def free_port() -> int:
    """Return a port of the loopback on which nothing listens now."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _launch_failure(stderr: str) -> SandboxError:
    """Return the error for a launcher that has written why it could not start its command."""
    last_line = one_line(stderr.strip().rpartition("\n")[2])
    if last_line.startswith(SERVICE_FAILURE):
        return SandboxError(shorten(last_line, _LONGEST_COMPLAINT))
    # What comes before the last colon can be a path of Gofer's machine.
    reason = last_line.rpartition(": ")[2].rstrip(".")
    return SandboxError(f"{_NOT_SET_UP}{shorten(reason, _LONGEST_COMPLAINT)}.")
