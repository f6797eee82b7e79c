"""Running one command of a test run in the sandbox: the setup, or the tests."""

import asyncio
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from subagents.base.logs import clean_log
from subagents.base.process import run_process
from subagents.base.text import both_ends, listed
from subagents.core.context import BaseContext
from subagents.core.test_run import TestRun
from subagents.sandbox.bubblewrap import Sandbox, setup_failure, shell_environment
from subagents.secrets.files import redact_file
from subagents.testing.run_files import TREE_IN_SANDBOX, WrittenTree
from subagents.testing.run_folders import HomeIsFull, is_full, mentions_full_disk

# The shell exits with this code when it cannot find a program.
NOT_FOUND_CODE = 127
_BYTES_KEPT_AT_EACH_END = 200_000
_LONGEST_OUTPUT = 12_000
_LONGEST_FILE_LIST = 80
# Without these, package managers would try the network for what `setup` has already fetched.
_OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "npm_config_offline": "true"}


@dataclass(frozen=True)
class RunStep:
    """One shell command of a test run, and whether it may use the network."""

    command: str
    has_network: bool


class SetupFailed(Exception):
    """The `setup` command did not pass, so the tests cannot run. `result` says so."""

    def __init__(self, step: RunStep, setup_run: TestRun) -> None:
        why = "" if step.has_network else ", with no network since the code is from a fork"
        detail = f"the setup failed{why}. {setup_run.detail}"
        super().__init__(detail)
        self.result = TestRun("not run", detail, setup_run.output)


async def execute_setup(
    context: BaseContext, sandbox: Sandbox, step: RunStep, tree: WrittenTree
) -> None:
    """Run a repository's `setup` command on `tree`, and raise SetupFailed unless it passes."""
    result = await execute_step(context, sandbox, step, tree)
    if result.status != "passed":
        raise SetupFailed(step, result)


async def execute_step(
    context: BaseContext, sandbox: Sandbox, step: RunStep, tree: WrittenTree
) -> TestRun:
    """Run a command on `tree` in the sandbox, with limits on time and memory, and no token."""
    settings = context.settings
    started = time.monotonic()
    output = bytearray()

    def keep_both_ends(data: bytes) -> None:
        output.extend(data)
        del output[_BYTES_KEPT_AT_EACH_END:-_BYTES_KEPT_AT_EACH_END]

    # Memory is limited by data (-d) and not by address space, of which Node, Go and the JVM
    # reserve far more than they use.
    kilobytes = int(settings.test_megabytes * 1000)
    script = f"ulimit -d {kilobytes} 2>/dev/null; {step.command}"
    command = sandbox.command(script, tree.mounts, TREE_IN_SANDBOX, network=step.has_network)
    network_variables = _proxy_variables() if step.has_network else _OFFLINE
    quoted = f"`{context.redact(step.command)}`"
    try:
        process = await run_process(
            ["nice", *command],
            cwd=Path("/"),
            env=shell_environment() | network_variables,
            timeout=settings.test_timeout,
            stdin=await sandbox.identity(),
            consume=keep_both_ends,
        )
    except TimeoutError:
        detail = f"{quoted} was stopped after {settings.test_timeout:g} s (GOFER_TEST_TIMEOUT)"
        return TestRun("failed", detail, await asyncio.to_thread(_clean_output, context, output))
    problem = setup_failure(process.stderr)
    if problem:
        return TestRun("not run", problem)
    seconds = time.monotonic() - started
    caveats = _caveats(tree, process.code)
    text = await asyncio.to_thread(_clean_output, context, output)
    # A failure on a full disk says nothing of the tree, so it is an error and not a test result.
    if process.code and mentions_full_disk(text) and is_full(settings.home):
        raise HomeIsFull
    return TestRun(
        status="failed" if process.code else "passed",
        detail=f"{quoted} exited with {process.code} after {seconds:.1f} s{caveats}",
        output=text,
        code=process.code,
    )


def _caveats(tree: WrittenTree, exit_code: int) -> str:
    """Return the end of a sentence that says what a command lacked, or "" if it lacked nothing."""
    caveats = ""
    if tree.has_hidden_files:
        caveats += ", without the files that a rule hides"
    if exit_code == NOT_FOUND_CODE:
        caveats += "; a program outside /usr needs GOFER_SANDBOX_PATHS"
    elif exit_code and tree.secret_files:
        caveats += f", without {listed(tree.secret_files, _LONGEST_FILE_LIST)}"
    return caveats


def _clean_output(context: BaseContext, output: bytearray) -> str:
    """Return a command's output as plain, redacted text, without its middle if it is long."""
    text = clean_log(output.decode(errors="replace")).rstrip()
    return both_ends(context.redact(redact_file("", text)), _LONGEST_OUTPUT)


def _proxy_variables() -> dict[str, str]:
    """Return Gofer's own proxy variables, except those whose address holds a password."""
    return {
        name: value
        for name, value in os.environ.items()
        if re.fullmatch(r"(?i)(https?|all|no)_proxy", name) and "@" not in value
    }
