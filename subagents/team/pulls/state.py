"""Where one pull request stands."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, Self

from subagents.forges.facts import CheckState, PullRequest, ReviewVerdict, Size
from subagents.git.authors import is_bot
from subagents.team.pulls.protection import Obstacle

Stage = Literal[
    "draft",
    "red",
    "conflict",
    "sent_back",
    "review",
    "held",
    "checks",
    "behind",
    "approved",
    "merge",
]

# For this long after a change, a pull request is read in every round.
_LIVELY = timedelta(minutes=10)


@dataclass(frozen=True)
class Trial:
    """What merging would do. It holds until one of the two commits moves."""

    commits: tuple[str, str] | None = None
    size: Size | None = None
    conflicts: bool | None = None
    # The radar's `FORMAT` when it was tried.
    format: int = 1


@dataclass(frozen=True, kw_only=True)
class PullState:
    pull: PullRequest
    # Each reviewer's last.
    review_verdicts: tuple[ReviewVerdict, ...]
    checks: CheckState | None
    failing: tuple[str, ...]
    trial: Trial
    read_at: datetime
    # As far as Gofer saw: when any of that last changed, the stage began, and each was asked.
    changed_at: datetime
    since: datetime
    asked_at: dict[str, datetime] = field(default_factory=dict)
    # After a push to one that had checks, their absence means until then that they are to come.
    checks_by: datetime | None = None
    # The protection of its base is read only once someone has approved.
    obstacle: Obstacle | None = None

    @cached_property
    def reviewers(self) -> tuple[str, ...]:
        """Those who were asked, and those whose objection has been answered by a push."""
        return tuple(
            one.reviewer
            for one in self.review_verdicts
            if one.stance == "asked" or (one.stance == "objects" and one.sha != self.pull.head_sha)
        )

    @cached_property
    def stage(self) -> Stage:
        stances = {one.stance for one in self.review_verdicts if one.reviewer not in self.reviewers}
        first_that_holds: dict[Stage, object] = {
            "draft": self.pull.draft,
            "red": self.checks == "failing",
            "conflict": self.trial.conflicts,
            "sent_back": "objects" in stances,
            "review": self.reviewers or not ("approves" in stances or self.is_being_checked),
            "held": self.checks == "waiting",
            "checks": self.awaits_results,
        }
        last: Stage = self.obstacle.stage if self.obstacle else "merge"
        return next((stage for stage, holds in first_that_holds.items() if holds), last)

    @property
    def reason(self) -> str | None:
        """Return what the branch's protection has to do with the stage, if anything."""
        if self.obstacle and self.obstacle.stage == self.stage:
            return self.obstacle.reason
        return None

    @property
    def awaits_results(self) -> bool:
        """Return whether checks, or the forge's own verdicts, are under way or about to be."""
        are_to_come = not self.checks and self.checks_by and self.read_at < self.checks_by
        is_undecided = self.trial.conflicts is None or (
            self.obstacle and self.obstacle.is_momentary
        )
        return bool(self.is_being_checked or are_to_come or is_undecided)

    @property
    def is_approved(self) -> bool:
        return any(one.stance == "approves" for one in self.review_verdicts)

    def members_of(self, reviewer: str) -> list[str]:
        """Return the accounts that a request to a team asks, which the author's is not among."""
        members = (
            name for one in self.review_verdicts if one.reviewer == reviewer for name in one.members
        )
        return [name for name in members if name != self.pull.author]

    @property
    def is_being_checked(self) -> bool:
        return self.checks in ("running", "waiting", "cancelled")

    @property
    def is_bots(self) -> bool:
        return is_bot(self.pull.author, "")

    def is_lively(self, listed: PullRequest) -> bool:
        return listed != self.pull or self.read_at - self.changed_at < _LIVELY

    def is_due(self, listed: PullRequest, now: datetime) -> bool:
        """A check's result does not show in the list, so all are read again, the quiet seldom."""
        quiet = self.read_at - self.changed_at
        if self.is_lively(listed):
            return True
        is_settled = self.checks in ("passing", None) and self.trial.conflicts is not None
        if self.obstacle and self.obstacle.stage == "checks":
            is_settled = False
        pause = min(quiet / 4, timedelta(days=1)) if is_settled else min(quiet / 20, _LIVELY)
        return now - self.read_at >= pause

    def following(self, old: Self | None, now: datetime) -> Self:
        """With its times carried on from the reading before."""
        if old is None:
            asked = {one.reviewer: one.at for one in self.review_verdicts if one.stance == "asked"}
            times = {name: asked.get(name) or self.since for name in self.reviewers}
            return replace(self, asked_at=times)
        is_same = (self.pull, self.review_verdicts, self.checks) == (
            old.pull,
            old.review_verdicts,
            old.checks,
        )
        is_pushed = self.pull.head_sha != old.pull.head_sha
        new = replace(self, checks_by=now + _LIVELY if is_pushed and old.checks else old.checks_by)
        # A run of the checks interrupts a wait, and does not start another.
        stages = {old.stage, new.stage}
        is_interrupted = "checks" in stages and bool(stages & {"review", "approved", "merge"})
        goes_on = len(stages) == 1 or (
            is_interrupted and self.review_verdicts == old.review_verdicts
        )
        return replace(
            new,
            changed_at=old.changed_at if is_same else now,
            since=old.since if goes_on else now,
            asked_at={
                name: now if old.pull.draft else old.asked_at.get(name, now)
                for name in self.reviewers
            },
        )
