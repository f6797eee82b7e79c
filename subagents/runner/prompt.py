"""One question for a model, as an errand states it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Rejected(Exception):
    """Raised by a check. Its text tells the model what to correct."""


@dataclass(frozen=True)
class Image:
    data: bytes
    media_type: str


@dataclass(frozen=True, kw_only=True)
class Prompt(Generic[T]):
    instructions: str
    content: str
    # A dataclass whose fields the model fills.
    output: type[T]
    max_tokens: int
    images: tuple[Image, ...] = ()
    # Raises Rejected for an answer that will not do, and the model then gets one more try.
    check: Callable[[T], object] = lambda answer: None
    # False for an answer that is given, but that the next caller should not get from the cache.
    is_worth_keeping: Callable[[T], bool] = lambda answer: True
    # Further tries after an unusable answer. With none, the budget holds twice the content or more.
    retries: int = 1
    # What a retry is sent in place of `content`, where less will do.
    retry_content: Callable[[], str] | None = None

    def parse(self, stored: str) -> T:
        """An answer that was kept as JSON. Raises Rejected if it no longer fits `output`."""
        output: type = self.output
        try:
            answer: T = _adapter_for(output).validate_json(stored)
        except ValueError as error:
            raise Rejected(str(error)) from None
        return answer


@lru_cache(maxsize=64)
def _adapter_for(output: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(output)


def at_most(characters: int) -> dict[str, Any]:
    """A field's metadata. A local server stops the text there; a longer one is not refused."""
    return {"json_schema_extra": {"maxLength": characters}}


def whole_sentences(text: str | None, characters: int) -> str:
    """Without the unfinished end of a text that the server stopped at `characters`."""
    if text is None or len(text) != characters:
        return text or ""
    finished = re.match(r".*[.!?。](?=\s|$)", text, re.DOTALL)
    return finished[0] if finished else ""
