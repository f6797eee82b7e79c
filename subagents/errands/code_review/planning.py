"""Plans the calls of a review: as few as read the whole change, within the review's budget.

A review remembers how it was cut. Packing the files anew after a push would shift every part, and
none would be cached.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from subagents.base.text import count
from subagents.engine import Context
from subagents.errands.code_review.briefing import briefing_for
from subagents.errands.code_review.findings import (
    Findings,
    Gist,
    ShownLines,
    findings_prompt,
    gist_prompt,
)
from subagents.errands.code_review.parts import (
    FilePiece,
    ReviewPart,
    choose_pieces,
    cut_into_pieces,
    pack_into_parts,
    risk_rank,
    riskiest_first,
)
from subagents.errands.code_review.related_code import add_related_code
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.packing import THOROUGH_TOKENS, pack, short_path, unread_lines
from subagents.inputs.diffs.report import price_unread_diff
from subagents.inputs.diffs.source import DiffSource
from subagents.runner.allowance import Allowance, allowance_of
from subagents.runner.prompt import Prompt
from subagents.runner.sizing import CHARACTERS_PER_TOKEN, Unread, tokens_that_fit, unread

_GIST_TOKENS = 1500
_MOST_NAMED = 5
_PARTS_KEPT = 300


@dataclass(frozen=True)
class ReviewCall:
    """The prompt of one model call, and the lines that it shows."""

    prompt: Prompt[Findings]
    shown: ShownLines
    pieces: Sequence[FilePiece] = ()


@dataclass(frozen=True)
class ReviewPlan:
    """The model calls that a review will make."""

    calls: list[ReviewCall]
    # This asks for the summary, if no call holds the whole change.
    gist: Prompt[Gist] | None = None
    # What a thorough run would add.
    rest: Unread | None = None


@dataclass(frozen=True)
class DividedChange:
    """A change divided into the pieces that the budget allows, and the parts that it does not."""

    chosen: list[FilePiece]
    rest: list[ReviewPart]
    # How many tokens a part may have, and the prompt that each part is added to.
    room: int
    base_prompt: Prompt[Findings]
    gist: Prompt[Gist]


async def quick_plan(context: Context, source: DiffSource, diff: DiffCollector) -> ReviewPlan:
    """Plan one call, with a fair share of every file."""
    allowance = await allowance_of(context)
    base_prompt = _base_prompt(source, "", is_whole=True)
    room = allowance.room_in(base_prompt)
    packed = await asyncio.to_thread(pack, diff, room, numbered=True)
    prompt = allowance.retry_if_affordable(replace(base_prompt, content=packed.text))
    rest = price_unread_diff(context, diff, packed, base_prompt, part_tokens=room, more_calls=1)
    return ReviewPlan([ReviewCall(prompt, packed.shown)] if packed.hunks else [], rest=rest)


async def whole_plan(
    context: Context, source: DiffSource, diff: DiffCollector, *, thorough: bool = False
) -> ReviewPlan:
    """Plan as many calls as the review's budget allows.

    With `thorough`, the plan has the same parts as without, so that the cache can answer those,
    and further parts for the rest of the change.
    """
    if not any(file.hunks for file in diff.files):
        return ReviewPlan([])
    allowance = await allowance_of(context)
    # Going by what is left of the allowance would cut the parts differently each time.
    full_allowance = allowance.renewed()
    divided = await divide_change(context, source, diff, full_allowance)
    single_call_prompt = _base_prompt(source, divided.base_prompt.content, is_whole=True)
    fits_one_call = not divided.rest and (
        sum(piece.tokens for piece in divided.chosen) <= allowance.room_in(single_call_prompt)
    )
    if fits_one_call:
        [part] = pack_into_parts(divided.chosen, divided.room)
        return ReviewPlan([_call_for_part(allowance, single_call_prompt, part)])
    parts = await _stable_parts(context, source, divided.chosen, divided.room)
    if thorough:
        parts += divided.rest
    calls = await asyncio.to_thread(
        lambda: [_call_for_part(full_allowance, divided.base_prompt, part) for part in parts]
    )
    if thorough or not divided.rest:
        return ReviewPlan(calls, divided.gist)
    rest_tokens = sum(part.tokens for part in divided.rest)
    # Only the price is known yet. `find_unread` describes what is unread once the calls are made.
    rest_price = unread(context, "", divided.base_prompt, rest_tokens, len(divided.rest))
    return ReviewPlan(calls, divided.gist, rest_price)


async def divide_change(
    context: Context, source: DiffSource, diff: DiffCollector, full_allowance: Allowance
) -> DividedChange:
    """Choose the pieces that the review's budget pays for, with the code around them if it can.

    Each call is counted at the most that it can cost, so the same change is cut the same way.
    """
    room_without_briefing = full_allowance.room_in(_base_prompt(source, "", is_whole=False))
    purpose, guidance = await briefing_for(context, source, room_without_briefing)
    base_prompt = _base_prompt(source, purpose + guidance, is_whole=False)
    gist = gist_prompt(purpose)
    part_tokens = full_allowance.room_in(base_prompt)
    dollars_per_call = full_allowance.real_dollars(base_prompt)
    overview = await asyncio.to_thread(pack, diff, tokens_that_fit(context, gist, _GIST_TOKENS))
    gist = replace(gist, content=purpose + overview.text)
    dollars_for_parts = context.settings.review_budget - full_allowance.real_dollars(gist)

    def fits(pieces: list[FilePiece]) -> bool:
        content_dollars = full_allowance.real.input * sum(piece.tokens for piece in pieces)
        if content_dollars > dollars_for_parts:
            return False
        call_count = len(pack_into_parts(pieces, part_tokens))
        return content_dollars + dollars_per_call * call_count <= dollars_for_parts

    plain_pieces = await asyncio.to_thread(
        riskiest_first,
        (piece for file in diff.files for piece in cut_into_pieces(file, part_tokens)),
    )
    # The code around the changes is added only if the budget pays for the whole diff first.
    widened = []
    if await asyncio.to_thread(fits, plain_pieces):
        files = sorted((file for file in diff.files if file.hunks), key=risk_rank)
        widened = await add_related_code(context, source, files)

    def finish() -> DividedChange:
        wide_pieces = [cut_into_pieces(wide.file, part_tokens, wide.callers) for wide in widened]
        chosen = choose_pieces(plain_pieces, wide_pieces, fits)
        rest = [] if widened else pack_into_parts(plain_pieces[len(chosen) :], part_tokens)
        return DividedChange(chosen, rest, part_tokens, base_prompt, gist)

    return await asyncio.to_thread(finish)


def find_unread(
    diff: DiffCollector, answered: Sequence[ReviewCall], rest: Unread | None
) -> tuple[Unread | None, list[str]]:
    """Return what none of the answered calls showed, and the files with it, the riskiest first.

    `rest` is the plan's price for reading the rest. The first result is None if all was read.
    """
    lines_read: Counter[str] = Counter()
    for call in answered:
        for piece in call.pieces:
            lines_read[piece.path] += piece.changed_lines
    # A file with a `kind`, such as a lockfile, is never meant to be read.
    unread_files = [
        file
        for file in diff.files
        if not file.kind and lines_read[file.path] < file.added + file.removed
    ]
    paths = [file.path for file in sorted(unread_files, key=risk_rank)]
    description = unread_lines(
        diff.files, lines_read.total(), diff.total.lines - diff.skipped.lines
    )
    names = ", ".join(map(short_path, paths[:_MOST_NAMED]))
    if names:
        description += f", in {names}"
    if len(paths) > _MOST_NAMED:
        description += f" and {count(len(paths) - _MOST_NAMED, 'more file')}"
    if not description:
        return None, paths
    price = rest or Unread("", cost_usd=None, model_calls=0)
    within_reach = diff.readable_size // CHARACTERS_PER_TOKEN < THOROUGH_TOKENS
    return replace(price, what=description, within_reach=within_reach), paths


def _base_prompt(source: DiffSource, briefing: str, *, is_whole: bool) -> Prompt[Findings]:
    """Return the prompt for this source's review, without the diff."""
    is_pull = bool(source.changes and source.changes.pull)
    return findings_prompt(briefing, is_pull=is_pull, is_whole=is_whole)


def _call_for_part(
    allowance: Allowance, base_prompt: Prompt[Findings], part: ReviewPart
) -> ReviewCall:
    prompt = allowance.retry_if_affordable(
        replace(base_prompt, content=base_prompt.content + part.text)
    )
    return ReviewCall(prompt, part.shown, part.pieces)


async def _stable_parts(
    context: Context, source: DiffSource, pieces: list[FilePiece], room: int
) -> list[ReviewPart]:
    """Pack pieces into parts as earlier reviews did, and remember the packing.

    Parts that a push has left alone thus stay as they were, and the cache answers them.
    """
    await context.database.load()
    from subagents.runner.records import cache_answer, find_answer

    repository_key = source.repository.key if source.repository else None
    owner = (context.caller.guild_id, repository_key)
    key = f"review parts {json.dumps(owner)}"
    # The packing is kept in the cache of answers, as (model, value) with an empty model.
    stored = await find_answer(context, key)
    earlier = json.loads(stored[1]) if stored else []
    parts = await asyncio.to_thread(pack_into_parts, pieces, room, earlier)
    latest = [[piece.digest for piece in part.pieces] for part in parts]
    remembered = [*latest, *(digests for digests in earlier if digests not in latest)][:_PARTS_KEPT]
    await cache_answer(context, key, "", json.dumps(remembered))
    return parts
