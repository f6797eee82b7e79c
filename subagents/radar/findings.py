"""The findings made from merge verdicts, in which a conflict that lines share comes once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from subagents.base.text import count, readable
from subagents.radar.footprints import Footprint
from subagents.radar.groups import FileGroups
from subagents.radar.results import CrowdedFile, Overlap, ScanFindings, UncheckedWork, WorkLine
from subagents.radar.verdicts import MergeVerdict

_NEEDS_DRIVER = "both change a file that has a custom merge driver, which Gofer does not run"
_NEEDS_SUBMODULE = "both move a submodule whose commits are not here"


@dataclass(frozen=True)
class LineStack:
    """The files that a line of work has changed, and the lines that it is built on."""

    # The object at each path that it has changed since it left the default branch.
    files: Mapping[str, str]
    # The refs of the lines whose every commit it has.
    rests_on: Sequence[str]
    # By the ref of each base branch, the closest first: what it has changed since it left that.
    since_base_branches: Mapping[str, Footprint]

    @property
    def own_files(self) -> Mapping[str, str]:
        """The files changed since it left its closest base branch, or else the default branch."""
        closest = next(iter(self.since_base_branches.values()), None)
        return closest.files if closest else self.files


def build_findings(
    repo: str,
    stacks: Mapping[str, LineStack],
    verdicts: Mapping[tuple[WorkLine, WorkLine], MergeVerdict],
    file_groups: FileGroups,
) -> ScanFindings:
    """Return the overlaps that the verdicts show, without those that a line has only inherited.

    `stacks` are by ref. In the keys of `verdicts`, the default branch comes second.
    """
    overlaps = []
    verdicts_by_refs = {}
    for (line, other), verdict in verdicts.items():
        if verdict.files:
            overlaps.append(_build_overlap(repo, (line, other), verdict, file_groups))
            verdicts_by_refs[frozenset((line.ref, other.ref))] = verdict

    own_overlaps = []
    unchecked: list[UncheckedWork] = [
        _build_crowded_file(repo, path, refs, verdicts)
        for path, refs in file_groups.refs_by_path.items()
    ]
    marks = []
    for overlap in sorted(overlaps, key=lambda overlap: overlap.urgency):
        verdict = verdicts[overlap.sides]
        is_inherited = False
        for line, other in (overlap.sides, overlap.sides[::-1]):
            if _is_inherited(other, line, stacks, verdicts_by_refs):
                is_inherited = True
            elif overlap.conflicts and line.kind != "default":
                marks.append((line.ref, other.name))
        if verdict.is_undecided:
            unchecked += _explain_undecided(overlap, verdict, file_groups)
        elif not is_inherited:
            own_overlaps.append(overlap)
    conflicting = [refs for refs, verdict in verdicts_by_refs.items() if verdict.conflicts]
    return ScanFindings(
        overlaps=tuple(own_overlaps),
        unchecked=tuple(unchecked),
        marks=tuple(marks),
        conflicting=frozenset(conflicting),
        touched={ref: stack.own_files for ref, stack in stacks.items()},
        base_branches={ref: tuple(stack.since_base_branches) for ref, stack in stacks.items()},
    )


def _build_overlap(
    repo: str, sides: tuple[WorkLine, WorkLine], verdict: MergeVerdict, file_groups: FileGroups
) -> Overlap:
    paths = verdict.conflicts or verdict.files
    return Overlap(
        repo=repo,
        a=sides[0].name,
        b=sides[1].name,
        files=tuple(map(readable, verdict.files)),
        conflicts=tuple(map(readable, verdict.conflicts)),
        crowded=all(path in file_groups.refs_by_path for path in paths),
        sides=sides,
    )


def _build_crowded_file(
    repo: str,
    path: str,
    refs: frozenset[str],
    verdicts: Mapping[tuple[WorkLine, WorkLine], MergeVerdict],
) -> CrowdedFile:
    """Return the one entry for a file that the lines `refs` change, with what was tried."""
    names = []
    tried = set()
    conflict_count = 0
    default_conflict_count = 0
    for (line, other), verdict in verdicts.items():
        if line.ref in refs and other.kind == "default":
            names.append(line.name)
            default_conflict_count += path in verdict.conflicts
        elif line.ref in refs and other.ref in refs and not verdict.is_undecided:
            tried.add(frozenset((line.ref, other.ref)))
            conflict_count += path in verdict.conflicts
    reason = (
        f"{len(refs):,} branches change it, too many to try every pair; "
        f"it conflicts in {conflict_count:,} of {count(len(tried), 'pair')} tried"
    )
    if default_conflict_count:
        branches = count(default_conflict_count, "branch", "branches")
        reason += f", and between the default branch and {branches}"
    return CrowdedFile(
        repo,
        readable(path),
        reason,
        branches=tuple(sorted(names)),
        refs=refs,
        tried=frozenset(tried),
    )


def _explain_undecided(
    overlap: Overlap, verdict: MergeVerdict, file_groups: FileGroups
) -> Iterator[UncheckedWork]:
    """Yield each reason why Gofer cannot tell whether the two sides merge.

    A crowded file needs none, since its own entry counts the pair as not tried.
    """
    line, other = overlap.sides
    crowded = file_groups.shared_by(line.ref, other.ref)
    name = f"{line.name} with {other.name}"
    reasons = {_NEEDS_DRIVER: verdict.needs_driver, _NEEDS_SUBMODULE: verdict.needs_submodule}
    for reason, paths in reasons.items():
        if not crowded.issuperset(paths):
            files = tuple(map(readable, paths))
            yield UncheckedWork(
                overlap.repo, name, reason, line.ref, other_ref=other.ref, files=files
            )


def _is_inherited(
    line: WorkLine,
    other: WorkLine,
    stacks: Mapping[str, LineStack],
    verdicts_by_refs: Mapping[frozenset[str], MergeVerdict],
) -> bool:
    """Return whether `line` overlaps with `other` only through a branch that it is built on."""
    if line.kind == "default":
        return False

    def verdict_with_other(ref: str) -> MergeVerdict:
        return verdicts_by_refs.get(frozenset((ref, other.ref)), MergeVerdict())

    stack = stacks[line.ref]
    verdict = verdict_with_other(line.ref)
    for base_ref, own_changes in stack.since_base_branches.items():
        base_verdict = verdict_with_other(base_ref)
        paths = set(verdict.conflicts or verdict.files)
        base_paths = base_verdict.conflicts if verdict.conflicts else base_verdict.files
        comes_from_base_branch = paths.issubset(base_paths) and paths.isdisjoint(own_changes.files)
        if comes_from_base_branch:
            return True
    # Each pushed branch of a stack has to merge with the default branch, so each is reported.
    if other.kind == "default" and line.kind != "snapshot":
        return False
    for lower_ref in stack.rests_on:
        lower_verdict = verdict_with_other(lower_ref)
        if (lower_verdict.files, lower_verdict.conflicts) != (verdict.files, verdict.conflicts):
            continue
        lower_files = stacks[lower_ref].files
        has_same_contents = all(
            stack.files.get(path) == lower_files.get(path) for path in verdict.files
        )
        if has_same_contents:
            return True
    return False
