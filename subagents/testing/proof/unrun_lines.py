"""Naming the changed lines that no test runs, by the numbers that the change's author sees."""

from collections.abc import Sequence
from dataclasses import replace

from subagents.base.text import readable
from subagents.core.test_run import TestRun
from subagents.git.raw_diff import ABSENT
from subagents.git.renames import ONLY_MOVES, parse_moves
from subagents.testing.proof.change import ProposedChange
from subagents.testing.proof.changed_files import ChangedFile, Replacement, has_code, hunks_between
from subagents.testing.proof.result import Proof, UnrunLines


async def with_unrun_lines(proof: Proof, change: ProposedChange, run: TestRun) -> Proof:
    """Return the proof with what a run has measured, and with the code that it has not."""
    git = change.merged.git
    # The run had the base merged in, which may have shifted the lines of a file.
    shifted = {
        entry.path: entry
        for entry in await git.raw_changes(change.merged.tree, change.head)
        if ABSENT not in (entry.old_mode, entry.mode)
    }
    old_paths = await _old_paths(change)
    unrun = []
    unmeasured = []
    for file in change.files:
        path = readable(file.path)
        lines = run.unrun_lines.get(file.path)
        if lines is None and _may_have_new_code(file) and not change.is_hidden(file.path):
            unmeasured.append(path)
        if not lines:
            continue
        if file.path in old_paths:
            edited = await _lines_edited_in_a_move(change, old_paths[file.path], file)
            lines = tuple(line for line in lines if line in edited)
        entry = shifted.get(file.path)
        hunks = await hunks_between(git, entry.old_id, entry.id) if entry else []
        for first, last in _stretches(lines, file.new.split("\n")):
            unrun.append(UnrunLines(path, _renumbered(first, hunks), _renumbered(last, hunks)))
    unrun_lines = tuple(unrun) if run.unrun_lines else None
    return replace(proof, unrun_lines=unrun_lines, unmeasured_files=tuple(unmeasured))


async def _old_paths(change: ProposedChange) -> dict[str, str]:
    """Return the old path of each file that the change moves, by its new path."""
    if not any(file.is_deleted for file in change.files):
        return {}
    trees = (change.base_commit, change.merged.tree)
    words = await change.merged.git.names("diff-tree", "-r", *ONLY_MOVES, *trees)
    return {new: old for old, new in parse_moves(words)}


async def _lines_edited_in_a_move(
    change: ProposedChange, old_path: str, file: ChangedFile
) -> set[int]:
    """Return the lines of a moved file that it did not have at its old path."""
    old_blob = f"{change.base_commit}:{old_path}"
    hunks = await hunks_between(change.merged.git, old_blob, file.entry.id)
    return {line for hunk in hunks for line in hunk.new}


def _may_have_new_code(file: ChangedFile) -> bool:
    if file.is_deleted or file.path.endswith((".pyi", ".d.ts")):
        return False
    return file.is_code and file.changes_code and bool(file.new_code_lines or not file.is_read)


def _stretches(unrun: Sequence[int], text: Sequence[str]) -> list[tuple[int, int]]:
    """Return the ends of each run of lines. A comment or a blank line does not end one."""
    stretches: list[tuple[int, int]] = []
    for line in unrun:
        first, last = stretches[-1] if stretches else (0, 0)
        if stretches and not any(map(has_code, text[last : line - 1])):
            stretches[-1] = (first, line)
        else:
            stretches.append((line, line))
    return stretches


def _renumbered(line: int, hunks: Sequence[Replacement]) -> int:
    above = (hunk for hunk in hunks if hunk.old.stop <= line)
    return line + sum(len(hunk.new) - len(hunk.old) for hunk in above)
