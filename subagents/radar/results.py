"""The lines of work that the radar compares, and the findings that it makes."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from subagents.git.authors import is_bot

_NOT_IN_JSON = {"json": False}
_KEY_LENGTH = 20
# History cannot tell which of two diverged branches was cut from the other, but custom can.
_BASE_BRANCH = re.compile(
    r"main|master|trunk|dev|devel|develop|development|next|staging|integration|production"
    r"|(?:releases?|stable|support|maint|maintenance)(?:[/-]v?\d.*|/.+)?|v?\d+(?:\.\d+)*\.(?:\d+|x)"
)


@dataclass(frozen=True, kw_only=True)
class WorkLine:
    """A line of work: a branch, a pull request from a fork, or what is on someone's machine."""

    kind: Literal["default", "branch", "fork", "snapshot"]
    # The ref identifies the line, and stays the same as the work moves on.
    ref: str
    # The name is the branch's or, for a snapshot, the person's.
    name: str
    # The branch has no remote's name before it, and is None for a snapshot of a detached HEAD.
    branch: str | None
    tip: str
    author: str
    email: str
    updated: datetime
    # This is False for a snapshot whose owner has not agreed to have it run.
    may_run: bool = True

    @property
    def about(self) -> str:
        """The words that follow the line's name in a report, such as "by Ada"."""
        if self.kind == "snapshot":
            return f"unpushed, on {self.branch or 'a detached HEAD'}"
        return "default branch" if self.kind == "default" else f"by {self.author}"

    @cached_property
    def is_by_bot(self) -> bool:
        """Whether a bot wrote the line's last commit."""
        return is_bot(self.author, self.email)

    @cached_property
    def is_base_branch(self) -> bool:
        """Whether work is usually cut from a branch of this name, such as `develop`.

        The guess decides only which line a conflict is reported for.
        """
        return self.kind == "branch" and bool(_BASE_BRANCH.fullmatch(self.branch or ""))


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """Two lines of work that touch the same files, whether or not git can merge them."""

    repo: str
    # The names of the two lines.
    a: str
    b: str
    # The files that both lines touch, and those of them that git cannot merge.
    files: tuple[str, ...]
    conflicts: tuple[str, ...]
    # Whether it is only about crowded files, whose entries stand for it in a list.
    crowded: bool = field(default=False, metadata=_NOT_IN_JSON)
    # The default branch, if it is one of them, comes second.
    sides: tuple[WorkLine, WorkLine] = field(metadata=_NOT_IN_JSON)

    @property
    def is_with_default(self) -> bool:
        return self.sides[1].kind == "default"

    @property
    def bots(self) -> int:
        """How many of its two sides are a bot's."""
        return sum(side.is_by_bot for side in self.sides)

    @property
    def is_among_bots(self) -> bool:
        return self.bots == len(self.sides)

    @property
    def concerns_people(self) -> bool:
        """Whether at least one side is neither a bot's work nor the default branch."""
        sides_without_person = self.bots + self.is_with_default
        return sides_without_person < len(self.sides)

    @property
    def urgency(self) -> tuple[bool, bool, int]:
        """A sort key: conflicts first, then those with the default branch, then people's."""
        return not self.conflicts, not self.is_with_default, self.bots

    @property
    def key(self) -> str:
        """An id for this pair of lines, which stays the same whatever is pushed to them."""
        return key_of_lines(self.sides)


@dataclass(frozen=True)
class UncheckedWork:
    """Work that git could not compare, so that nothing is known of its conflicts."""

    repo: str
    name: str
    reason: str
    # The ref is None if the whole repository could not be checked.
    ref: str | None = field(default=None, metadata=_NOT_IN_JSON)
    # Whether git failed, rather than the work being beyond comparison.
    is_failure: bool = field(default=False, metadata=_NOT_IN_JSON)
    # Where only its merge with one other line is unknown: that line, and the files in question.
    other_ref: str | None = field(default=None, metadata=_NOT_IN_JSON)
    files: tuple[str, ...] = field(default=(), metadata=_NOT_IN_JSON)

    def concerns(self, refs: Collection[str]) -> bool:
        """Return whether this leaves open how the lines with these refs merge with each other."""
        return self.ref in refs and (self.other_ref is None or self.other_ref in refs)


@dataclass(frozen=True, kw_only=True)
class CrowdedFile(UncheckedWork):
    """A file that so many lines change that only some pairs of them were tried.

    Its `name` is its path, and its `reason` says what the trial merges have shown.
    """

    # The names of the lines that change it.
    branches: tuple[str, ...]
    refs: frozenset[str] = field(metadata=_NOT_IN_JSON)
    # The refs of each two of them whose merge has a verdict.
    tried: frozenset[frozenset[str]] = field(metadata=_NOT_IN_JSON)

    def concerns(self, refs: Collection[str]) -> bool:
        """Return whether two of these lines change the file, and were not tried together."""
        changing = self.refs.intersection(refs)
        return len(changing) > 1 and changing not in self.tried


@dataclass(frozen=True)
class UnseenPerson:
    """Someone at work whose machine the radar cannot see, or not all of it."""

    repo: str
    person: str
    reason: str


@dataclass(frozen=True)
class ScanFindings:
    """Everything that the trial merges in one repository have shown."""

    overlaps: tuple[Overlap, ...] = ()
    unchecked: tuple[UncheckedWork, ...] = ()
    # Each line's ref with the name of one that it conflicts with, also through a branch beneath it.
    marks: tuple[tuple[str, str], ...] = ()
    # The refs of each two that conflict, also where only the branch beneath one of them is listed.
    conflicting: frozenset[frozenset[str]] = frozenset()
    # The refs of the lines whose every change the default branch already has.
    landed: frozenset[str] = frozenset()
    # By ref, the files that each of the other lines changes.
    touched: Mapping[str, Collection[str]] = field(default_factory=dict)
    # By ref, the refs of the base branches that it shares commits with, the closest first.
    base_branches: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def conflicts(self) -> list[Overlap]:
        """The overlaps that git cannot merge."""
        return [overlap for overlap in self.overlaps if overlap.conflicts]

    @property
    def crowded_files(self) -> list[CrowdedFile]:
        """The files that too many lines change for every two of them to be tried."""
        return [gap for gap in self.unchecked if isinstance(gap, CrowdedFile)]

    @property
    def compared(self) -> set[str]:
        """The refs of the lines that git could try."""
        untried = {unchecked.ref for unchecked in self.unchecked if not unchecked.other_ref}
        return self.touched.keys() - untried


def key_of_lines(sides: Sequence[WorkLine]) -> str:
    """Return an id for these lines of work, which stays the same whatever is pushed to them."""
    refs = sorted(side.ref for side in sides)
    return hashlib.sha256(ascii(refs).encode()).hexdigest()[:_KEY_LENGTH]
