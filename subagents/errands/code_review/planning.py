"""Which calls a review makes: as few as read the whole change, within its ceiling."""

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
    Shown,
    findings_prompt,
    gist_prompt,
)
from subagents.errands.code_review.parts import (
    Part,
    Piece,
    choose,
    into_parts,
    pieces_in,
    riskiest_first,
)
from subagents.errands.code_review.related_code import related_code
from subagents.errands.code_review.risk import risk_rank
from subagents.inputs.diffs.collector import Collector
from subagents.inputs.diffs.packing import THOROUGH_TOKENS, pack, short_path, unread_lines
from subagents.inputs.diffs.report import left_out
from subagents.inputs.diffs.source import DiffSource
from subagents.runner.allowance import Allowance, allowance_of
from subagents.runner.prompt import Prompt
from subagents.runner.sizing import Unread, fitting, unread

_GIST_TOKENS = 1500
_NAMED = 5
_PARTS_KEPT = 300


@dataclass(frozen=True)
class ReviewCall:
    prompt: Prompt[Findings]
    shown: Shown
    pieces: Sequence[Piece] = ()


@dataclass(frozen=True)
class ReviewPlan:
    calls: list[ReviewCall]
    # Where no call holds the whole change.
    gist: Prompt[Gist] | None = None
    # What a thorough run would add.
    rest: Unread | None = None


@dataclass(frozen=True)
class Cut:
    """What fits under the ceiling, and the parts that do not."""

    chosen: list[Piece]
    rest: list[Part]
    # Tokens in a part, and the prompt that it goes into.
    room: int
    bare: Prompt[Findings]
    gist: Prompt[Gist]


async def quick_plan(context: Context, source: DiffSource, diff: Collector) -> ReviewPlan:
    """One call, with a fair share of every file."""
    allowance = await allowance_of(context)
    bare = _prompt(source, "", is_whole=True)
    packed = await asyncio.to_thread(pack, diff, room := allowance.room_in(bare), numbered=True)
    prompt = allowance.retry_if_affordable(replace(bare, content=packed.text))
    rest = left_out(context, diff, packed, bare, each=room, more_calls=1)
    return ReviewPlan([ReviewCall(prompt, packed.shown)] if packed.hunks else [], rest=rest)


async def whole_plan(
    context: Context, source: DiffSource, diff: Collector, *, thorough: bool = False
) -> ReviewPlan:
    """A thorough one has the same parts, which are cached by then, and more for the rest."""
    if not any(file.hunks for file in diff.files):
        return ReviewPlan([])
    allowance = await allowance_of(context)
    # Not what is left of the cent, which would cut the parts differently each time.
    cut = await cut_up(context, source, diff, cent := allowance.renewed())
    whole = _prompt(source, cut.bare.content, is_whole=True)
    if not cut.rest and sum(piece.tokens for piece in cut.chosen) <= allowance.room_in(whole):
        [part] = into_parts(cut.chosen, cut.room)
        return ReviewPlan([_call(allowance, whole, part)])
    parts = await _as_before(context, source, cut.chosen, cut.room) + cut.rest * thorough
    calls = [_call(cent, cut.bare, part) for part in parts]
    if thorough or not cut.rest:
        return ReviewPlan(calls, cut.gist)
    tokens = sum(part.tokens for part in cut.rest)
    return ReviewPlan(calls, cut.gist, unread(context, "", cut.bare, tokens, len(cut.rest)))


async def cut_up(context: Context, source: DiffSource, diff: Collector, cent: Allowance) -> Cut:
    """Each call is counted at the most that it can cost, so the same change is cut the same way."""
    room = cent.room_in(_prompt(source, "", is_whole=False))
    purpose, guidance = await briefing_for(context, source, room)
    bare = _prompt(source, purpose + guidance, is_whole=False)
    gist = gist_prompt(purpose)
    room = cent.room_in(bare)
    each = cent.real_dollars(bare)
    overview = await asyncio.to_thread(pack, diff, fitting(context, gist, _GIST_TOKENS))
    gist = replace(gist, content=purpose + overview.text)
    dollars = context.settings.review_budget - cent.real_dollars(gist)

    def fits(pieces: list[Piece]) -> bool:
        content = cent.real.input * sum(piece.tokens for piece in pieces)
        return content <= dollars and content + each * len(into_parts(pieces, room)) <= dollars

    plain = await asyncio.to_thread(
        riskiest_first, (piece for file in diff.files for piece in pieces_in(file, room))
    )
    found = []
    if await asyncio.to_thread(fits, plain):
        files = sorted((file for file in diff.files if file.hunks), key=risk_rank)
        found = await related_code(context, source, files)

    def finish() -> Cut:
        chosen = choose(plain, [pieces_in(one.file, room, one.callers) for one in found], fits)
        return Cut(
            chosen, [] if found else into_parts(plain[len(chosen) :], room), room, bare, gist
        )

    return await asyncio.to_thread(finish)


def not_read(
    diff: Collector, answered: Sequence[ReviewCall], rest: Unread | None
) -> tuple[Unread | None, list[str]]:
    """What is in none of those calls, and the files that hold it, the riskiest first."""
    read: Counter[str] = Counter()
    for piece in (piece for call in answered for piece in call.pieces):
        read[piece.path] += piece.changed
    files = [it for it in diff.files if not it.kind and read[it.path] < it.added + it.removed]
    paths = [file.path for file in sorted(files, key=risk_rank)]
    what = unread_lines(diff.files, read.total(), diff.total.lines - diff.skipped.lines)
    names = ", ".join(map(short_path, paths[:_NAMED]))
    if names:
        more = f" and {count(len(paths) - _NAMED, 'more file')}" if paths[_NAMED:] else ""
        what += f", in {names}{more}"
    within_reach = diff.readable_size // 3 < THOROUGH_TOKENS
    offer = replace(rest or Unread("", None, 0), what=what, within_reach=within_reach)
    return offer if what else None, paths


def _prompt(source: DiffSource, briefing: str, *, is_whole: bool) -> Prompt[Findings]:
    is_pull = bool(source.changes and source.changes.pull)
    return findings_prompt(briefing, is_pull=is_pull, is_whole=is_whole)


def _call(allowance: Allowance, bare: Prompt[Findings], part: Part) -> ReviewCall:
    prompt = allowance.retry_if_affordable(replace(bare, content=bare.content + part.text))
    return ReviewCall(prompt, part.shown, part.pieces)


async def _as_before(
    context: Context, source: DiffSource, pieces: list[Piece], room: int
) -> list[Part]:
    """Parts that a push has left alone stay as they were, so that the cache answers them."""
    await context.database.load()
    from subagents.runner.records import find_answer, keep_answer

    owner = (context.caller.guild_id, source.repository and source.repository.key)
    key = f"review parts {json.dumps(owner)}"
    stored = await find_answer(context, key)
    earlier = json.loads(stored[1]) if stored else []
    parts = await asyncio.to_thread(into_parts, pieces, room, earlier)
    latest = [[piece.digest for piece in part.pieces] for part in parts]
    kept = [*latest, *(digests for digests in earlier if digests not in latest)][:_PARTS_KEPT]
    await keep_answer(context, key, "", json.dumps(kept))
    return parts
