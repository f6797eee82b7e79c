"""The repositories that an organisation or a user has."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from subagents.base.errors import UsageError
from subagents.forges.facts import ForgeError

if TYPE_CHECKING:
    from subagents.forges.client import Client


@dataclass(frozen=True)
class Listed:
    # `owner/name`, which `parse_address` takes.
    full_name: str
    is_private: bool
    is_archived: bool


async def list_repositories(client: Client, owner: str) -> list[Listed]:
    """Those that the token can read and that are not archived, most recently pushed first."""
    if not re.fullmatch(r"\w[\w-]{0,99}", owner, re.ASCII):
        raise UsageError("An organisation's name has only letters, digits and dashes.")
    try:
        found = await client.many(f"/orgs/{owner}/repos?sort=pushed", _read)
    except ForgeError as error:
        if error.status != 404:
            raise
        found = await client.many(f"/users/{owner}/repos?sort=pushed", _read)
        if client.oauth_token:  # A user's own list holds public repositories only.
            reachable = await client.many("/user/repos?visibility=private&sort=pushed", _read)
            prefix = f"{owner.lower()}/"
            found[:0] = [one for one in reachable if one.full_name.lower().startswith(prefix)]
    return [one for one in found if not one.is_archived]


def _read(item: dict[str, Any]) -> Listed:
    return Listed(item["full_name"], item["private"], bool(item.get("archived")))
