"""The repositories that an organisation or a user has."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from subagents.errors import UsageError
from subagents.github.access import GitHubError, github
from subagents.mirrors.address import refuse_credentials
from subagents.settings import Settings

if TYPE_CHECKING:
    from subagents.engine import Engine


@dataclass(frozen=True)
class Listed:
    # `owner/name`, which `parse_address` takes.
    full_name: str
    is_private: bool
    is_archived: bool


def owner_in(text: str, settings: Settings) -> str | None:
    """The organisation, when `text` is just its name, `name/*` or its page."""
    text = text.strip().removeprefix(f"{settings.github_origin}/").removeprefix("orgs/")
    named = re.fullmatch(r"(\w[\w-]{0,99})(?:/\*?)?", text, re.ASCII)
    if named:
        refuse_credentials(text, settings)
    return named[1] if named else None


async def list_repositories(engine: Engine, owner: str) -> list[Listed]:
    """Those that the token can read and that are not archived, most recently pushed first."""
    if owner_in(owner, engine.settings) != owner:
        raise UsageError("An organisation's name has only letters, digits and dashes.")
    client = await github(engine)
    try:
        found = await client.many(f"/orgs/{owner}/repos?sort=pushed", _read)
    except GitHubError as error:
        if error.status != 404:
            raise
        found = await client.many(f"/users/{owner}/repos?sort=pushed", _read)
        if engine.settings.github_token:  # A user's own list holds public repositories only.
            reachable = await client.many("/user/repos?visibility=private&sort=pushed", _read)
            prefix = f"{owner.lower()}/"
            found[:0] = [one for one in reachable if one.full_name.lower().startswith(prefix)]
    return [one for one in found if not one.is_archived]


def _read(item: dict[str, Any]) -> Listed:
    return Listed(item["full_name"], item["private"], bool(item.get("archived")))
