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

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc stays hidden, since services keep their keys there.
_READABLE_IN_ETC = (
    "alternatives",
    "ld.so.cache",
    "passwd",
    "group",
    "localtime",
    "os-release",
    "hosts",
    "resolv.conf",
    "nsswitch.conf",
    "ssl/certs",
    "ssl/openssl.cnf",
    "ca-certificates",
    "pki/tls/certs",
    "pki/ca-trust",
)
_INHERITED_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "TZ")
_UNATTENDED_VARIABLES = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
_USUAL_TESTS_AT_ONCE = 4
_PROBE_SECONDS = 20
_LONGEST_COMPLAINT = 200
_WITHOUT_A_SANDBOX = (
    "Shell commands are not confined, so the standard profile asks before every one, "
    "and a channel that is bound to repositories has no shell."
)


class Sandbox:
    """The bubblewrap sandbox of one process: whether it works, and the commands that use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._works = False
        self._identity: bytes | None = None
        # Test runs queue here, in the order in which they came.
        self.test_slots = asyncio.Semaphore(tests_at_once(settings))

    async def problem(self) -> str | None:
        """Return why there is no sandbox, how to fix that and what it means for the shell.

        Returns None if the sandbox works.
        """
        cause = await self.cause()
        if cause is None:
            return None
        return f"{cause} {_WITHOUT_A_SANDBOX}"

    async def cause(self) -> str | None:
        """Return why there is no sandbox and how to fix that, or None if it works."""
        # Only success is remembered: a failure may have been the machine's bad moment.
        if self._works:
            return None
        cause = await self._probe()
        self._works = cause is None
        return cause

    def command(self, script: str, mounts: list[str], folder: Path, *, network: bool) -> list[str]:
        """Return the command line that runs `script` in `folder`, inside the sandbox.

        `mounts` are the options of bubblewrap that show the script its files. The command must be
        given `identity()` on its standard input.
        """
        # The script's errors join its output, which leaves standard error to bubblewrap's own.
        shell = ["bash", "-c", 'exec bash -c "$1" 2>&1 </dev/null', "bash", script]
        return [
            *_confinement(self._settings, network=network),
            *mounts,
            *("--remount-ro", "/"),
            *("--chdir", str(folder)),
            "--",
            *shell,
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
            output = await run_git(
                command, cwd=Path("/"), env=git_environment(), timeout=timeout, ok=(0, 1, 128)
            )
            sections = []
            for entry in output.text.split("\0")[:-1]:
                key, _, value = entry.partition("\n")
                sections.append(_config_for(key, value))
            self._identity = "".join(sections).encode()
        return self._identity

    async def _probe(self) -> str | None:
        """Try to run a command in bubblewrap, and return why that failed, or None."""
        if sys.platform != "linux":
            return "The sandbox, bubblewrap, runs only on Linux."
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed: install the bubblewrap package."
        try:
            trial = [*_confinement(self._settings, network=False), "--", "true"]
            env = {"PATH": os.environ.get("PATH", os.defpath)}
            output = await run_process(
                trial, cwd=Path("/"), env=env, timeout=_PROBE_SECONDS, stdin=b""
            )
        except (OSError, GoferError) as error:
            return f"bubblewrap could not be started ({type(error).__name__}): reinstall it."
        if output.code:
            complaint = shorten(one_line(output.stderr.strip()), _LONGEST_COMPLAINT)
            return f"bubblewrap does not work ({complaint}): allow unprivileged user namespaces."
        return None


def tests_at_once(settings: Settings) -> int:
    """Return how many test runs may go side by side: the setting, or else by the cores."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    return settings.max_concurrent_tests or min(cores, _USUAL_TESTS_AT_ONCE)


def shell_environment() -> dict[str, str]:
    """Return the environment variables for a command. They hold no token."""
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    return inherited | _UNATTENDED_VARIABLES


def setup_failure(stderr: str) -> str | None:
    """Return why bubblewrap could not start a command, or None if `stderr` is not its own."""
    if not stderr.startswith("bwrap:"):
        return None
    complaint = stderr.strip().rpartition(": ")[2]
    return f"The sandbox could not be set up ({one_line(complaint)})"


def _confinement(settings: Settings, *, network: bool) -> list[str]:
    """Return the start of a bubblewrap command, which shows only the system's files, read only."""
    words = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if network:
        words.append("--share-net")
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--setenv", "HOME", "/tmp"]
    # The git configuration arrives on standard input.
    words += ["--file", "0", "/tmp/.gitconfig"]
    readable = [
        *map(Path, _SYSTEM_FOLDERS),
        *(Path("/etc", name) for name in _READABLE_IN_ETC),
        *settings.sandbox_paths,
    ]
    for path in readable:
        words += ["--ro-bind-try", str(path), str(path)]
    return words + _hide_gofers_files(settings, readable)


def _hide_gofers_files(settings: Settings, readable: list[Path]) -> list[str]:
    """Return the mounts that hide Gofer's home and settings, if they lie in a readable folder."""
    words = []
    for path in filter(None, (settings.home, settings.config, Path.cwd() / ".env")):
        is_exposed = path.exists() and any(path.is_relative_to(folder) for folder in readable)
        if not is_exposed:
            continue
        if path.is_dir():
            words += ["--tmpfs", str(path)]
        else:
            words += ["--ro-bind", os.devnull, str(path)]
    return words


def _config_for(key: str, value: str) -> str:
    """Return the section that stands in the sandbox for one of the operator's git settings.

    `key` is `user.name`, `user.email` or a filter's. Every filter but Git LFS is made to fail.
    """
    section, _, rest = key.partition(".")
    if section == "user":
        return f'[user]\n{rest} = "{_escaped(value)}"\n'
    name = rest.rpartition(".")[0]
    # Unless a filter is required, git ignores its failure and would store a secret unencrypted.
    required = f'[filter "{_escaped(name)}"]\nrequired = true\n'
    if name == lfs.FILTER:
        return f"{required}process = git-lfs filter-process\n[lfs]\nskipdownloaderrors = true\n"
    refusal = "echo 'This filter cannot run in the sandbox. Leave that file to a person.' >&2"
    return f"{required}clean = {refusal} && false\n"


def _escaped(value: str) -> str:
    """Return `value` as it may stand between double quotes in a git configuration."""
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
