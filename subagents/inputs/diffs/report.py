"""What every reply about a diff says: what was read, what was not, and any secret in it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from subagents.base.concurrency import for_each
from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.engine import Context
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.packing import (
    THOROUGH_TOKENS,
    PackedDiff,
    describe_skipped_files,
    thorough_size,
)
from subagents.inputs.diffs.source import DiffSource
from subagents.runner.prompt import Prompt
from subagents.runner.sizing import PART_TOKENS, PARTS_AT_ONCE, Unread, tokens_that_fit, unread

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class DiffReport:
    """The fields that every result about a diff has."""

    # The repository's name, where there is one.
    repo: str | None
    # The branch that was read, which on a mirror nobody need have named.
    branch: str | None = field(default=None, metadata={"json": False})
    # For example "staged changes in api (3 files, +61 −12)".
    read: str
    unread: Unread | None
    # Secrets that the diff seems to add.
    warnings: tuple[str, ...]


def report_on_diff(context: Context, source: DiffSource, diff: DiffCollector) -> DiffReport:
    """Return the report on a diff, with `unread` still empty. A notice names the skipped files."""
    sentence = describe_skipped_files(diff)
    if sentence:
        context.span.notice(sentence)
    total = diff.total
    changes = source.changes
    return DiffReport(
        repo=source.repository.name if source.repository else None,
        branch=changes.branch if changes and changes.source == "range" else None,
        read=f"{source.label} ({count(total.files, 'file')}, +{total.added:,} −{total.removed:,})",
        unread=None,
        warnings=diff.leaks.warnings,
    )


@contextmanager
def warning_even_on_failure(report: DiffReport) -> Iterator[None]:
    """Add the report's warnings about secrets to any GoferError that the block raises.

    Finding a secret takes no model, so a model's failure must not hide one.
    """
    try:
        yield
    except GoferError as error:
        error.args = (" ".join([str(error), *report.warnings]),)
        raise


def price_unread_diff(
    context: Context,
    diff: DiffCollector,
    packed: PackedDiff,
    prompt: Prompt[Any],
    *,
    part_tokens: int = PART_TOKENS,
    more_calls: int = 0,
) -> Unread | None:
    """Return what `packed` lacks of the diff, and what reading it would cost; None if nothing.

    The price is that of one `prompt` for each part, and `more_calls` after them.
    """
    if not packed.has_more:
        return Unread(packed.unread, None, 0) if packed.unread else None
    tokens, parts = thorough_size(diff, tokens_that_fit(context, prompt, part_tokens))
    offer = unread(context, packed.unread, prompt, tokens, parts + more_calls)
    return replace(offer, within_reach=tokens < THOROUGH_TOKENS)


async def for_each_part(parts: Iterable[str], ask: Callable[[str], Awaitable[T]]) -> list[T]:
    """Call `ask` on each part, a few at a time, and return the answers in order.

    The first failure stops the others, so that nothing more is spent.
    """
    return await for_each(await asyncio.to_thread(list, parts), ask, PARTS_AT_ONCE)
