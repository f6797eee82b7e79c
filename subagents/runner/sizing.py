"""Counting tokens, and cutting a text or a prompt to a number of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar, get_args, get_type_hints

from subagents.base.text import both_ends, estimate_tokens, pieces_of
from subagents.core.context import BaseContext
from subagents.runner.prices import price
from subagents.runner.prompt import Prompt

T = TypeVar("T")

# A thorough run reads in parts of this many tokens, and no more than this many parts.
PART_TOKENS = 20_000
MAX_PARTS = 50
PARTS_AT_ONCE = 4

# Anthropic's own instructions for tool use, and the wrapping of the tool that takes the answer.
_PREAMBLE_TOKENS = 650
_TOKENS_A_FIELD = 25
_LEAST_TOKENS = 500
# A larger image is scaled down to this by the provider.
IMAGE_TOKENS = 1600
# What a tokenizer cuts code into: short runs of one class, and any other character but the space.
_PIECE = re.compile(
    r"(?:(?<![A-Z])[A-Z])?[a-z]{1,7}|[A-Z]{1,3}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,2}|[^ ]"
)


@dataclass(frozen=True)
class Unread:
    """What the budget left out, and what a thorough run would cost."""

    # Completes "Not read: …", as in "1,200 of 1,500 lines".
    what: str
    # None where the model's price is unknown.
    cost_usd: float | None
    # The calls that a thorough run makes; 0 when no run would read more.
    model_calls: int
    # Whether that run would read all of it.
    within_reach: bool = True


def count_tokens(text: str) -> int:
    """A high estimate, also for hashes and base64, which take twice the tokens of code."""
    return max(estimate_tokens(text), sum(len(_PIECE.findall(it)) for it in pieces_of(text)))


def sample_tokens(text: str) -> int:
    """Like `count_tokens`, but quick on any size, since it judges a long text by its start."""
    sample = text[:50_000]
    return count_tokens(sample) * len(text) // max(1, len(sample))


def fitting(context: BaseContext, prompt: Prompt[Any], tokens: int = PART_TOKENS) -> int:
    """`tokens` more of content, or as many as a local model's window has room for."""
    window = context.window()
    if window is None:
        return tokens
    return min(tokens, max(window - prompt_tokens(prompt) - prompt.max_tokens, _LEAST_TOKENS))


def fitted(context: BaseContext, prompt: Prompt[T]) -> Prompt[T]:
    """The last resort for a prompt that is larger than the window: its middle goes, with a word."""
    if context.window() is None:
        return prompt
    tokens = count_tokens(prompt.content)
    # A local server adds no preamble, so its share is slack for what `fitting` has let through.
    room = fitting(context, replace(prompt, content=""), tokens) + _PREAMBLE_TOKENS // 2
    if tokens <= room:
        return prompt
    context.span.notice("The middle of the input was left out to fit GOFER_CONTEXT_TOKENS.")
    return replace(prompt, content=both_ends(prompt.content, len(prompt.content) * room // tokens))


def start_of(text: str, tokens: int) -> str:
    """As much of `text` as fits, ending at a line's end where there is one near."""
    kept = text[: max(0, tokens) * 3]
    while kept and (used := count_tokens(kept)) > tokens:
        kept = kept[: len(kept) * tokens // used]
    line_end = kept.rfind("\n") + 1
    return kept[:line_end] if len(kept) < len(text) and line_end * 2 > len(kept) else kept


def parts_of(text: str, tokens: int = PART_TOKENS) -> Iterator[str]:
    """The whole of `text`, in pieces that each fit."""
    at = 0
    while at < len(text):
        part = start_of(text[at : at + tokens * 3 + 1], tokens) or text[at]
        at += len(part)
        yield part


def unread(context: BaseContext, what: str, prompt: Prompt[Any], tokens: int, calls: int) -> Unread:
    """Price a thorough run: `tokens` of content over `calls` prompts like this one."""
    model = context.model_names()[0]
    sent = tokens + calls * prompt_tokens(replace(prompt, content=""))
    # Priced by the call, since some models charge more for one long request.
    each = price(model, sent // max(calls, 1), prompt.max_tokens)
    return Unread(what, None if each is None else round(each * calls, 6), calls)


def prompt_tokens(prompt: Prompt[Any]) -> int:
    texts = count_tokens(prompt.instructions) + count_tokens(prompt.content)
    images = len(prompt.images) * IMAGE_TOKENS
    output: type = prompt.output
    return _PREAMBLE_TOKENS + _schema_tokens(output) + texts + images


@lru_cache(maxsize=256)
def _schema_tokens(shape: Any) -> int:
    """Worked out from the dataclass, since a cached answer should not load a model library."""
    if isinstance(shape, str):
        return count_tokens(shape) + 1
    if not is_dataclass(shape):
        return sum(map(_schema_tokens, get_args(shape)))
    hints = get_type_hints(shape)
    return count_tokens(shape.__doc__ or "") + sum(
        _TOKENS_A_FIELD
        + count_tokens(item.metadata.get("description", ""))
        + _schema_tokens(hints[item.name])
        for item in fields(shape)
    )
