"""A forge's earlier replies, with which a request can be answered by "not modified"."""

from collections import OrderedDict
from typing import Any

_MAX_CACHED = 5000


class ResponseCache(OrderedDict[str, Any]):
    """The cache for conditional requests. It drops its oldest entry when full."""

    def __setitem__(self, url: str, entry: Any) -> None:
        super().__setitem__(url, entry)
        self.move_to_end(url)
        if len(self) > _MAX_CACHED:
            self.popitem(last=False)
