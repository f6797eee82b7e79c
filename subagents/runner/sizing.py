"""Token counts, and ways to cut a text or a prompt down to a number of tokens.

The counts are cautious estimates, since no tokenizer for these models runs offline.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar, get_args, get_type_hints

from subagents.base.text import both_ends, estimate_tokens
from subagents.core.context import BaseContext
from subagents.runner.prices import price
from subagents.runner.prompt import Prompt

T = TypeVar("T")

# A thorough run reads in parts of this many tokens, and no more than this many parts.
PART_TOKENS = 20_000
MAX_PARTS = 50
PARTS_AT_ONCE = 4
# `count_tokens` counts at least one token for this many characters.
CHARACTERS_PER_TOKEN = 3

# Anthropic's own instructions for tool use, and the wrapping of the tool that takes the answer.
_PREAMBLE_TOKENS = 650
_TOKENS_PER_FIELD = 25
_LEAST_TOKENS = 500
_SAMPLE_CHARACTERS = 50_000
# A longer search would keep the event loop waiting for the interpreter's lock.
_COUNTED_AT_ONCE = 16_000
# A larger image is scaled down to this by the provider.
IMAGE_TOKENS = 1600
# What a tokenizer cuts code into: short runs of one class, and any other character but the space.
_TOKEN_LIKE = re.compile(
    r"(?:(?<![A-Z])[A-Z])?[a-z]{1,7}|[A-Z]{1,3}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,2}|[^ ]"
)


@dataclass(frozen=True)
class Unread:
    """What the budget left out, and what a thorough run would cost."""

    # This completes "Not read: …", as in "1,200 of 1,500 lines".
    what: str
    # None where the model's price is unknown.
    cost_usd: float | None
    # The calls that a thorough run makes; 0 when no run would read more.
    model_calls: int
    # Whether that run would read all of it.
    within_reach: bool = True


def count_tokens(text: str) -> int:
    """Return a high estimate of the tokens in `text`, even if it is hashes or base64.

    Such text takes twice the tokens of code.
    """
    starts = range(0, len(text), _COUNTED_AT_ONCE)
    counts = (len(_TOKEN_LIKE.findall(text, start, start + _COUNTED_AT_ONCE)) for start in starts)
    return max(estimate_tokens(text), sum(counts))


def sample_tokens(text: str) -> int:
    """Estimate the tokens in a text of any size quickly, by counting those at its start."""
    sample = text[:_SAMPLE_CHARACTERS]
    return count_tokens(sample) * len(text) // max(1, len(sample))


def tokens_that_fit(context: BaseContext, prompt: Prompt[Any], tokens: int = PART_TOKENS) -> int:
    """Return how many of `tokens` more tokens of content fit beside `prompt`.

    That is all of them, unless a local model's context window has less room.
    """
    window = context.window()
    if window is None:
        return tokens
    return min(tokens, max(window - prompt_tokens(prompt) - prompt.max_tokens, _LEAST_TOKENS))


def fit_to_window(context: BaseContext, prompt: Prompt[T]) -> Prompt[T]:
    """Return `prompt`, with its middle left out if it is too large for a local model's window.

    This is a last resort, and the reply gets a notice of it.
    """
    if context.window() is None:
        return prompt
    tokens = count_tokens(prompt.content)
    # A local server adds no preamble, so some of the tokens counted for one are free.
    room = tokens_that_fit(context, replace(prompt, content=""), tokens) + _PREAMBLE_TOKENS // 2
    if tokens <= room:
        return prompt
    context.span.notice("The middle of the input was left out to fit GOFER_CONTEXT_TOKENS.")
    return replace(prompt, content=both_ends(prompt.content, len(prompt.content) * room // tokens))


def start_of(text: str, tokens: int) -> str:
    """Return the start of `text` that fits in `tokens`, cut at a line's end if one is near."""
    start = text[: max(0, tokens) * CHARACTERS_PER_TOKEN]
    while start:
        counted_tokens = count_tokens(start)
        if counted_tokens <= tokens:
            break
        start = start[: len(start) * tokens // counted_tokens]
    line_end = start.rfind("\n") + 1
    was_cut = len(start) < len(text)
    is_line_end_near = line_end * 2 > len(start)
    return start[:line_end] if was_cut and is_line_end_near else start


def parts_of(text: str, tokens: int = PART_TOKENS) -> Iterator[str]:
    """Yield the whole of `text` in parts of at most `tokens` tokens each."""
    position = 0
    while position < len(text):
        # With one character more than can fit, `start_of` sees a cut and looks for a line's end.
        upcoming = text[position : position + tokens * CHARACTERS_PER_TOKEN + 1]
        # A part has one character at least, so that the loop always advances.
        part = start_of(upcoming, tokens) or text[position]
        position += len(part)
        yield part


def unread(context: BaseContext, what: str, prompt: Prompt[Any], tokens: int, calls: int) -> Unread:
    """Return an `Unread` for `what`, with the price of a thorough run.

    That run would send `tokens` tokens of content in `calls` prompts like `prompt`.
    """
    model = context.model_names()[0]
    input_tokens = tokens + calls * prompt_tokens(replace(prompt, content=""))
    # Each call is priced alone, since some models charge more for one long request.
    cost_per_call = price(model, input_tokens // max(calls, 1), prompt.max_tokens)
    cost = None if cost_per_call is None else round(cost_per_call * calls, 6)
    return Unread(what, cost_usd=cost, model_calls=calls)


def prompt_tokens(prompt: Prompt[Any]) -> int:
    """Estimate the input tokens of `prompt`, with its images and its answer's schema."""
    texts = count_tokens(prompt.instructions) + count_tokens(prompt.content)
    images = len(prompt.images) * IMAGE_TOKENS
    output: type = prompt.output
    return _PREAMBLE_TOKENS + _schema_tokens(output) + texts + images


@lru_cache(maxsize=256)
def _schema_tokens(annotation: Any) -> int:
    """Estimate the tokens of a type's JSON schema, or of one choice in a `Literal`.

    The schema is not built, since a cached answer should not load a model library.
    """
    if isinstance(annotation, str):
        return count_tokens(annotation) + 1
    if not is_dataclass(annotation):
        return sum(map(_schema_tokens, get_args(annotation)))
    hints = get_type_hints(annotation)
    tokens = count_tokens(annotation.__doc__ or "")
    for field in fields(annotation):
        description = field.metadata.get("description", "")
        tokens += _TOKENS_PER_FIELD + count_tokens(description) + _schema_tokens(hints[field.name])
    return tokens
