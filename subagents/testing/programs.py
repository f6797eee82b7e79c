"""Whether the programs and the services of a repository's commands start in the sandbox."""

import asyncio
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from shlex import quote

from subagents.base.text import one_line, shorten
from subagents.engine import Engine
from subagents.permissions.script import parse_script
from subagents.sandbox.causes import NOT_FOUND_CODE
from subagents.sandbox.command import Command, SandboxError
from subagents.settings.schema import RepoSettings
from subagents.testing.run_folders import open_run_folder

_START_SECONDS = 30
_MOST_OUTPUT_BYTES = 4000
_LONGEST_COMPLAINT = 300
# The shell exits with this code for a program that it cannot execute.
_NOT_EXECUTABLE_CODE = 126
_VERSION_ARGUMENTS = {"go": "version", "java": "-version", "javac": "-version"}
# These always tell their version if they work. Any other may just not know the option.
_TELLS_VERSION = re.compile(
    r"python[\d.]*|pip[\d.]*|pytest|ruff|uvx?|poetry|conda|mise|node|np[mx]|pnpm|yarn|bun"
    r"|cargo|rustc|go|javac?|mvn|gradle|c?make|ctest|gcc|ruby|bundle"
)
# After any of these, a script may find programs that the operator's PATH does not have.
_CHANGES_PATH = re.compile(r"\bPATH=|(?:^|[;&|(\n])\s*(?:source|\.|eval)\s")


@dataclass(frozen=True)
class StartFailure:
    """Why a program or a service did not start, and what to do about that."""

    cause: str
    fix: str
    # Whether the program is nowhere on this machine's PATH, so that `setup` may yet install it.
    is_absent: bool = False


def programs_of(commands: RepoSettings) -> dict[str, str]:
    """Return the programs that must be there before `setup`, each with its first command's key.

    A relative path, such as `.venv/bin/pytest`, is the repository's own or is made by a command.
    """
    scripts = {
        "setup": commands.setup,
        "test": commands.test,
        "lint": commands.lint,
        "format": commands.format,
    }
    programs: dict[str, str] = {}
    for key, script in scripts.items():
        for program, *_arguments in parse_script(script or "").commands:
            is_plain_name = re.fullmatch(r"[\w.+@-]+|/[\w.+@/ -]+", program)
            if is_plain_name and not _comes_from_commands(program, script or "", commands):
                programs.setdefault(program, key)
    return programs


def _comes_from_commands(program: str, script: str, commands: RepoSettings) -> bool:
    """Return whether the commands themselves provide a program that this machine's PATH lacks."""
    if shutil.which(program):
        return False
    defines_function = re.search(rf"\b{re.escape(program)}\s*\(\)", script)
    if defines_function or _CHANGES_PATH.search(script):
        return True
    # An installer names it, as in `cargo install just` or `pip install tox==4`.
    return any(
        re.split(r"[=@<>\[]", argument)[0] == program
        for words in parse_script(commands.setup or "").commands
        if "install" in words
        for argument in words[1:]
    )


class StartTrials:
    """Trial starts in the sandbox. Each is made once, however many repositories need it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._failures: dict[object, StartFailure | None] = {}

    async def program(self, name: str, variables: Mapping[str, str]) -> StartFailure | None:
        """Ask a program for its version, in an empty folder. Return why it did not start."""
        key = (name, *variables.items())
        if key not in self._failures:
            self._failures[key] = await self._try_program(name, variables)
        return self._failures[key]

    async def service(self, name: str) -> StartFailure | None:
        """Start and stop a service. Return why it did not start."""
        if name not in self._failures:
            self._failures[name] = await self._try_service(name)
        return self._failures[name]

    async def _try_program(self, name: str, variables: Mapping[str, str]) -> StartFailure | None:
        file_name = name.rpartition("/")[2]
        argument = _VERSION_ARGUMENTS.get(file_name, "--version")
        script = f'[ "$(type -t {quote(name)})" = builtin ] || {quote(name)} {argument} </dev/null'
        try:
            code, output = await self._run(script, variables, services=[])
        except TimeoutError:
            return None  # It did start, and took the option for something else.
        except SandboxError as error:
            return StartFailure(str(error), "Run gofer doctor again.")
        has_started = code not in (_NOT_EXECUTABLE_CODE, NOT_FOUND_CODE)
        if code == 0 or (has_started and not _TELLS_VERSION.fullmatch(file_name)):
            return None
        path = await asyncio.to_thread(shutil.which, name)
        if path is None:
            fix = "Install it, and start Gofer with its folder on the PATH."
            return StartFailure("It is not on the PATH.", fix, is_absent=True)
        complaint = shorten(one_line(output), _LONGEST_COMPLAINT) or "nothing"
        fix = f"If {path} works by hand, add the folders that it needs to GOFER_SANDBOX_PATHS."
        return StartFailure(f"It exited with {code}, and wrote: {complaint}", fix)

    async def _try_service(self, name: str) -> StartFailure | None:
        fix = f"Mend that, or take {name} out of services in gofer.toml."
        try:
            await self._run("true", {}, services=[name])
        except TimeoutError:
            return StartFailure(f"It was not ready after {_START_SECONDS} s.", fix)
        except SandboxError as error:
            return StartFailure(str(error), fix)
        return None

    async def _run(
        self, script: str, variables: Mapping[str, str], services: list[str]
    ) -> tuple[int, str]:
        """Run a script with no repository and no network, and return its exit code and output."""
        sandbox = self._engine.sandbox
        output = bytearray()

        def keep_end(data: bytes) -> None:
            output.extend(data)
            del output[:-_MOST_OUTPUT_BYTES]

        async with open_run_folder(self._engine.settings.home) as scratch:
            home = sandbox.home_in(scratch / "home")
            command = Command(
                script=script,
                folder=home.target,
                mounts=[],
                home=home,
                scratch=scratch,
                timeout=_START_SECONDS,
                variables=variables,
                services=services,
            )
            ending = await sandbox.run(command, keep_end)
        return ending.code, self._engine.redact(output.decode(errors="replace").strip())
