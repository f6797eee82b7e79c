"""The agents that a caller can use: built in, the operator's, and their repositories' own."""

import asyncio
import os
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from subagents.agents.definitions import MAX_FILE_BYTES, AgentFileError, parse_agent
from subagents.agents.types import BUILT_IN, MOST_TURNS, STATELESS, AgentType
from subagents.base.errors import GitError, UsageError
from subagents.base.files import read_regular
from subagents.base.fuzzy import nearest
from subagents.base.text import one_line, readable, shorten
from subagents.engine import Context
from subagents.git.queries import list_tree
from subagents.inputs.files import Files, visible_files

FOLDER = ".claude/agents"
MOST_FILES = 200
_MOST_SUGGESTIONS = 8
_MOST_PROBLEMS_SHOWN = 3
# Claude Code has another name for the general agent, which a model may well use.
_ALIASES = {"general-purpose": "general"}


@dataclass
class Catalog:
    """The agent types that can be chosen by name, and the agent files that could not be used."""

    # The keys are names in lower case, with `-` for a space.
    agents: dict[str, AgentType] = field(default_factory=lambda: dict(BUILT_IN))
    # Each sentence says why a file was left out.
    problems: list[str] = field(default_factory=list)

    def get(self, name: str) -> AgentType | None:
        """Return the agent with this name or alias, or None."""
        key = _normalize_name(name)
        if key not in self.agents:
            key = _ALIASES.get(key, key)
        return self.agents.get(key)

    def find(self, name: str) -> AgentType:
        """Return the agent with this name or alias, or raise UsageError with the nearest names."""
        agent = self.get(name)
        if agent:
            return agent
        typed = shorten(one_line(name), 64)
        suggestions = ", ".join(nearest(typed, self.agents, _MOST_SUGGESTIONS))
        message = f"No agent is called {typed}. Try {suggestions}."
        raise UsageError(" ".join([message, *self.problems[:_MOST_PROBLEMS_SHOWN]]))

    def add_outside(self, name: str, description: str) -> None:
        """Add the agent of the table `[agents.NAME]`."""
        self.agents[_normalize_name(name)] = AgentType(
            name=name,
            description=description,
            instructions="",
            max_turns=MOST_TURNS,
            is_outside=True,
        )

    def add_file(self, data: bytes, file_name: str) -> None:
        """Add the agent that a file defines, or note in `problems` why it is left out."""
        try:
            agent = parse_agent(data, file_name)
        except AgentFileError as error:
            self.problems.append(str(error))
            return
        key = _normalize_name(agent.name)
        is_name_taken = key in self.agents or key == STATELESS.name
        if is_name_taken:
            self.problems.append(f"{file_name} is left out: the name {key} is taken. Rename it.")
        else:
            self.agents[key] = replace(agent, name=key)


@dataclass(frozen=True)
class _AgentFile:
    """An agent file, as a path within a repository or the workspace."""

    project: Files
    path: str


async def load_catalog(context: Context) -> Catalog:
    """Return the built-in agents, the operator's, and those of the caller's repositories.

    Of two agents with one name, the first in that order is kept.
    """
    files = await _find_agent_files(visible_files(context))
    contents = []
    for file in files[:MOST_FILES]:
        data = await file.project.read(file.path, MAX_FILE_BYTES + 1)
        if data is not None:
            contents.append((one_line(file.project.prefix + file.path), data))

    def parse_all() -> Catalog:
        """Return the catalog of the operator's files and of `contents`. This blocks."""
        catalog = Catalog()
        for name, outside in context.settings.agents.items():
            catalog.add_outside(name, outside.description)
        for path in _markdown_files_in(context.settings.home / "agents"):
            catalog.add_file(read_regular(path, MAX_FILE_BYTES + 1) or b"", f"agents/{path.name}")
        for file_name, content in contents:
            catalog.add_file(content, file_name)
        if len(files) > MOST_FILES:
            catalog.problems.append(f"Only the first {MOST_FILES} agent files are read.")
        return catalog

    return await asyncio.to_thread(parse_all)


async def _find_agent_files(projects: list[Files]) -> list[_AgentFile]:
    """Return the agent files of the projects on disk, then those of the projects in git only."""
    on_disk = [project for project in projects if project.is_on_disk]
    in_git = [project for project in projects if not project.is_on_disk]
    files = await asyncio.to_thread(_agent_files_on_disk, on_disk)
    for committed in await asyncio.gather(*map(_agent_files_in_git, in_git)):
        files += committed
    return files


def _normalize_name(name: str) -> str:
    return "-".join(name.removeprefix("@").casefold().split())


def _agent_files_on_disk(projects: list[Files]) -> list[_AgentFile]:
    """Return each agent file once. A link is followed, but only into one of `projects`."""
    real_paths = []
    for project in projects:
        for path in _markdown_files_in(project.root / FOLDER):
            real_paths.append(Path(os.path.realpath(path)))
    files = []
    for path in dict.fromkeys(real_paths):
        for project in projects:
            if path.is_relative_to(project.root):
                files.append(_AgentFile(project, str(path.relative_to(project.root))))
                break
    return files


def _markdown_files_in(top: Path) -> list[Path]:
    """Return the Markdown files below `top`. The walk is capped, since links can form a loop."""
    files = []
    for folder, _, names in islice(os.walk(top, followlinks=True), MOST_FILES):
        files += [Path(folder, name) for name in names if _is_markdown(name)]
    return sorted(files)


async def _agent_files_in_git(project: Files) -> list[_AgentFile]:
    """Return the agent files at the revision of a project that has no working tree."""
    repository = project.repository
    assert repository
    revision = repository.revision or "HEAD"
    try:
        paths = await list_tree(repository.git, revision, FOLDER, recursive=True)
    except GitError:
        return []
    return [_AgentFile(project, readable(path)) for path in paths if _is_markdown(path)]


def _is_markdown(name: str) -> bool:
    return name.lower().endswith(".md")
