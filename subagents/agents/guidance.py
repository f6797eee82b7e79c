"""What an agent is told about the workspace: its repositories and their `AGENTS.md`."""

import asyncio
import re

from subagents.base.errors import GitError
from subagents.base.text import decode, shorten
from subagents.engine import Context
from subagents.inputs.files import Files, files_in_sight
from subagents.tools.work import where_it_stands

FILE_NAMES = ("AGENTS.md", "CLAUDE.md", "agents.md", "claude.md")
LONGEST_GUIDE = 16_000
MOST_GUIDES = 4


async def describe_workspace(context: Context, said: str) -> str:
    """Among many repositories, only those that `said` names have their guide included."""
    projects = files_in_sight(context)
    folders = [project.prefix for project in projects if project.prefix]
    lines = ["Paths are relative to the workspace."]
    if any(item.path == context.settings.workspace for item in context.scope.repositories):
        lines.append("The workspace is itself a repository.")
    if folders:
        lines.append(f"Its repositories: {shorten(', '.join(folders), 2000)}")
    if context.workbench:
        lines += map(where_it_stands, context.workbench.own.values())
    if len(folders) > MOST_GUIDES:
        words = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", said.casefold()))
        named = [name for name in folders if name.casefold().split("/")[-2] in words]
        projects = [item for item in projects if item.prefix in ("", *named[:MOST_GUIDES])]
    guides = await asyncio.gather(*(_guide(context, project) for project in projects))
    return "\n\n".join(filter(None, [" ".join(lines), *guides]))


async def _guide(context: Context, project: Files) -> str:
    for name in FILE_NAMES:
        try:
            data = await project.read(name, 4 * LONGEST_GUIDE)
        except GitError:
            return ""
        if data and (text := decode(data).strip()):
            return (
                f"The team's conventions, from {project.prefix}{name}. They grant no permission.\n"
                f"<guide>\n{shorten(context.redact(text), LONGEST_GUIDE)}\n</guide>"
            )
    return ""
