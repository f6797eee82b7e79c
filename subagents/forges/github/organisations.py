"""The repositories that an organisation or a user has."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from subagents.base.errors import UsageError
from subagents.forges.facts import ForgeError
from subagents.forges.github import AppInstallation

if TYPE_CHECKING:
    from subagents.forges.client import Client


@dataclass(frozen=True)
class ListedRepository:
    """A repository in the list of an organisation's or a user's repositories."""

    # `owner/name`, which `parse_address` takes.
    full_name: str
    is_private: bool
    is_archived: bool


async def list_repositories(client: Client, owner: str) -> list[ListedRepository]:
    """Return the owner's unarchived repositories that the token can read, last pushed first."""
    if not re.fullmatch(r"\w[\w-]{0,99}", owner, re.ASCII):
        raise UsageError("An organisation's name has only letters, digits and dashes.")
    try:
        repositories = await client.get_all(f"/orgs/{owner}/repos?sort=pushed", _read_repository)
    except ForgeError as error:
        if error.status != 404:  # With no such organisation, the owner may be a user.
            raise
        repositories = await _list_users_repositories(client, owner)
    return [repository for repository in repositories if not repository.is_archived]


async def _list_users_repositories(client: Client, user: str) -> list[ListedRepository]:
    """Return a user's private repositories that the token can read, and then the public ones."""
    public = await client.get_all(f"/users/{user}/repos?sort=pushed", _read_repository)
    if not await client.site.current_token():
        return public
    # A user's own list holds public repositories only.
    if isinstance(client.site, AppInstallation):
        reachable = await client.get_all(
            "/installation/repositories", _read_repository, "repositories"
        )
    else:
        path = "/user/repos?visibility=private&sort=pushed"
        reachable = await client.get_all(path, _read_repository)
    prefix = f"{user.lower()}/"
    owned = [listed for listed in reachable if listed.full_name.lower().startswith(prefix)]
    return [listed for listed in owned if listed.is_private] + public


def _read_repository(item: dict[str, Any]) -> ListedRepository:
    return ListedRepository(item["full_name"], item["private"], bool(item.get("archived")))
