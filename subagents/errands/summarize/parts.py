"""Reading a long text: the part that fits the budget, or all of it in several calls."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from subagents.base.concurrency import for_each
from subagents.engine import Context
from subagents.runner.prompt import Prompt
from subagents.runner.sizing import MAX_PARTS, PART_TOKENS, PARTS_AT_ONCE, parts_of, start_of
from subagents.secrets.redaction import Redactor

T = TypeVar("T")

# No run reads more characters than this.
MOST_CHARACTERS = MAX_PARTS * PART_TOKENS * 3
# Redacted beyond what fits, so that a private key across the cut is still recognised.
_MARGIN = 13_000


def first_parts(text: str, redact: Redactor, tokens: int, most: int) -> tuple[list[str], int]:
    """Up to `most` redacted parts from the start, and how many characters are left after them."""
    reach = tokens * 3 * most + _MARGIN
    clean = redact(text[:reach])
    parts = list(islice(parts_of(clean, tokens), most))
    return parts, len(clean) - sum(map(len, parts)) + max(0, len(text) - reach)


def last_lines(text: str, redact: Redactor, tokens: int) -> tuple[list[str], int]:
    """Like `first_parts` with one part, taken from the end."""
    reach = tokens * 3 + _MARGIN
    clean = redact(text[-reach:])
    kept = start_of("\n".join(reversed(clean.split("\n"))), tokens)
    part = "\n".join(reversed(kept.removesuffix("\n").split("\n")))
    return [part], len(clean) - len(kept) + max(0, len(text) - reach)


async def ask_each(context: Context, prompts: Sequence[Prompt[T]]) -> list[T]:
    """A few at a time. The first failure stops the rest; what was answered stays in the cache."""
    return await for_each(prompts, partial(context.engine.runner.ask, context), PARTS_AT_ONCE)
