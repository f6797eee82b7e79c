"""Turning verdicts into findings, in which a conflict that several lines share comes once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from subagents.base.text import readable
from subagents.radar.footprints import Footprint
from subagents.radar.results import Line, Overlap, ScanFindings, Unchecked
from subagents.radar.verdicts import MergeVerdict

_NEEDS_DRIVER = "both change a file that has a custom merge driver, which Gofer does not run"
_NEEDS_SUBMODULE = "both move a submodule whose commits are not here"


@dataclass(frozen=True)
class Stack:
    """What a line of work is built on."""

    # The object at each path that it has changed since it left the default branch.
    files: Mapping[str, str]
    # The refs of the lines whose every commit it has.
    rests_on: Sequence[str]
    # By the ref of each base branch, the closest first: what it has changed since it left that.
    since_base_branches: Mapping[str, Footprint]

    @property
    def own_files(self) -> Mapping[str, str]:
        return next((since.files for since in self.since_base_branches.values()), self.files)


def findings_of(
    repo: str, stacks: Mapping[str, Stack], verdicts: Mapping[tuple[Line, Line], MergeVerdict]
) -> ScanFindings:
    """`stacks` are by ref. In the keys of `verdicts`, the default branch comes second."""
    meeting = {sides: verdict for sides, verdict in verdicts.items() if verdict.files}
    by_refs = {frozenset((a.ref, b.ref)): verdict for (a, b), verdict in meeting.items()}
    overlaps = [_overlap(repo, sides, verdict) for sides, verdict in meeting.items()]
    listed = []
    unchecked: list[Unchecked] = []
    marks = []
    for overlap in sorted(overlaps, key=lambda one: one.urgency):
        verdict = meeting[overlap.sides]
        is_own = True
        for line, other in (overlap.sides, overlap.sides[::-1]):
            if _is_inherited(other, line, stacks, by_refs):
                is_own = False
            elif overlap.conflicts and line.kind != "default":
                marks.append((line.ref, other.name))
        if verdict.is_undecided:
            unchecked += _undecided(overlap, verdict)
        elif is_own:
            listed.append(overlap)
    return ScanFindings(
        overlaps=tuple(listed),
        unchecked=tuple(unchecked),
        marks=tuple(marks),
        conflicting=frozenset(refs for refs, verdict in by_refs.items() if verdict.conflicts),
        touched={ref: stack.own_files for ref, stack in stacks.items()},
        base_branches={ref: tuple(stack.since_base_branches) for ref, stack in stacks.items()},
    )


def _overlap(repo: str, sides: tuple[Line, Line], verdict: MergeVerdict) -> Overlap:
    return Overlap(
        repo=repo,
        a=sides[0].name,
        b=sides[1].name,
        files=tuple(map(readable, verdict.files)),
        conflicts=tuple(map(readable, verdict.conflicts)),
        sides=sides,
    )


def _undecided(overlap: Overlap, verdict: MergeVerdict) -> Iterator[Unchecked]:
    one, other = overlap.sides
    name = f"{one.name} with {other.name}"
    reasons = {_NEEDS_DRIVER: verdict.needs_driver, _NEEDS_SUBMODULE: verdict.needs_submodule}
    for reason, paths in reasons.items():
        if paths:
            files = tuple(map(readable, paths))
            yield Unchecked(overlap.repo, name, reason, one.ref, other_ref=other.ref, files=files)


def _is_inherited(
    line: Line,
    other: Line,
    stacks: Mapping[str, Stack],
    by_refs: Mapping[frozenset[str], MergeVerdict],
) -> bool:
    """Whether `line` meets `other` only through a branch that it is built on."""
    if line.kind == "default":
        return False
    stack = stacks[line.ref]
    verdict = by_refs[frozenset((line.ref, other.ref))]
    for base, own in stack.since_base_branches.items():
        theirs = by_refs.get(frozenset((base, other.ref)), MergeVerdict())
        paths = set(verdict.conflicts or verdict.files)
        is_bases_too = paths.issubset(theirs.conflicts if verdict.conflicts else theirs.files)
        if is_bases_too and paths.isdisjoint(own.files):
            return True
    if other.kind == "default" and line.kind != "snapshot":
        return False
    for under in stack.rests_on:
        theirs = by_refs.get(frozenset((under, other.ref)), MergeVerdict())
        is_same = (theirs.files, theirs.conflicts) == (verdict.files, verdict.conflicts)
        files = stacks[under].files
        if is_same and all(stack.files.get(path) == files.get(path) for path in verdict.files):
            return True
    return False
