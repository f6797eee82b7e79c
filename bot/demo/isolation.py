"""Settings under which the demo shares nothing with a real bot but its models and rules."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from subagents.base.errors import UsageError
from subagents.core.workspace import Workspace
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.secrets.redaction import Redactor
from subagents.settings import Settings
from subagents.settings.schema import RepoSettings

_OWN_CHECKOUT = Path(__file__).resolve().parents[2]
_SAMPLE_REPOS = {"api": RepoSettings(test="python3 -m unittest")}


@asynccontextmanager
async def isolated(real: Settings, *, samples: bool) -> AsyncIterator[tuple[Settings, bool]]:
    """Yield the demo's settings, and whether their workspace holds sample repositories.

    The settings have a temporary home, which is deleted afterwards. Samples are used if they are
    asked for, or if the real workspace has no repository.
    """
    samples = samples or not await _has_repositories(real)
    exposes_home = not samples and real.home.exists() and real.home.is_relative_to(real.workspace)
    if exposes_home:
        # Tools are barred only from the GOFER_HOME in use. In the demo that is a temporary folder,
        # so they could read the real one.
        raise UsageError(
            f"{real.workspace} holds GOFER_HOME, which the demo must not see. Run it with "
            "--samples, or set GOFER_WORKSPACE to a folder with only repositories."
        )
    with TemporaryDirectory(prefix="gofer-demo-") as name:
        scratch = Path(name).resolve()
        settings = replace(
            real,
            home=scratch / "home",
            workspace=await _create_samples(scratch) if samples else real.workspace,
            repos=_SAMPLE_REPOS if samples else real.repos,
            database_url=None,
            discord_token=None,
            otlp_endpoint=None,
            guild_ids=("*",),
            role_ids=("*",),
            message_content=True,
            log_level=real.log_level if "log_level" in real.given else "warning",
        )
        yield settings, samples


async def _create_samples(folder: Path) -> Path:
    """Create the sample repositories in `folder`, and return the workspace that holds them."""
    # If git is missing, this call says so clearly. The import below would only crash in GitPython.
    await run_git(["--version"], cwd=folder, env=git_environment(), timeout=10)
    from subagents.git.samples import create_samples

    return await asyncio.to_thread(create_samples, folder)


async def _has_repositories(settings: Settings) -> bool:
    """Return whether the workspace holds repositories that the visitor means to use.

    Someone who runs the demo from their home folder, or from Gofer's own checkout, does not mean
    that folder unless GOFER_WORKSPACE names it.
    """
    is_unlikely_workspace = settings.workspace in (_OWN_CHECKOUT, Path.home().resolve())
    if is_unlikely_workspace and "workspace" not in settings.given:
        return False
    return bool((await Workspace(settings, Redactor()).contents()).checkouts)
