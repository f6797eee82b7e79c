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
# More lines than any citation can name.
_ANY_LINE = 10**7


async def check_citations(context: Context, text: str, referenced: Collection[str]) -> None:
    """Add a notice for the `path:line` places in `text` that do not exist.

    `referenced` holds the paths that the run's tools have touched, which explain a shortened path.
    """
    projects = visible_files(context)
    citations = list(dict.fromkeys(_CITATION.findall(text)))
    not_found = []
    for path, line in citations[:_MOST_CHECKED]:
        candidates = [path, *(known for known in referenced if known.endswith(f"/{path}"))]
        candidates += [project.prefix + path for project in projects[:_MOST_PROJECTS_TRIED]]
        line_counts = [
            await _line_count(projects, candidate) for candidate in dict.fromkeys(candidates)
        ]
        # A bare name that is no file here may be a host with its port.
        is_path = any(line_counts) or "/" in path
        if is_path and not 0 < int(line) <= max(line_counts):
            not_found.append(f"{path}:{line}")
    if not_found:
        names = shorten(", ".join(not_found), 300)
        context.span.notice(f"The answer names places that could not be found here: {names}.")


def check_test_claims(context: Context, text: str, cards: Collection[ChangeCard]) -> None:
    """Add a notice if `text` says that the tests pass, but they passed in no changed repository.

    `cards` has a card for each repository that the turn changed. With no card, nothing is checked.
    """
    if cards and claims_passing(text) and not any(card.tests.status == "passed" for card in cards):
        context.span.notice("Gofer did not see the project's test command pass on these files.")


async def _line_count(projects: list[Files], path: str) -> int:
    """Return the number of lines of a file in the workspace, or 0 if it cannot be read.

    A file that is too large to read in full gives `_ANY_LINE`, since any line may exist in it.
    """
    holders = [project for project in projects if path.startswith(project.prefix)]
    holder = max(holders, key=lambda project: len(project.prefix), default=None)
    if holder:
        with suppress(GitError):
            data = await holder.read(path.removeprefix(holder.prefix), _LARGEST_FILE) or b""
            return len(decode(data).splitlines()) if len(data) < _LARGEST_FILE else _ANY_LINE
    return 0
