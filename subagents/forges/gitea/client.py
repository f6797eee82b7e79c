"""The client for Gitea, whose API is paged in another way than GitHub's."""

from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from subagents.forges.rest_client import RestClient


class GiteaClient(RestClient):
    """A client that asks for pages by number.

    Not every list of Gitea's links to its next page, and the links use the server's own name.
    """

    _page_size = 0

    async def _paged_items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        if not self._page_size:
            self._page_size = int((await self._get("/settings/api"))["max_response_items"])
        for number in count(1):
            page = await self._get(f"{query}limit={self._page_size}&page={number}")
            items = page[key] if key else page
            if not items:
                return
            for item in items:
                yield item
            if len(items) != self._page_size:
                return
