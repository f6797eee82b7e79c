"""A forge's earlier replies, with which a request can be answered by "not modified"."""

import re
from collections import OrderedDict
from typing import Any
from urllib.parse import unquote

_MAX_CACHED = 5000
_REPOSITORY = re.compile(r"/repos/([^/?]+/[^/?]+)|/projects/([^/?]+%2F[^/?]+)")


def repository_in(url: str) -> str | None:
    """Return the `owner/name` that an address of an API names, if it names one."""
    match = _REPOSITORY.search(url)
    return unquote(match[1] or match[2]).lower() if match else None


class ResponseCache(OrderedDict[str, Any]):
    """The cache for conditional requests. It drops its oldest entry when full."""

    def __setitem__(self, url: str, entry: Any) -> None:
        super().__setitem__(url, entry)
        self.move_to_end(url)
        if len(self) > _MAX_CACHED:
            self.popitem(last=False)
