"""The agents that a caller can use: built in, the operator's, and their repositories' own."""

import asyncio
import os
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from subagents.agents.definitions import MAX_FILE_BYTES, AgentFileError, parse_agent
from subagents.agents.types import BUILT_IN, STATELESS, AgentType
from subagents.base.errors import GitError, UsageError
from subagents.base.files import read_regular
from subagents.base.fuzzy import nearest
from subagents.base.text import one_line, readable, shorten
from subagents.engine import Context
from subagents.git.queries import list_tree
from subagents.inputs.files import Files, files_in_sight

FOLDER = ".claude/agents"
MOST_FILES = 200
# Claude Code's name for it, which a model may well use.
_ALIASES = {"general-purpose": "general"}


@dataclass
class Catalog:
    # By name in lower case, with `-` for a space.
    agents: dict[str, AgentType] = field(default_factory=lambda: dict(BUILT_IN))
    # Why files were left out.
    problems: list[str] = field(default_factory=list)

    def get(self, name: str) -> AgentType | None:
        return self.agents.get(_key(name)) or self.agents.get(_ALIASES.get(_key(name), ""))

    def find(self, name: str) -> AgentType:
        agent = self.get(name)
        if agent:
            return agent
        typed = shorten(one_line(name), 64)
        likely = nearest(typed, self.agents, 8)
        raise UsageError(
            " ".join([f"No agent is called {typed}. Try {', '.join(likely)}.", *self.problems[:3]])
        )

    def add(self, data: bytes, shown: str) -> None:
        try:
            agent = parse_agent(data, shown)
        except AgentFileError as error:
            self.problems.append(str(error))
            return
        key = _key(agent.name)
        if key in self.agents or key == STATELESS.name:
            self.problems.append(f"{shown} is left out: the name {key} is taken. Rename it.")
        else:
            self.agents[key] = replace(agent, name=key)


async def load_catalog(context: Context) -> Catalog:
    """Of two agents with one name, the first found is kept."""
    projects = files_in_sight(context)
    trees = [project for project in projects if not project.is_on_disk]
    paths = await asyncio.to_thread(_on_disk, projects)
    for tree, listed in zip(trees, await asyncio.gather(*map(_in_tree, trees)), strict=True):
        paths += [(tree, path) for path in listed]
    files = [
        (await project.read(path, MAX_FILE_BYTES + 1), project.prefix + path)
        for project, path in paths[:MOST_FILES]
    ]

    def assemble() -> Catalog:
        catalog = Catalog()
        own = context.settings.home / "agents"
        for path in _markdown_in(own):
            catalog.add(read_regular(path, MAX_FILE_BYTES + 1) or b"", f"agents/{path.name}")
        for data, shown in files:
            if data is not None:
                catalog.add(data, one_line(shown))
        if len(paths) > MOST_FILES:
            catalog.problems.append(f"Only the first {MOST_FILES} agent files are read.")
        return catalog

    return await asyncio.to_thread(assemble)


def _key(name: str) -> str:
    return "-".join(name.removeprefix("@").casefold().split())


def _on_disk(projects: list[Files]) -> list[tuple[Files, str]]:
    """A link is followed to anywhere that the caller can see, and each file is found once."""
    on_disk = [project for project in projects if project.is_on_disk]
    listed = (path for project in on_disk for path in _markdown_in(project.root / FOLDER))
    found = []
    for real in dict.fromkeys(Path(os.path.realpath(path)) for path in listed):
        holder = next((one for one in on_disk if real.is_relative_to(one.root)), None)
        if holder:
            found.append((holder, str(real.relative_to(holder.root))))
    return found


def _markdown_in(folder: Path) -> list[Path]:
    walk = islice(os.walk(folder, followlinks=True), MOST_FILES)
    return sorted(Path(at, name) for at, _, names in walk for name in names if _is_markdown(name))


async def _in_tree(tree: Files) -> list[str]:
    assert tree.repository
    revision = tree.repository.revision or "HEAD"
    try:
        paths = await list_tree(tree.repository.git, revision, FOLDER, recursive=True)
    except GitError:
        return []
    return [readable(path) for path in paths if _is_markdown(path)]


def _is_markdown(name: str) -> bool:
    return name.lower().endswith(".md")
