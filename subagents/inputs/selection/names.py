"""Finds repositories by their exact name or address, for when a guess would do harm."""

from collections.abc import Sequence
from typing import TypeVar

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.engine import Context
from subagents.forges.hosts import is_same_repository
from subagents.git.remote import Remote
from subagents.git.repository import Repository

R = TypeVar("R", bound=Repository)


def find_named(repositories: Sequence[R], typed: str, kind: str = "repository") -> list[R]:
    """Return the repositories with these names, in any case and separated by commas or spaces.

    Raises UsageError for an unknown name. `kind` is what that error calls a repository.
    """
    by_name = {repository.name.casefold(): repository for repository in repositories}
    by_name |= {repository.name: repository for repository in repositories}

    def find(name: str) -> R | None:
        name = name.strip().strip("\"'`")
        return by_name.get(name) or by_name.get(name.casefold())

    # The text is tried as one name first, since a name may hold a space or a comma.
    single_match = find(typed)
    if single_match:
        return [single_match]
    named: list[R] = []
    for name in typed.replace(",", " ").split() or [""]:
        repository = find(name)
        if repository is None:
            known_names = shorten(", ".join(repository.name for repository in repositories), 300)
            advice = f"Name one of: {known_names}." if known_names else "There are none."
            raise UsageError(f"No {kind} is called “{shorten(name, 100)}”. {advice}")
        named.append(repository)
    return list(dict.fromkeys(named))


async def repository_of(context: Context, remote: Remote) -> Repository:
    """Return the visible repository that has this remote, a mirror if there is one.

    The token can read more than this channel may, so an address counts only if it is in scope.
    """
    # A mirror is read at a revision, and a checkout has none.
    mirrors_first = sorted(
        context.scope.repositories, key=lambda repository: repository.revision is None
    )
    for repository in mirrors_first:
        if is_same_repository(await repository.remote(), remote, context.settings):
            return repository
    advice = (
        "An admin can add it with /repo add" if context.caller.channel_id else "Run gofer repo add"
    )
    raise UsageError(f"That address is not of a repository that is visible here. {advice}.")
