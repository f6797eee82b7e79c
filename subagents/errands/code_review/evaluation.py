"""Measures whether a review shows the lines that real reviewers commented on. It asks no model."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import decode
from subagents.engine import Context
from subagents.errands.code_review.findings import ShownLines, findings_prompt
from subagents.errands.code_review.parts import ReviewPart
from subagents.errands.code_review.planning import divide_change
from subagents.git.changes import named_changes
from subagents.git.repository import Repository
from subagents.inputs.diffs.packing import pack
from subagents.inputs.diffs.pull_requests import fetch_commit
from subagents.inputs.diffs.source import DiffSource, read_diff
from subagents.mirrors.mirror import Mirror
from subagents.runner.allowance import Allowance

_DATA_FILE = "positive_samples.json"


@dataclass(frozen=True)
class _ReviewerComment:
    """The lines that a real reviewer commented on."""

    path: str
    side: str
    from_line: int
    to_line: int

    def is_in(self, shown: ShownLines) -> bool:
        """Return whether every line of the comment is among those shown."""
        first, last = sorted((self.from_line, self.to_line))
        return all(line in shown.get(self.path, ()) for line in range(first, last + 1))


@dataclass(frozen=True)
class _ReviewedPull:
    """A pull request in AACR-Bench's file, with that file's field names."""

    githubPrUrl: str
    source_commit: str
    target_commit: str
    comments: list[_ReviewerComment]


@dataclass(frozen=True)
class PullCoverage:
    """How many of one pull request's comments are on lines that a review shows."""

    url: str
    # These count the comments on the diff's new side, and those whose every line is shown.
    comments: int
    shown: int
    shown_when_quick: int


@dataclass(frozen=True)
class ReviewCoverage:
    """The totals of `PullCoverage` over a data set."""

    # These count the pull requests in the data set, and those whose commits are here.
    listed: int
    measured: int
    comments: int
    shown: int
    shown_when_quick: int
    pulls: list[PullCoverage]


async def evaluate_reviews(
    context: Context, folder: Path, progress: Callable[[PullCoverage], None]
) -> ReviewCoverage:
    """Measure each pull request of AACR-Bench at Haiku's prices, and call `progress` after each.

    `folder` is a clone of that data set. Pull requests whose commits are not here are skipped.
    """
    samples = await asyncio.to_thread(_load_samples, folder)
    pulls = []
    for sample in samples:
        source = await _find_sample_source(context, sample)
        if source:
            async with context.step("evaluate") as step:
                pulls.append(await _measure(step, sample, source))
            progress(pulls[-1])
    if not pulls:
        raise GoferError(
            f"No repository here has the commits of any of those {len(samples)} pull requests. "
            "Mirror some of their repositories with gofer repo add."
        )
    return ReviewCoverage(
        listed=len(samples),
        measured=len(pulls),
        comments=sum(pull.comments for pull in pulls),
        shown=sum(pull.shown for pull in pulls),
        shown_when_quick=sum(pull.shown_when_quick for pull in pulls),
        pulls=pulls,
    )


def _load_samples(folder: Path) -> list[_ReviewedPull]:
    file = next(folder.rglob(_DATA_FILE), None)
    if file is None:
        raise UsageError(f"There is no {_DATA_FILE} in {folder}. Name a clone of AACR-Bench.")
    try:
        return TypeAdapter(list[_ReviewedPull]).validate_json(decode(file.read_bytes()))
    except (OSError, ValidationError):
        raise UsageError(f"{file} is not AACR-Bench's list of pull requests.") from None


async def _find_sample_source(context: Context, sample: _ReviewedPull) -> DiffSource | None:
    """Return a sample's diff, from a repository of the same name that has both its commits."""
    commits = (sample.source_commit, sample.target_commit)
    for repository in context.scope.repositories:
        name = repository.name.rpartition("/")[2].removesuffix(".git")
        if f"/{name}/pull/".lower() not in sample.githubPrUrl.lower():
            continue
        if all([await _has_or_fetches(repository, sha) for sha in commits]):
            return DiffSource(repository, await named_changes(repository, "..".join(commits)))
    return None


async def _has_or_fetches(repository: Repository, sha: str) -> bool:
    """Return whether the repository has the commit, once a mirror has tried to fetch it."""
    if await repository.find_commit(sha):
        return True
    return isinstance(repository, Mirror) and bool(await fetch_commit(repository, sha))


async def _measure(context: Context, sample: _ReviewedPull, source: DiffSource) -> PullCoverage:
    """Count the sample's comments whose lines a usual review shows, and a quick one."""
    source, diff = await read_diff(context, source, thorough=True)
    allowance = Allowance(context)
    division = await divide_change(context, source, diff, allowance)
    shown = ReviewPart(division.chosen).shown
    room = allowance.room_in(findings_prompt("", is_pull=True, is_whole=True))
    shown_when_quick = pack(diff, room, numbered=True).shown
    # "right" is the diff's new side, the one whose line numbers a review shows.
    comments = [comment for comment in sample.comments if comment.side == "right"]
    return PullCoverage(
        url=sample.githubPrUrl,
        comments=len(comments),
        shown=sum(comment.is_in(shown) for comment in comments),
        shown_when_quick=sum(comment.is_in(shown_when_quick) for comment in comments),
    )
