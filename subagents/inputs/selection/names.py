"""Finding repositories by name or address, where a guess would do harm."""

from collections.abc import Sequence
from typing import TypeVar

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.engine import Context
from subagents.forges.hosts import is_same
from subagents.git.remote import Remote
from subagents.git.repository import Repository

R = TypeVar("R", bound=Repository)


def find_named(repositories: Sequence[R], typed: str, kind: str = "repository") -> list[R]:
    """Those with exactly these names, in any letter case and separated by commas or spaces."""
    by_name = {one.name.casefold(): one for one in repositories}
    by_name |= {one.name: one for one in repositories}

    def find(name: str) -> R | None:
        name = name.strip().strip("\"'`")
        return by_name.get(name) or by_name.get(name.casefold())

    whole = find(typed)
    if whole:
        return [whole]
    found: list[R] = []
    for name in typed.replace(",", " ").split() or [""]:
        repository = find(name)
        if repository is None:
            there = shorten(", ".join(one.name for one in repositories), 300)
            advice = f"Name one of: {there}." if there else "There are none."
            raise UsageError(f"No {kind} is called “{shorten(name, 100)}”. {advice}")
        found.append(repository)
    return list(dict.fromkeys(found))


async def repository_of(context: Context, remote: Remote) -> Repository:
    """The token reads more than this channel may, so an address counts only if it is in scope."""
    mirrors_first = sorted(context.scope.repositories, key=lambda one: one.revision is None)
    for repository in mirrors_first:
        if is_same(await repository.remote(), remote, context.settings):
            return repository
    add = (
        "An admin can add it with /repo add" if context.caller.channel_id else "Run gofer repo add"
    )
    raise UsageError(f"That address is not of a repository that is visible here. {add}.")
