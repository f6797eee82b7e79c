"""The context in which an agent can work on a commit's parent, but not reach the commit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields, replace

from subagents.base.errors import UsageError
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.private_git import WHOLE_TREE_FACTOR
from subagents.checkouts.repo_settings import settings_of
from subagents.core.scope import Scope
from subagents.engine import Context
from subagents.git.past_copy import copy_up_to
from subagents.git.repository import Repository
from subagents.permissions import Permissions
from subagents.permissions.rules import EDITING_TOOLS, FROM_SERVER, Rule
from subagents.settings import Settings
from subagents.settings.model_names import ModelName
from subagents.settings.models import Role
from subagents.testing.run_folders import open_run_folder, writing_to_home
from subagents.tools.catalog import builtin_tools
from subagents.tools.execution import open_workbench
from subagents.tools.forge.tools import FORGE_TOOLS


@dataclass(frozen=True, kw_only=True)
class _IsolatedContext(Context):
    """A context with narrower settings than its engine's, in which no model has a stand-in."""

    narrower_settings: Settings

    @property
    def settings(self) -> Settings:
        return self.narrower_settings

    def model_names(self, role: Role = "subagent") -> list[ModelName]:
        """Return only the step's own model, since a stand-in's work would be credited to it."""
        return super().model_names(role)[:1]


def require_fair_conditions(context: Context, repository: Repository) -> None:
    """Raise UsageError if the agent could edit nothing, or could read the real repository."""
    permissions = _unattended_permissions(context)
    if all(permissions.best_ruling(tool, "writes") != "allow" for tool in EDITING_TOOLS):
        raise UsageError(
            "The rules let the agent edit no file without approval, and nobody is asked here. "
            "Allow edit_file: see GOFER_ASK, GOFER_DENY and GOFER_ALLOWED_TOOLS."
        )
    git_folder = repository.layout.common_dir.resolve()
    for path in context.settings.sandbox_paths:
        if git_folder.is_relative_to(path.resolve()):
            raise UsageError(
                f"GOFER_SANDBOX_PATHS shows {repository.name} to the agent's shell, which could "
                f"read the real fixes there. Take {path} out of it for this run."
            )


@asynccontextmanager
async def open_isolated(
    context: Context, repository: Repository, commit: str
) -> AsyncIterator[Context]:
    """Yield a context that sees only `repository` as it was at `commit`, with a workbench.

    Its edits go to a checkout of Gofer's own, which is deleted afterwards.
    """
    settings = context.settings
    # The copy cannot know that a guarded file had another name in its day.
    await guard_moved_files(context, repository, commit)
    async with open_run_folder(settings.home) as folder:
        timeout = repository.timeout * WHOLE_TREE_FACTOR
        with writing_to_home():
            copy = await copy_up_to(repository, commit, folder / "past.git", timeout)
        # A mirror's table may be named by its address, which the copy does not have.
        repos = {copy.name: replace(settings_of(settings, repository), write=False)}
        inherited = {item.name: getattr(context, item.name) for item in fields(Context)}
        isolated = _IsolatedContext(
            **inherited, narrower_settings=replace(settings, sandbox_network=False, repos=repos)
        )
        isolated = replace(
            isolated,
            scope=Scope((copy,), whole_workspace=False),
            permissions=_unattended_permissions(context),
            approver=None,
            use_cache=False,
        )
        async with open_workbench(isolated) as with_workbench:
            yield with_workbench


def _unattended_permissions(context: Context) -> Permissions:
    """Return the caller's permissions, with consent to local work and no way to reach outside."""
    outside = [tool for tool in builtin_tools(context.settings) if tool.effect == "outside"]
    denied = [tool.name for tool in (*outside, *FORGE_TOOLS)]
    return _with_consent(context.permissions).narrowed(deny=[*denied, f"{FROM_SERVER}*"])


def _with_consent(permissions: Permissions) -> Permissions:
    """Return permissions that allow what only the profile asks about. The rules still hold."""
    parent = _with_consent(permissions.parent) if permissions.parent else None
    return replace(permissions, allow=(*permissions.allow, Rule("*")), parent=parent)
