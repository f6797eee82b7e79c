"""One question for a model, as an errand states it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Rejected(Exception):
    """A check found a model's answer unusable. The text tells the model what to correct."""


@dataclass(frozen=True)
class Image:
    data: bytes
    media_type: str


@dataclass(frozen=True, kw_only=True)
class Prompt(Generic[T]):
    """One question for a model, with the type of its answer and the checks of that answer."""

    instructions: str
    content: str
    # A dataclass whose fields the model fills.
    output: type[T]
    max_tokens: int
    images: tuple[Image, ...] = ()
    # This raises Rejected for an unusable answer, and the model then gets another try.
    check: Callable[[T], object] = lambda answer: None
    # This returns False for an answer that is usable now, but should not be cached.
    is_worth_keeping: Callable[[T], bool] = lambda answer: True
    # Further tries after an unusable answer. With none, the budget holds twice the content or more.
    retries: int = 1
    # What a retry is sent in place of `content`, where less will do.
    retry_content: Callable[[], str] | None = None

    def parse(self, stored: str) -> T:
        """Parse an answer that was stored as JSON. Raise Rejected if it does not fit `output`."""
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


def max_length_metadata(characters: int) -> dict[str, Any]:
    """Return the metadata that limits the length of an answer's text field.

    A local server stops the text at that length. A longer text is not refused.
    """
    return {"json_schema_extra": {"maxLength": characters}}


def whole_sentences(text: str | None, characters: int) -> str:
    """Drop the unfinished last sentence of a text that the server stopped at `characters`.

    A text of any other length was not stopped, and stays whole. The result is "" for None, and
    for a stopped text with no finished sentence.
    """
    if text is None:
        return ""
    if len(text) != characters:
        return text
    finished = re.match(r".*[.!?。](?=\s|$)", text, re.DOTALL)
    return finished[0] if finished else ""
