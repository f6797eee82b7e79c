"""From a model's JSON to the dataclass that a prompt asks for."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from subagents.runner.prompt import Prompt, Rejected

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

_FENCE = re.compile(r"```\w*+\s*+(?=\{)")
# The budget allows a retry only a short complaint.
_MOST_COMPLAINTS = 5


class Malformed(Rejected):
    """The answer does not have the fields that were asked for."""


def read_answer(prompt: Prompt[T], written: str) -> T:
    """The answer if it passes the prompt's check, or Rejected."""
    answer = parse_answer(prompt, written)
    prompt.check(answer)
    return answer


def parse_answer(prompt: Prompt[T], written: str) -> T:
    from pydantic import ValidationError

    output: type = prompt.output
    adapter: TypeAdapter[T] = adapter_for(output)
    try:
        return adapter.validate_json(_unfenced(written))
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'The answer'}: {fault['msg']}."
            for fault in error.errors()[:_MOST_COMPLAINTS]
        )
        raise Malformed(" ".join(faults)) from None


@lru_cache(maxsize=64)
def adapter_for(output: type) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(output)


def _unfenced(text: str) -> str:
    """The first object in a code block, where the model wrapped its answer in one."""
    if text.lstrip().startswith("{") or not (fence := _FENCE.search(text)):
        return text
    try:
        return text[fence.end() : json.JSONDecoder().raw_decode(text, fence.end())[1]]
    except (ValueError, RecursionError):
        return text[fence.end() :]
