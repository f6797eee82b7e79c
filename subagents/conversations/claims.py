"""Checking what an answer claims: the `path:line` places that it names, and that tests pass."""

import re
from collections.abc import Collection
from contextlib import suppress

from subagents.base.errors import GitError
from subagents.base.text import decode, shorten
from subagents.checkouts.cards import ChangeCard
from subagents.engine import Context
from subagents.inputs.files import Files, visible_files
from subagents.testing.claims import claims_passing

_CITATION = re.compile(r"(?<![\w./:@-])(?:\./)?([\w.-][\w./-]{0,200}\.[A-Za-z]\w{0,9}):(\d{1,7})\b")
_MOST_CHECKED = 20
_MOST_PROJECTS_TRIED = 10
_LARGEST_FILE = 2_000_000


async def check_citations(context: Context, text: str, referenced: Collection[str]) -> None:
    """Places that do not exist become a notice. `referenced` explains a shortened path."""
    projects = visible_files(context)
    wrong = []
    for path, line in list(dict.fromkeys(_CITATION.findall(text)))[:_MOST_CHECKED]:
        meant = [path, *(known for known in referenced if known.endswith(f"/{path}"))]
        meant += [project.prefix + path for project in projects[:_MOST_PROJECTS_TRIED]]
        lengths = [await _line_count(projects, each) for each in dict.fromkeys(meant)]
        # A bare name that is no file here may be a host with its port.
        if (any(lengths) or "/" in path) and not 0 < int(line) <= max(lengths):
            wrong.append(f"{path}:{line}")
    if wrong:
        names = shorten(", ".join(wrong), 300)
        context.span.notice(f"The answer names places that could not be found here: {names}.")


def check_test_claims(context: Context, text: str, cards: Collection[ChangeCard]) -> None:
    if cards and claims_passing(text) and not any(card.tests.status == "passed" for card in cards):
        context.span.notice("Gofer did not see the project's test command pass on these files.")


async def _line_count(projects: list[Files], path: str) -> int:
    holders = [project for project in projects if path.startswith(project.prefix)]
    holder = max(holders, key=lambda project: len(project.prefix), default=None)
    if holder:
        with suppress(GitError):
            data = await holder.read(path.removeprefix(holder.prefix), _LARGEST_FILE) or b""
            # Beyond what was read, any line may exist.
            return len(decode(data).splitlines()) if len(data) < _LARGEST_FILE else 10**7
    return 0
