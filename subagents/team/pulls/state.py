"""Works out which stage a pull request is in, and when it should be read again."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, Self

from subagents.forges.facts import PROOF_STATUS, CheckState, PullRequest, PullSize, ReviewVerdict
from subagents.git.authors import is_bot
from subagents.team.pulls.protection import MergeObstacle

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
# Later, the pause between two readings is the time without a change, divided by one of these.
_SETTLED_PAUSE_DIVISOR = 4
_UNSETTLED_PAUSE_DIVISOR = 20
_LONGEST_PAUSE = timedelta(days=1)


@dataclass(frozen=True)
class TrialMerge:
    """The result of a trial merge.

    It holds until one of the two `commits` moves. `commits` is None if the size and conflicts came
    from the forge instead.
    """

    commits: tuple[str, str] | None = None
    size: PullSize | None = None
    conflicts: bool | None = None
    # The radar's `VERDICT_FORMAT` when it was tried.
    format: int = 1


@dataclass(frozen=True, kw_only=True)
class PullState:
    """One pull request with its reviews, checks and trial merge. It is stored as JSON."""

    pull: PullRequest
    # The last verdict of each reviewer.
    review_verdicts: tuple[ReviewVerdict, ...]
    checks: CheckState | None
    failing: tuple[str, ...]
    trial: TrialMerge
    read_at: datetime
    # As far as Gofer saw, these are when the facts above last changed, when the stage began, and
    # when each reviewer was asked.
    changed_at: datetime
    since: datetime
    asked_at: dict[str, datetime] = field(default_factory=dict)
    # After a push to a pull request that had checks, new ones are expected until this time.
    checks_by: datetime | None = None
    # The protection of its base is read only once someone has approved.
    obstacle: MergeObstacle | None = None

    @cached_property
    def reviewers(self) -> tuple[str, ...]:
        """Return who was asked to review, and whose objection a push has answered since."""
        return tuple(
            verdict.reviewer
            for verdict in self.review_verdicts
            if verdict.stance == "asked"
            or (verdict.stance == "objects" and verdict.sha != self.pull.head_sha)
        )

    @cached_property
    def stage(self) -> Stage:
        """Return the first stage that applies, from "draft" to "merge"."""
        stances = {
            verdict.stance
            for verdict in self.review_verdicts
            if verdict.reviewer not in self.reviewers
        }
        if self.pull.draft:
            return "draft"
        if self.checks == "failing":
            return "red"
        if self.trial.conflicts:
            return "conflict"
        if "objects" in stances:
            return "sent_back"
        needs_approval = "approves" not in stances and not self.is_being_checked
        if self.reviewers or needs_approval:
            return "review"
        if self.checks == "waiting":
            return "held"
        if self.awaits_results:
            return "checks"
        return self.obstacle.stage if self.obstacle else "merge"

    @property
    def reason(self) -> str | None:
        """Return what the branch's protection has to do with the stage, if anything."""
        if self.obstacle and self.obstacle.stage == self.stage:
            return self.obstacle.reason
        return None

    @property
    def awaits_results(self) -> bool:
        """Return whether checks, or the forge's own verdicts, are under way or about to be."""
        expects_checks = not self.checks and self.checks_by and self.read_at < self.checks_by
        is_undecided = self.trial.conflicts is None or (
            self.obstacle and self.obstacle.is_momentary
        )
        return bool(self.is_being_checked or expects_checks or is_undecided)

    @property
    def failing_in_ci(self) -> list[str]:
        """Return the failing checks without Gofer's proof, whose comment tells the author."""
        return [name for name in self.failing if name != PROOF_STATUS]

    @property
    def is_approved(self) -> bool:
        return any(verdict.stance == "approves" for verdict in self.review_verdicts)

    def members_of(self, reviewer: str) -> list[str]:
        """Return the members of the team `reviewer`, without the pull request's author."""
        members = (
            name
            for verdict in self.review_verdicts
            if verdict.reviewer == reviewer
            for name in verdict.members
        )
        return [name for name in members if name != self.pull.author]

    @property
    def is_being_checked(self) -> bool:
        return self.checks in ("running", "waiting", "cancelled")

    @property
    def is_by_bot(self) -> bool:
        """Return whether a bot opened the pull request."""
        return is_bot(self.pull.author, "")

    def has_changed_recently(self, listed: PullRequest) -> bool:
        """Return whether the forge's list shows a change, or there was one not long ago."""
        return listed != self.pull or self.read_at - self.changed_at < _LIVELY

    def is_due(self, listed: PullRequest, now: datetime) -> bool:
        """Return whether to read the pull request again.

        `listed` is its entry in the forge's list now. A check's result does not show in that list,
        so every pull request is read again: the longer it has been quiet, the less often.
        """
        quiet_time = self.read_at - self.changed_at
        if self.has_changed_recently(listed):
            return True
        is_settled = self.checks in ("passing", None) and self.trial.conflicts is not None
        if self.obstacle and self.obstacle.stage == "checks":
            is_settled = False
        if is_settled:
            pause = min(quiet_time / _SETTLED_PAUSE_DIVISOR, _LONGEST_PAUSE)
        else:
            pause = min(quiet_time / _UNSETTLED_PAUSE_DIVISOR, _LIVELY)
        return now - self.read_at >= pause

    def with_times_from(self, old: Self | None, now: datetime) -> Self:
        """Return this state with its times carried on from the `old` one, if there is one."""
        if old is None:
            requested_at = {
                verdict.reviewer: verdict.at
                for verdict in self.review_verdicts
                if verdict.stance == "asked"
            }
            times = {name: requested_at.get(name) or self.since for name in self.reviewers}
            return replace(self, asked_at=times)
        has_same_verdicts = self.review_verdicts == old.review_verdicts
        is_unchanged = has_same_verdicts and self.pull == old.pull and self.checks == old.checks
        is_pushed = self.pull.head_sha != old.pull.head_sha
        checks_by = now + _LIVELY if is_pushed and old.checks else old.checks_by
        new = replace(self, checks_by=checks_by)
        # A run of the checks interrupts a wait, and does not start another.
        stages = {old.stage, new.stage}
        is_interrupted = "checks" in stages and bool(stages & {"review", "approved", "merge"})
        is_same_wait = old.stage == new.stage or (is_interrupted and has_same_verdicts)
        # A reviewer's wait starts only once the pull request is no longer a draft.
        asked_before = {} if old.pull.draft else old.asked_at
        return replace(
            new,
            changed_at=old.changed_at if is_unchanged else now,
            since=old.since if is_same_wait else now,
            asked_at={name: asked_before.get(name, now) for name in self.reviewers},
        )
