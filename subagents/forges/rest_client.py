"""The client for GitHub's API, and for Gitea's copy of it."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

import gidgethub
from gidgethub.abc import GitHubAPI

from subagents.forges.client import Client, RequestSender
from subagents.forges.kind import ForgeHost
from subagents.forges.response_cache import ResponseCache


class _Gidgethub(RequestSender, GitHubAPI):
    pass


class RestClient(Client):
    """A client that makes its requests with gidgethub."""

    http_error = gidgethub.HTTPException

    def __init__(self, site: ForgeHost, responses: ResponseCache | None = None) -> None:
        super().__init__(site)
        self._api = _Gidgethub("gofer", base_url=site.api)
        self._api.connection = self.connection
        self._api.responses = responses or ResponseCache()

    async def _get(self, path: str) -> Any:
        return await self._api.getitem(path)

    def _paged_items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        return self._api.getiter(f"{query}per_page=100", iterable_key=key)

    async def _post(self, path: str, fields: Mapping[str, Any]) -> Any:
        reply = await self._api.post(path, data=fields)
        # GraphQL refuses with the status 200.
        errors = reply.get("errors") if path.endswith("/graphql") else None
        if errors:
            status = 403 if errors[0].get("type") == "FORBIDDEN" else 422
            raise self._error_for(status, errors[0]["message"], path, is_write=True)
        return reply

    async def _change(self, path: str, fields: Mapping[str, Any]) -> None:
        await self._api.patch(path, data=fields)

    def _access_needed(self, path: str, *, is_write: bool) -> str:
        token = self.site.token_variable
        if not is_write:
            needed = "Issues" if "/issues" in path else "Pull requests, Commit statuses and Actions"
            return f"{token} needs to read {needed}."
        if "/statuses/" in path:
            return f"Let {token} write Commit statuses."
        if "/actions/" in path:
            return f"Let {token} write Actions."
        return (
            f"Let {token} write Pull requests and Issues, "
            "and check that the repository has them turned on."
        )

    def _explain_refusal(self, status: int, said: str, path: str, *, is_write: bool) -> str:
        token = self.site.token_variable
        # Gitea names the scope that a token lacks, as in `required=[read:issue]`.
        scope = re.search(r"required=\[([\w: ]+)\]", said)
        if scope:
            return f"{token} lacks the scope {scope[1]}. Make a token that has it, and set that."
        if "SAML" in said:
            return (
                f"The organisation requires SAML, and {token} is not authorised for it. At "
                f"{self.site.root}/settings/tokens, press Configure SSO beside the token."
            )
        return super()._explain_refusal(status, said, path, is_write=is_write)
