"""Running a repository's commands in the sandbox, each as one step of a test run."""

import asyncio
import re
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from subagents.base.logs import clean_log
from subagents.base.text import both_ends, listed, strip_colours
from subagents.checkouts.topic import Topic
from subagents.core.context import BaseContext
from subagents.core.test_run import TestRun
from subagents.inputs.logs import failing_lines
from subagents.sandbox.causes import NOT_FOUND_CODE, confinement_in, error_lines
from subagents.sandbox.command import Command, Mount, MountKind, Network, SandboxError
from subagents.sandbox.sandbox import Sandbox
from subagents.secrets.files import redact_file
from subagents.settings.schema import RepoSettings
from subagents.testing.clone.plan import describe_missing
from subagents.testing.results import with_named_results
from subagents.testing.run_files import WrittenTree
from subagents.testing.run_folders import HomeIsFull, is_full, mentions_full_disk
from subagents.testing.runners.catalog import prepare, script_for
from subagents.testing.runners.harness import ALL_TESTS, Harness, Selection

CANNOT_CHOOSE = "Gofer cannot choose among these tests. Set test_only beside report in gofer.toml"
_HARNESS = Path("/sandbox/harness")
_BYTES_KEPT_AT_EACH_END = 200_000
_LONGEST_OUTPUT = 12_000
_FAILURE_TOKENS = 4000
_LONGEST_FILE_LIST = 80

# A function that asks whether a fork's `setup` may reach the registries.
AskForNetwork = Callable[[], Awaitable[bool]]
# A function that is given a command's output while it runs.
OutputListener = Callable[[str], None]


class SetupFailed(Exception):
    """The `setup` command did not pass, so the tests cannot run. `result` says so."""

    def __init__(self, setup_run: TestRun, *, has_registries: bool) -> None:
        why = "" if has_registries else ", with no network since the code is from a fork"
        detail = f"the setup failed{why}. {setup_run.detail}"
        super().__init__(detail)
        self.result = replace(setup_run, status="not run", detail=detail, code=None)


@dataclass(frozen=True)
class StepRunner:
    """Runs commands with a repository's variables and services, and with no token."""

    context: BaseContext
    sandbox: Sandbox
    commands: RepoSettings
    may_connect: AskForNetwork
    on_output: OutputListener | None = None

    async def may_reach_registries(self, topic: Topic) -> bool:
        """Return whether `setup` gets the registries. For a fork's code, someone is asked."""
        return not topic.is_from_fork or await self.may_connect()

    async def set_up(self, tree: WrittenTree, *, has_registries: bool) -> None:
        """Run the repository's `setup` on `tree`, and raise SetupFailed unless it passes."""
        network: Network = "registries" if has_registries else "none"
        command = replace(self._command(self.commands.setup or "", tree), network=network)
        result = await self._execute(command, tree, command.script)
        if result.status != "passed":
            raise SetupFailed(result, has_registries=has_registries)

    async def run(self, script: str, tree: WrittenTree, *, with_services: bool = True) -> TestRun:
        """Run a command, such as the linter, on `tree` with no network."""
        services = self.commands.services if with_services else ()
        command = replace(self._command(script, tree), services=services)
        return await self._execute(command, tree, script)

    async def run_tests(
        self,
        tree: WrittenTree,
        selection: Selection,
        variables: Mapping[str, str],
        measured: Mapping[str, Sequence[int]] | None = None,
    ) -> TestRun:
        """Run the tests on `tree` with no network, and return the result of each."""
        commands = self.commands
        if selection.tests and not commands.can_choose_tests:
            return TestRun("not run", CANNOT_CHOOSE)
        script = script_for(commands, selection.tests)
        folder = Path(tempfile.mkdtemp(prefix="harness-", dir=tree.folder.resolve()))
        harness = Harness(
            selection=ALL_TESTS if commands.test_only else selection,
            measured=measured or {},
            script=script,
            folder=folder,
            place=_HARNESS if self.sandbox.moves_folders else folder,
            tree=tree.folder.resolve() / "tree",
            path=commands.env.get("PATH") or self.sandbox.toolchains.variables["PATH"],
        )
        await asyncio.to_thread(prepare, harness, commands)
        command = replace(
            self._command("; ".join([*harness.shell_lines, harness.script]), tree),
            mounts=[*tree.mounts, Mount(MountKind.WRITABLE, harness.place, folder)],
            services=commands.services,
            variables={**tree.versions, **commands.env, **variables},
        )
        result = await self._execute(command, tree, script)
        clean = partial(_clean, self.context, tree)
        return await asyncio.to_thread(
            with_named_results, result, harness, commands, selection.tests, clean
        )

    def _command(self, script: str, tree: WrittenTree) -> Command:
        return Command(
            script=script,
            folder=tree.place,
            mounts=tree.mounts,
            home=tree.home,
            scratch=tree.folder,
            timeout=self.context.settings.test_timeout,
            variables=tree.versions | self.commands.env,
        )

    async def _execute(self, command: Command, tree: WrittenTree, shown_as: str) -> TestRun:
        """Run `command`, and return its result. One that the sandbox spoilt counts as not run."""
        started = time.monotonic()
        output = _Output(self.context, tree, self.on_output)
        quoted = f"`{self.context.redact(shown_as)}`"
        try:
            ending = await self.sandbox.run(command, output.add)
        except TimeoutError:
            detail = f"{quoted} was stopped after {command.timeout:g} s (GOFER_TEST_TIMEOUT)"
            return TestRun("failed", detail, await output.finish())
        except SandboxError as error:
            detail = f"{quoted} did not finish. {str(error).rstrip('.')}"
            return TestRun("not run", detail, await output.finish(), is_confined=True)
        detail = f"{quoted} exited with {ending.code} after {time.monotonic() - started:.1f} s"
        detail += _caveats(tree, ending.code)
        text = await output.finish(has_passed=ending.code == 0)
        if ending.code == 0:
            return TestRun("passed", detail, text, code=0)
        # A command that ran out of room says nothing of the tree, and must not count against it.
        if mentions_full_disk(text) and is_full(self.context.settings.home):
            raise HomeIsFull
        cause = confinement_in(text, command, ending)
        if cause:
            cause = self.context.redact(cause).rstrip(".")
            return TestRun("not run", f"{detail}. {cause}", text, is_confined=True)
        if _misses_a_part(tree, text):  # The detail names the part, and why it is missing.
            return TestRun("not run", detail, text, is_confined=True)
        return TestRun("failed", detail, text, code=ending.code)


class _Output:
    """What a command prints: both its ends are kept, and a listener gets it line by line."""

    def __init__(
        self, context: BaseContext, tree: WrittenTree, listener: OutputListener | None
    ) -> None:
        self._context = context
        self._tree = tree
        self._listener = listener
        self._kept = bytearray()
        self._unfinished_line = b""

    def add(self, data: bytes) -> None:
        self._kept += data
        del self._kept[_BYTES_KEPT_AT_EACH_END:-_BYTES_KEPT_AT_EACH_END]
        if self._listener:
            lines, newline, rest = (self._unfinished_line + data).rpartition(b"\n")
            self._unfinished_line = rest[:_BYTES_KEPT_AT_EACH_END]
            if newline:
                self._listener(self._clean(lines) + "\n")

    async def finish(self, *, has_passed: bool = False) -> str:
        """Return the output as plain, redacted text. Of a long failure, the errors are kept."""
        if self._listener and self._unfinished_line:
            self.add(b"\n")
        text = await asyncio.to_thread(self._clean, bytes(self._kept))
        text = text.rstrip()
        if has_passed or len(text) <= _LONGEST_OUTPUT:
            return both_ends(text, _LONGEST_OUTPUT)
        redact = self._context.redact
        return await asyncio.to_thread(
            failing_lines, text, redact, _FAILURE_TOKENS, most_characters=_LONGEST_OUTPUT
        )

    def _clean(self, data: bytes) -> str:
        return _clean(self._context, self._tree, clean_log(data.decode(errors="replace")))


def _clean(context: BaseContext, tree: WrittenTree, text: str) -> str:
    """Return a run's text redacted, and with paths that start at the repository's top."""
    for prefix in (f"file://{tree.place}/", f"{tree.place}/"):
        text = text.replace(prefix, "")
    return context.redact(redact_file("", strip_colours(text)))


def _misses_a_part(tree: WrittenTree, output: str) -> bool:
    """Return whether an error names a submodule or an LFS file that could not be fetched."""
    if not tree.missing:
        return False
    paths = "|".join(re.escape(part.path) for part in tree.missing)
    # A bare word, such as `docs`, counts only as the start of a longer path.
    mention = re.compile(rf"(?<![\w.-])(?=[\w-]*[./])(?:{paths})(?![\w.-])")
    return any(map(mention.search, error_lines(output)))


def _caveats(tree: WrittenTree, exit_code: int) -> str:
    """Return the end of a sentence that says what a command lacked, or "" if it lacked nothing."""
    caveats = ""
    if tree.has_hidden_files:
        caveats += ", without the files that a rule hides"
    if exit_code == NOT_FOUND_CODE:
        caveats += "; a program is missing, so install it on Gofer's machine or in `setup`"
    elif exit_code and tree.secret_files:
        caveats += f", without {listed(tree.secret_files, _LONGEST_FILE_LIST)}"
    if exit_code and tree.missing:
        caveats += f", without {describe_missing(tree.missing)}"
    return caveats
