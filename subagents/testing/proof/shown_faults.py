"""Deciding whether a new test shows that a change has a fault."""

import re
from dataclasses import dataclass, replace

from subagents.base.syntax import parse
from subagents.core.test_run import TestFailure, TestRun
from subagents.engine import Context
from subagents.git.queries import read_blob
from subagents.git.raw_diff import ABSENT, REGULAR, RawEntry
from subagents.testing.consent import consent_is_given
from subagents.testing.paths import tree_with_entries
from subagents.testing.proof.change import ProposedChange
from subagents.testing.proof.definitions import definitions_in, is_in_file
from subagents.testing.proof.missing_names import missing_name
from subagents.testing.proof.runs import ProofRuns, with_only
from subagents.testing.proof.suite import cause_of
from subagents.testing.runs import TestedTree

_REPEATS = 2
# The runners of these languages can be given a file. For any other, the whole command runs.
_CHOSEN_BY_FILE = re.compile(r"\.(?:py|[cm]?[jt]sx?)$")
_ASSERTION = re.compile(
    r"Assertion|^assert\b|^(?:Error: )?expect\(|^expected .+ to |^Expected values"
    r"|^Failed: (?!Timeout)|ComparisonFailure|assertion .*failed"
    r"|^\w+_test\.go:\d+: |^(?:Missing expected|Got unwanted) exception|^The expression evaluated",
    re.MULTILINE,
)


@dataclass(frozen=True)
class FaultTest:
    """A new test file, and the line of the change that it is meant to show a fault in."""

    path: str
    source: str
    faulty_path: str
    faulty_line: int


async def why_no_fault_is_shown(
    context: Context, change: ProposedChange, test: FaultTest
) -> tuple[str | None, str]:
    """Run a test on both sides. Return why it shows no fault, or None, and how it failed."""
    runs = ProofRuns(context, change, consent_is_given)
    with_it = await _with_test(change.merged, change.head, test)
    watched = await _lines_of_faulty_function(change, test)
    measured = replace(with_it, measured={test.faulty_path: watched} if watched else {})
    [run] = await runs.afresh([measured], "running the test for a finding")
    failures = _failures_of(test, run)
    if not failures:
        definitions = definitions_in(test.path, test.source)
        if any(is_in_file(each, test.path, definitions) for each in run.passed_tests):
            return "The test passes with the change.", ""
        return f"The test did not run: {cause_of(run)}", run.output
    output = "\n".join(f"{failure.id}: {failure.message}" for failure in failures)
    changed_code = {file.path for file in change.files if file.changes_code}
    failures = [
        failure
        for failure in failures
        if _ASSERTION.search(failure.message) or changed_code.intersection(failure.files)
    ]
    if not failures:
        return "The test fails by an error of its own.", output
    # Otherwise any failing test would do for new code, and so would one that reads the source.
    if test.faulty_path in run.unrun_lines and not run.reached_files:
        return f"The test does not run the function at line {test.faulty_line}.", output

    without_it = await _with_test(change.base, change.base_commit, test)
    repeats = await runs.afresh([with_it, without_it] * _REPEATS, "confirming the test")
    steady = {failure.id for failure in failures}
    steady.intersection_update(*(each.failed_tests for each in repeats[0::2]))
    if not steady:
        return "The test is flaky.", output
    on_base = repeats[1::2]
    if steady.intersection(*(each.passed_tests for each in on_base)):
        return None, output
    if not all(_lacks_the_code(change, steady, each) for each in on_base):
        return "The test does not pass without the change either.", output
    return None, output


async def _lines_of_faulty_function(change: ProposedChange, test: FaultTest) -> list[int]:
    """Return the lines of the body of the outermost function that holds the fault, if one does."""
    blob = await read_blob(change.merged.git.git, change.head, test.faulty_path)
    node = parse(test.faulty_path, (blob or b"").decode(errors="replace"))
    row = test.faulty_line - 1
    while node:
        body = node.child_by_field_name("body")
        if body and ("function" in node.type or "method" in node.type):
            inner = body.named_children or [body]
            return list(range(inner[0].start_point.row + 1, inner[-1].end_point.row + 2))
        around = (
            each
            for each in node.named_children
            if each.start_point.row <= row <= each.end_point.row
        )
        node = next(around, None)
    return []


async def _with_test(tested: TestedTree, commit: str, test: FaultTest) -> TestedTree:
    """Return the files of `commit` with the test added, set to run just that if they can be."""
    git = tested.git
    blob = await git.git("hash-object", "-w", "--stdin", stdin=test.source.encode(errors="replace"))
    entry = RawEntry(test.path, ABSENT, "", REGULAR[0], blob.text)
    tested = replace(tested, tree=await tree_with_entries(git, commit, [entry]))
    commands = tested.commands
    is_choosable = _CHOSEN_BY_FILE.search(test.path) and not (commands.report or commands.test_only)
    return with_only(tested, [test.path] if is_choosable else [])


def _failures_of(test: FaultTest, run: TestRun) -> list[TestFailure]:
    """Return the failures of the file's own tests, which leaves out a failure to load it."""
    definitions = definitions_in(test.path, test.source)
    return [
        failure
        for failure in run.failures
        if is_in_file(failure.id, test.path, definitions)
        and any(definition.has_id(failure.id) for definition in definitions)
        and (failure.id not in (test.path, test.path.removesuffix(".py").replace("/", ".")))
        and not run.has_stopped_early
    ]


def _lacks_the_code(change: ProposedChange, tests: set[str], on_base: TestRun) -> bool:
    """Return whether some tests cannot run on the base, for want of a name in the change."""
    own = [failure.message for failure in on_base.failures if failure.id in tests]
    complaints = own or [on_base.output]
    return on_base.status == "failed" and all(
        missing_name(each, change.files) for each in complaints
    )
