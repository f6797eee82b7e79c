"""How much of what real reviewers commented on a review would be shown. It asks no model."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import decode
from subagents.engine import Context
from subagents.errands.code_review.findings import Shown, findings_prompt
from subagents.errands.code_review.parts import Part
from subagents.errands.code_review.planning import cut_up
from subagents.git.changes import named_changes
from subagents.inputs.diffs.packing import pack
from subagents.inputs.diffs.pull_requests import fetch_commit
from subagents.inputs.diffs.source import DiffSource, read_diff
from subagents.mirrors.mirror import Mirror
from subagents.runner.allowance import Allowance

_DATA_FILE = "positive_samples.json"


@dataclass(frozen=True)
class _Remark:
    path: str
    side: str
    from_line: int
    to_line: int

    def is_in(self, shown: Shown) -> bool:
        first, last = sorted((self.from_line, self.to_line))
        return all(line in shown.get(self.path, ()) for line in range(first, last + 1))


@dataclass(frozen=True)
class _ReviewedPull:
    githubPrUrl: str
    source_commit: str
    target_commit: str
    comments: list[_Remark]


@dataclass(frozen=True)
class PullCoverage:
    url: str
    # Those on the new side of the diff, and those of them whose every line is shown.
    comments: int
    shown: int
    shown_when_quick: int


@dataclass(frozen=True)
class ReviewCoverage:
    # In the data set, and those of them whose commits are here.
    listed: int
    measured: int
    comments: int
    shown: int
    shown_when_quick: int
    pulls: list[PullCoverage]


async def evaluate_reviews(
    context: Context, folder: Path, progress: Callable[[PullCoverage], None]
) -> ReviewCoverage:
    """At Haiku's prices, on AACR-Bench's layout."""
    samples = await asyncio.to_thread(_samples, folder)
    pulls = []
    for sample in samples:
        source = await _source_of(context, sample)
        if source:
            async with context.step("evaluate") as step:
                pulls.append(await _measure(step, sample, source))
            progress(pulls[-1])
    if not pulls:
        raise GoferError(
            f"No repository here has the commits of any of those {len(samples)} pull requests. "
            "Mirror some of their repositories with gofer repo add."
        )
    names = ("comments", "shown", "shown_when_quick")
    totals = {name: sum(getattr(pull, name) for pull in pulls) for name in names}
    return ReviewCoverage(listed=len(samples), measured=len(pulls), pulls=pulls, **totals)


def _samples(folder: Path) -> list[_ReviewedPull]:
    file = next(folder.rglob(_DATA_FILE), None)
    if file is None:
        raise UsageError(f"There is no {_DATA_FILE} in {folder}. Name a clone of AACR-Bench.")
    try:
        return TypeAdapter(list[_ReviewedPull]).validate_json(decode(file.read_bytes()))
    except (OSError, ValidationError):
        raise UsageError(f"{file} is not AACR-Bench's list of pull requests.") from None


async def _source_of(context: Context, sample: _ReviewedPull) -> DiffSource | None:
    ends = (sample.source_commit, sample.target_commit)
    for one in context.scope.repositories:
        name = one.name.rpartition("/")[2].removesuffix(".git")
        if f"/{name}/pull/".lower() not in sample.githubPrUrl.lower():
            continue
        found = [
            await one.find_commit(sha) or (isinstance(one, Mirror) and await fetch_commit(one, sha))
            for sha in ends
        ]
        if all(found):
            return DiffSource(one, await named_changes(one, "..".join(ends)))
    return None


async def _measure(context: Context, sample: _ReviewedPull, source: DiffSource) -> PullCoverage:
    (source, diff) = await read_diff(context, source, thorough=True)
    cent = Allowance(context)
    whole = Part((await cut_up(context, source, diff, cent)).chosen).shown
    room = cent.room_in(findings_prompt("", is_pull=True, is_whole=True))
    quick = pack(diff, room, numbered=True).shown
    remarks = [one for one in sample.comments if one.side == "right"]
    counts = (sum(one.is_in(shown) for one in remarks) for shown in (whole, quick))
    return PullCoverage(sample.githubPrUrl, len(remarks), *counts)
