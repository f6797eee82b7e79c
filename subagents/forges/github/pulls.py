"""Pull requests."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from subagents.forges.github.api import api_path
from subagents.git.remote import Remote

if TYPE_CHECKING:
    from subagents.forges.github.client import Client


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    draft: bool
    # The branch that it is to be merged into.
    base: str
    base_sha: str = field(metadata={"json": False})
    head: str = field(metadata={"json": False})
    is_open: bool = field(metadata={"json": False})
    is_from_fork: bool = field(metadata={"json": False})


async def open_pulls(client: Client, remote: Remote) -> dict[str, PullRequest]:
    """By branch. A fork's branch is not the repository's own of the same name."""
    path = f"{api_path(remote)}/pulls?state=open"
    pulls = await client.many(path, lambda pull: _read(pull, remote))
    return {pull.head: pull for pull in reversed(pulls) if not pull.is_from_fork}


async def read_pull(client: Client, remote: Remote, number: int) -> PullRequest:
    return await client.one(f"{api_path(remote)}/pulls/{number}", lambda pull: _read(pull, remote))


def _read(pull: dict[str, Any], remote: Remote) -> PullRequest:
    head, base, number = pull["head"], pull["base"], int(pull["number"])
    return PullRequest(
        number=number,
        url=f"{remote.web}/pull/{number}",
        draft=bool(pull.get("draft")),
        base=base["ref"],
        base_sha=base["sha"],
        head=head["ref"],
        is_open=pull["state"] == "open",
        is_from_fork=not head["repo"] or head["repo"]["id"] != base["repo"]["id"],
    )
