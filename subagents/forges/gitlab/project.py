"""One project in GitLab's API, and the readers that its parts share."""

from dataclasses import dataclass
from urllib.parse import quote

from subagents.forges.client import Client, Json
from subagents.git.remote import Remote


@dataclass(frozen=True)
class Project:
    """A project, with the client that reaches it."""

    client: Client
    remote: Remote

    @property
    def path(self) -> str:
        """Return the project's path in the API."""
        return f"/projects/{quote(self.remote.path, safe='', errors='replace')}"

    def path_of(self, number: int, *, is_pull: bool = True) -> str:
        """Return the path, in the API, of a merge request or an issue."""
        return f"{self.path}/{_kind(is_pull)}/{number}"

    def page_of(self, number: int, *, is_pull: bool = True) -> str:
        """Return the web address of a merge request or an issue."""
        return f"{self.remote.web}/-/{_kind(is_pull)}/{number}"

    async def merge_request(self, number: int) -> Json:
        return await self.client.get_one(self.path_of(number), dict)

    async def merge_requests_with(self, sha: str) -> list[Json]:
        """Return the merge requests that have a commit, in their short form."""
        path = f"{self.path}/repository/commits/{sha}/merge_requests"
        return await self.client.get_all(path, dict)


def username_of(user: Json | None) -> str:
    """Return a user's name, or `ghost` for an account that was deleted."""
    return str(user["username"]) if user else "ghost"


def _kind(is_pull: bool) -> str:
    return "merge_requests" if is_pull else "issues"
