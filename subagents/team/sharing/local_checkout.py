"""Git in someone's own repository, with their configuration, and every write sent elsewhere.

Unlike Gofer's other reads this keeps the repository's filters: without them, a file that is
encrypted on its way into git would leave as plain text.
"""

import os
import shutil
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.errors import GitError, UsageError
from subagents.base.process import ProcessOutput
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.layout import GitLayout, checkout_around, layout_of
from subagents.git.scratch_repository import ScratchRepository
from subagents.git.silence import SilenceLimit

# A hook that calls Gofer passes these on, and they would point git at the real files.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
# Of the variables that make git harmless elsewhere, only those that start like this apply here.
_OWN_VARIABLES = ("GIT_CONFIG_", "GIT_OPTIONAL_LOCKS", "GIT_TERMINAL_PROMPT", "LC_ALL")
_CONFIG = {
    "core.splitIndex": "false",
    "core.untrackedCache": "false",
    "core.safecrlf": "false",
    # A push ignores replacements, so what is screened must too.
    "core.useReplaceRefs": "false",
    "i18n.commitEncoding": "UTF-8",
    "fetch.writeCommitGraph": "false",
}


@dataclass(frozen=True)
class LocalCheckout:
    """The working tree that is being shared. Git reads it, but writes only to `scratch`."""

    root: Path
    # This folder takes every object and index that is written.
    scratch: ScratchRepository
    timeout: float
    config: Mapping[str, str] = field(default_factory=dict)
    silence: SilenceLimit | None = None

    @property
    def layout(self) -> GitLayout:
        return layout_of(self.root)

    async def git(
        self,
        *arguments: str,
        index: Path | None = None,
        stdin: bytes | None = None,
        ok: Container[int] = (0,),
        limit: int | None = None,
        env: Mapping[str, str] | None = None,
    ) -> ProcessOutput:
        """Run git in the working tree, on the given `index` file or else on an empty one."""
        env = _environment(self.config) | {
            **(env or {}),
            **self.scratch.object_variables(),
            "GIT_INDEX_FILE": str(index or self.scratch.git_dir / "no-index"),
        }
        return await run_git(
            arguments,
            cwd=self.root,
            env=env,
            timeout=self.timeout,
            stdin=stdin,
            ok=ok,
            limit=limit,
            silence=self.silence,
        )

    async def setting(self, key: str) -> str:
        """Return a value from the person's git configuration, or an empty string if it is unset."""
        output = await self.git("config", "--get", key, ok=(0, 1))
        return output.text

    def copy_index(self) -> Path:
        """Copy the person's index into the scratch folder, and return the copy's path."""
        copy = self.scratch.git_dir / "index"
        copy.unlink(missing_ok=True)
        real = self.layout.git_dir / "index"
        if real.exists():
            # The copy keeps the modification time, by which git spots an edit in the same instant.
            shutil.copy2(real, copy)
        return copy


async def open_local_checkout(
    folder: Path, scratch: ScratchRepository, timeout: float
) -> LocalCheckout:
    """Return the working tree that `folder` is in, and let `scratch` borrow its objects."""
    try:
        output = await run_git(
            ["rev-parse", "--show-toplevel"], cwd=folder, env=_environment({}), timeout=timeout
        )
    except GitError as error:
        if checkout_around(folder):
            raise GitError(f"Cannot read this repository: {error}.") from None
        raise UsageError(
            "Run gofer share inside the working tree that you want to share."
        ) from None
    root = Path(os.fsdecode(output.stdout.removesuffix(b"\n")))
    local = LocalCheckout(root, scratch, timeout)
    scratch.borrow_from(local.layout)
    return local


def _environment(config: Mapping[str, str]) -> dict[str, str]:
    """Return the person's own variables, with Gofer's settings and `config` laid over them."""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTIONS}
    for name, value in git_environment({**_CONFIG, **config}).items():
        if name.startswith(_OWN_VARIABLES):
            env[name] = value
    return env
