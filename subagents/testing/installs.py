"""What a repository's `setup` command installed, kept for as long as its lockfiles are the same."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import CHECK_HOME, GoferError
from subagents.base.files import remove_stale
from subagents.base.locks import locked
from subagents.base.process import run_process
from subagents.checkouts.private_git import PrivateGit
from subagents.sandbox.bubblewrap import Sandbox, shell_environment
from subagents.testing.lockfiles import decides_install
from subagents.testing.run_files import RunFiles
from subagents.testing.steps import RunStep, execute_setup

# A function that asks whether a fork's `setup` may use the network.
AskForNetwork = Callable[[], Awaitable[bool]]


async def setup_step(files: RunFiles, setup: str, may_connect: AskForNetwork) -> RunStep:
    """Return the step for `setup`. It has the network, but a fork's only after `may_connect`."""
    if files.topic.is_from_fork:
        return RunStep(setup, has_network=await may_connect())
    return RunStep(setup, has_network=True)


async def ensure_install(
    files: RunFiles,
    sandbox: Sandbox,
    *,
    tree: str,
    is_unedited: bool,
    setup: str,
    scratch: Path,
    may_connect: AskForNetwork,
) -> Path:
    """Return the folder with what `setup` installs for `tree`, running it first if need be.

    Conversations share an install if they have not changed its lockfiles. A shared install is made
    from the commit where the work started, which no agent has edited. `is_unedited` says that
    `tree` is exactly a commit's tree. A new install is built in `scratch`, and moved into place
    only once `setup` has passed. Raises SetupFailed.
    """
    settings = files.context.settings
    topic = files.topic
    lockfiles = await _lockfiles_in(files.git, tree)
    is_shared = not topic.is_from_fork and lockfiles == await _lockfiles_in(files.git, topic.start)
    installs = (settings.home if is_shared else files.git.scratch) / "installs"
    await asyncio.to_thread(remove_stale, installs, settings.checkout_days)
    entry = installs / files.cache_key(setup, lockfiles)
    entry.mkdir(parents=True, exist_ok=True)
    os.utime(entry)  # An install expires some days after its last use.
    finished = entry / "done"
    async with locked(entry):
        if not finished.exists():
            step = await setup_step(files, setup, may_connect)
            draft = scratch / "install"
            async with sandbox.test_slots:
                source = topic.start if is_shared else tree
                is_committed = is_unedited and source == tree
                written = await files.write(source, draft, is_committed=is_committed)
                await execute_setup(files.context, sandbox, step, written)
            await files.remove_tracked_files(draft)
            draft.rename(finished)
    return finished


async def copy_install(source: Path, target: Path, timeout: float) -> None:
    """Copy an install, or a folder of it, to `target`, which must not exist yet."""
    target.parent.mkdir(exist_ok=True)
    command = ["cp", "-a", "--reflink=auto", str(source), str(target)]
    with suppress(TimeoutError):
        process = await run_process(command, cwd=source, env=shell_environment(), timeout=timeout)
        if process.code == 0:
            return
    raise GoferError(f"What the setup installed could not be copied. {CHECK_HOME}")


async def _lockfiles_in(git: PrivateGit, tree: str) -> list[str]:
    """Return the `ls-tree` entries, with their ids, of the files that decide what is installed."""
    entries = await git.names("ls-tree", "-rz", tree)
    return await asyncio.to_thread(
        lambda: [entry for entry in entries if decides_install(entry.partition("\t")[2])]
    )
