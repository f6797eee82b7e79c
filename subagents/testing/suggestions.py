"""The commands that usually install, test, lint and format a project, told from its files."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass

from subagents.git.queries import list_tree
from subagents.git.repository import Repository
from subagents.testing.lockfiles import USUAL_COMMANDS

_MANIFESTS = ("pyproject.toml", "package.json")


@dataclass(frozen=True)
class Suggestion:
    """The commands to offer for a repository's table in gofer.toml."""

    # The file that they were chosen by, such as `uv.lock`.
    source: str
    setup: str | None
    test: str
    lint: str | None = None
    format: str | None = None

    @property
    def commands(self) -> dict[str, str]:
        """Return the commands that there are, by their keys in `[repos.NAME]`."""
        every = {"setup": self.setup, "test": self.test, "lint": self.lint, "format": self.format}
        return {key: command for key, command in every.items() if command}

    @property
    def toml(self) -> str:
        """Return the commands as lines for gofer.toml."""
        return "\n".join(f"{key} = {json.dumps(value)}" for key, value in self.commands.items())


def suggest(top_files: Collection[str], read: Callable[[str], str]) -> Suggestion | None:
    """Return the commands for a project whose top folder has these names, if its kind is known.

    `read` returns the text of a file, or "" if there is none.
    """
    for lockfile, (setup, test) in USUAL_COMMANDS.items():
        if lockfile in top_files:
            return Suggestion(lockfile, setup, test)
    return None


async def suggest_for(repository: Repository) -> Suggestion | None:
    """Return the commands for a repository. Raises GitError if it has no commit."""
    top_files = await list_tree(repository.git, repository.revision or "HEAD")
    texts = {}
    for name in _MANIFESTS:
        if name in top_files:
            content = await repository.read(name) or b""
            texts[name] = content.decode(errors="replace")
    return suggest(top_files, lambda name: texts.get(name, ""))
