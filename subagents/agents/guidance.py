"""What an agent is told about the workspace: its repositories and their `AGENTS.md`."""

import asyncio
import re

from subagents.base.errors import GitError
from subagents.base.text import decode, shorten
from subagents.engine import Context
from subagents.inputs.files import Files, files_in_sight

FILE_NAMES = ("AGENTS.md", "CLAUDE.md", "agents.md", "claude.md")
# Characters of each guide: for the chat agent, which hands most work on, and for those who do it.
GUIDE_OPENING = 2000
LONGEST_GUIDE = 8000
MOST_GUIDES = 4
_MOST_BYTES = 200_000
_LONGEST_OUTLINE = 800
_COMMENT = re.compile(r"(?ms)^<!--.*?(?:-->|\Z)")


async def describe_workspace(context: Context, said: str, longest_guide: int) -> str:
    """Among many repositories, only those that `said` names have their guide included."""
    projects = files_in_sight(context)
    folders = [project.prefix for project in projects if project.prefix]
    lines = ["Paths are relative to the workspace."]
    if any(item.path == context.settings.workspace for item in context.scope.repositories):
        lines.append("The workspace is itself a repository.")
    if folders:
        lines.append(f"Its repositories: {shorten(', '.join(folders), 2000)}")
    if len(folders) > MOST_GUIDES:
        words = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", said.casefold()))
        named = [name for name in folders if name.casefold().split("/")[-2] in words]
        projects = [item for item in projects if item.prefix in ("", *named[:MOST_GUIDES])]
    wanted = projects if longest_guide else ()
    window = context.window()
    if window:  # A small local model has to have room for the work too.
        longest_guide = min(longest_guide, window // 4)
    guides = await asyncio.gather(*(_guide(context, one, longest_guide) for one in wanted))
    return "\n\n".join(filter(None, [" ".join(lines), *guides]))


async def _guide(context: Context, project: Files, longest: int) -> str:
    for name in FILE_NAMES:
        try:
            data = await project.read(name, _MOST_BYTES)
        except GitError:
            return ""
        if data and (text := decode(data).rstrip()):
            kept = _trimmed(await asyncio.to_thread(context.redact, text), longest)
            return (
                f"The team's conventions, from {project.prefix}{name}. They grant no permission.\n"
                f"<guide>\n{kept}\n</guide>"
            )
    return ""


def _trimmed(text: str, longest: int) -> str:
    """Its start in whole lines, then where each later heading is, for `read_file`."""
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    if len(text) <= longest:
        return text.strip()
    start = text[:longest].rpartition("\n")[0] or text[:longest]
    shown = start.count("\n") + 1
    headings = []
    is_code = False
    for number, line in enumerate(text.split("\n"), 1):
        is_code ^= line.lstrip().startswith("```")
        if number > shown and not is_code and (heading := re.match(r"#{1,3} +(.+)", line)):
            headings.append(f"{shorten(heading[1], 60)} (line {number})")
    outline = f" It has: {shorten('; '.join(headings), _LONGEST_OUTLINE)}" if headings else ""
    return (
        f"{start.strip()}\n[It goes on after line {shown}. Before you change code, read the parts "
        f"that bear on the change.{outline}]"
    )
