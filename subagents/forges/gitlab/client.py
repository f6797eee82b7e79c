"""The client for GitLab's API."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from gidgetlab.abc import GitLabAPI
from gidgetlab.exceptions import HTTPException

from subagents.forges.client import Client, RequestSender
from subagents.forges.kind import ForgeHost
from subagents.forges.response_cache import ResponseCache


class _Gidgetlab(RequestSender, GitLabAPI):
    pass


class GitLabClient(Client):
    """A client that makes its requests with gidgetlab."""

    http_error = HTTPException

    def __init__(self, site: ForgeHost, responses: ResponseCache | None = None) -> None:
        super().__init__(site)
        self._api = _Gidgetlab("gofer", url=site.root)
        self._api.connection = self.connection
        self._api.responses = responses or ResponseCache()

    async def _get(self, path: str) -> Any:
        return await self._api.getitem(path)

    def _paged_items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        return self._api.getiter(f"{query}per_page=100")

    async def _post(self, path: str, fields: Mapping[str, Any]) -> Any:
        return await self._api.post(path, data=fields)

    async def _change(self, path: str, fields: Mapping[str, Any]) -> None:
        await self._api.put(path, data=fields)

    def _access_needed(self, path: str, *, is_write: bool) -> str:
        token = self.site.token_variable
        if not is_write:
            return f"{token} needs the scope read_api, and the role Reporter in the project."
        needed = f"{token} needs the scope api, and the role Developer in the project"
        if "/statuses/" in path or "/pipelines/" in path:
            return f"{needed}. On a protected branch, it must also be allowed to merge."
        return f"{needed}."
