"""Running a command inside bubblewrap, and finding out whether that works here."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.base.process import run_process
from subagents.base.text import one_line, shorten
from subagents.git import lfs
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.settings import Settings

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Not the whole of /etc, where services keep their keys.
_ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "localtime", "os-release", "hosts"),
    *("resolv.conf", "nsswitch.conf", "ssl/certs", "ssl/openssl.cnf", "ca-certificates"),
    *("pki/tls/certs", "pki/ca-trust"),
)
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ")
_UNATTENDED = {"TERM": "dumb", "PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
_USUAL_TESTS_AT_ONCE = 4
_WITHOUT = (
    "Shell commands are not confined, so the standard profile asks before every one, "
    "and a channel that is bound to repositories has no shell."
)


class Sandbox:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._works = False
        self._identity: bytes | None = None
        # Test runs queue here, in the order in which they came.
        self.test_slots = asyncio.Semaphore(tests_at_once(settings))

    async def problem(self) -> str | None:
        """Why the shell has no sandbox here, what follows and how to fix it; None if it has."""
        cause = await self.cause()
        return cause and f"{cause} {_WITHOUT}"

    async def cause(self) -> str | None:
        # Only success is remembered: a failure may have been the machine's bad moment.
        cause = None if self._works else await self._probe()
        self._works = cause is None
        return cause

    def command(self, script: str, mounts: list[str], folder: Path, *, network: bool) -> list[str]:
        """What runs `script` in `folder`. It takes `identity()` on its standard input."""
        return [
            *_confinement(self._settings, network=network),
            *mounts,
            *("--remount-ro", "/", "--chdir", str(folder), "--"),
            *("bash", "-c", 'exec bash -c "$1" 2>&1 </dev/null', "bash", script),
        ]

    async def identity(self) -> bytes:
        """Return the git configuration for commands.

        It has the operator's name and address, and the names of their filters. The filters'
        programs stay outside, since they may hold a key.
        """
        if self._identity is None:
            wanted = r"^(user\.(name|email)|filter\..+\.(clean|process))$"
            command = ("config", "--includes", "-z", "--get-regexp", wanted)
            timeout = self._settings.git_timeout
            found = await run_git(
                command, cwd=Path("/"), env=git_environment(), timeout=timeout, ok=(0, 1, 128)
            )
            entries = (entry.partition("\n") for entry in found.text.split("\0")[:-1])
            self._identity = "".join(_config_for(key, value) for key, _, value in entries).encode()
        return self._identity

    async def _probe(self) -> str | None:
        if sys.platform != "linux":
            return "The sandbox, bubblewrap, runs only on Linux."
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed: install the bubblewrap package."
        try:
            trial = [*_confinement(self._settings, network=False), "--", "true"]
            env = {"PATH": os.environ.get("PATH", os.defpath)}
            output = await run_process(trial, cwd=Path("/"), env=env, timeout=20, stdin=b"")
        except (OSError, GoferError) as error:
            return f"bubblewrap could not be started ({type(error).__name__}): reinstall it."
        if output.code:
            said = shorten(one_line(output.stderr.strip()), 200)
            return f"bubblewrap does not work ({said}): allow unprivileged user namespaces."
        return None


def tests_at_once(settings: Settings) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    return settings.max_concurrent_tests or min(cores, _USUAL_TESTS_AT_ONCE)


def shell_environment() -> dict[str, str]:
    """It holds no token."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | _UNATTENDED


def setup_failure(stderr: str) -> str | None:
    """What bubblewrap itself complained of."""
    if not stderr.startswith("bwrap:"):
        return None
    return f"The sandbox could not be set up ({one_line(stderr.strip().rpartition(': ')[2])})"


def _confinement(settings: Settings, *, network: bool) -> list[str]:
    words = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    words += ["--share-net"] if network else []
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--setenv", "HOME", "/tmp"]
    words += ["--file", "0", "/tmp/.gitconfig"]
    readable = [
        *map(Path, _SYSTEM),
        *(Path("/etc", name) for name in _ETC),
        *settings.sandbox_paths,
    ]
    for path in readable:
        words += ["--ro-bind-try", str(path), str(path)]
    for own in filter(None, (settings.home, settings.config, Path.cwd() / ".env")):
        if own.exists() and any(own.is_relative_to(path) for path in readable):
            words += ["--tmpfs", str(own)] if own.is_dir() else ["--ro-bind", os.devnull, str(own)]
    return words


def _config_for(key: str, value: str) -> str:
    """Return the section that stands in the sandbox for one of the operator's git settings."""
    section, _, rest = key.partition(".")
    if section == "user":
        return f'[user]\n{rest} = "{_escaped(value)}"\n'
    name = rest.rpartition(".")[0]
    # Without this, git would store a file that is to be encrypted as it is.
    required = f'[filter "{_escaped(name)}"]\nrequired = true\n'
    if name == lfs.FILTER:
        return f"{required}process = git-lfs filter-process\n[lfs]\nskipdownloaderrors = true\n"
    refusal = "echo 'This filter cannot run in the sandbox. Leave that file to a person.' >&2"
    return f"{required}clean = {refusal} && false\n"


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
