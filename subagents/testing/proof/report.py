"""Proving a change, as `gofer prove`, `/prove` and the `prove` tool do."""

from dataclasses import dataclass, replace
from functools import partial

from subagents.base.errors import LimitError
from subagents.base.text import listed, readable
from subagents.checkouts.topic import TopicWork
from subagents.core.outcome import Outcome, run_step
from subagents.core.test_run import TestRun
from subagents.engine import Context
from subagents.forges.hosts import pull_sign_of
from subagents.forges.pages import reference_at
from subagents.inputs.diffs.source import DiffRequest
from subagents.testing.choosing import tests_gone, without_parameters
from subagents.testing.consent import consent_is_given
from subagents.testing.paths import files_named_in, sets_up_tests
from subagents.testing.proof.change import ProposedChange, open_named_change
from subagents.testing.proof.evidence import ALL_OF_THEM, Evidence, EvidenceSearch
from subagents.testing.proof.others import test_with_other_pulls
from subagents.testing.proof.result import TODAYS, MissingName, Proof
from subagents.testing.proof.runs import ProofRuns
from subagents.testing.proof.suite import SuiteResult, changed_tests, run_suite
from subagents.testing.proof.unrun_lines import with_unrun_lines
from subagents.testing.runs import commands_for

TOOL = "prove"
_LONGEST_PATH_LIST = 200


@dataclass(frozen=True, kw_only=True)
class ProofRequest:
    """The change to prove, named as for a review."""

    repo: str | None = None
    changes: str | None = None
    # This replaces the operator's test command. Only the terminal may give one.
    run: str | None = None


async def prove(context: Context, request: ProofRequest) -> Outcome[Proof]:
    """Prove the change that a request names, as one step."""
    return await run_step(context, TOOL, partial(_prove_named, request=request))


async def _prove_named(context: Context, request: ProofRequest) -> Proof:
    naming = DiffRequest(repo=request.repo, changes=request.changes)
    async with open_named_change(context, naming, TOOL, run=request.run) as named:
        runs = ProofRuns(context, named.proposed, consent_is_given)
        proof = await _prove(context, runs)
        if named.changes.source == "range":
            proof = replace(proof, pull=named.changes.pull, commit=named.changes.head)
        if proof.has_passed:
            others = await test_with_other_pulls(context, named, runs.passing_tests)
            proof = replace(proof, others=others)
        return proof


async def prove_work(context: Context, work: TopicWork, tree: str, base: str) -> Proof:
    """Prove Gofer's own work, whose files are `tree`, on the commit `base` of its base branch."""
    topic = work.topic
    name = work.source.name
    change = await ProposedChange.of(
        context,
        work,
        commands_for(context.settings, work.source, None),
        head=await work.git.commit_tree(tree, *topic.parents),
        base=base,
        subject=name + reference_at(topic.url, topic.pull)
        if topic.pull
        else f"The change in {name}",
        base_name=TODAYS + topic.base if topic.base else "its base",
    )
    async with context.step(TOOL) as step:
        return await _prove(step, ProofRuns(step, change, consent_is_given))


async def _prove(context: Context, runs: ProofRuns) -> Proof:
    """Run all tests with the change and, if they pass, look for one that fails without it."""
    change = runs.change
    proof = Proof(
        verdict="unknown",
        repo=change.merged.git.name,
        subject=change.subject,
        pull_sign=await pull_sign_of(change.merged.git, context.settings),
        base=change.base_name,
        base_commit=change.base_commit,
        needs_test=any(file.changes_code for file in change.files),
    )
    if change.has_conflicts:
        paths = listed(map(readable, change.conflicts), _LONGEST_PATH_LIST) or "a guarded file"
        reason = f"it conflicts with {change.base_name} in {paths}"
        return replace(proof, reason=reason, has_conflicts=True)
    try:
        suite = await run_suite(runs)
        proof = _with_suite(proof, suite, changed_tests(runs, suite.run.ran_tests))
        if suite.state != "passing":
            return proof
        passed = suite.run.passed_tests
        runs.passing_tests = [test for test in suite.run.ran_tests if test in passed]
        proof = await with_unrun_lines(proof, change, suite.run)
        proof = replace(proof, lost_tests=await _lost_tests(runs, suite.run))
        has_untested_files = await change.merged.lacks_changes_since(change.base_commit)
        needs_test = proof.needs_test or bool(proof.lost_tests)
        proof = replace(proof, needs_test=needs_test, has_untested_files=has_untested_files)
        if not proof.needs_test:
            return _excused(proof, change)
        evidence = await EvidenceSearch(runs, suite.run, suite.flaky_tests).search()
    except LimitError as error:
        return replace(proof, reason=str(error))
    return _with_evidence(proof, change, evidence)


def _with_suite(proof: Proof, suite: SuiteResult, own_tests: list[str]) -> Proof:
    run = suite.run
    return replace(
        proof,
        verdict="failing" if suite.state == "failing" else "unknown",
        reason=suite.reason,
        tests=tuple(own_tests),
        flaky_tests=suite.flaky_tests,
        has_passed=suite.state == "passing",
        counts=run.counts,
        failures=suite.failures,
        old_failures=run.base.also_failing if run.base else (),
        lint=run.lint.status if run.lint else None,
    )


def _excused(proof: Proof, change: ProposedChange) -> Proof:
    """Return the proof of a change that has no code."""
    if any(file.changes_tests for file in change.files):
        return replace(proof, verdict="passes_without", reason="it changes tests, and no code")
    return replace(proof, verdict="no_test", reason="it changes no code")


def _with_evidence(proof: Proof, change: ProposedChange, evidence: Evidence) -> Proof:
    """Return the proof with its verdict, once all tests have passed with the change."""
    flaky = tuple(filter(None, evidence.flaky))
    proof = replace(proof, flaky_tests=flaky)
    if ALL_OF_THEM in evidence.proving:
        name = evidence.proving[ALL_OF_THEM]
        why = f" only because {name} is missing" if name else ""
        reason = f"the tests fail without it{why}, and pass with it"
        return replace(proof, verdict="proven", reason=reason)
    if evidence.proving:
        # A test that shows wrong behaviour says more than one that lacks a name.
        tests = sorted(evidence.proving, key=lambda test: evidence.proving[test] is not None)
        names = tuple(MissingName(test, name) for test, name in evidence.proving.items() if name)
        return replace(proof, verdict="proven", tests=tuple(tests), missing_names=names)
    if ALL_OF_THEM in evidence.flaky:
        return replace(proof, reason="the tests are flaky, which proves nothing")
    if set(flaky).intersection(proof.tests):
        return proof
    if evidence.stray_failures:
        stray = evidence.stray_failures[0]
        return replace(proof, reason=f"{stray} fails without it, but does not exist with it")
    if not proof.tests and proof.counts and any(file.changed_definitions for file in change.files):
        reason = "its tests are skipped, or the test command leaves them out"
        return replace(proof, verdict="no_test", reason=reason)
    if evidence.passes_without:
        reason = "" if proof.tests else "no test fails without it"
        return replace(proof, verdict="passes_without", reason=reason)
    if evidence.obstacle:
        return replace(proof, reason=f"its tests did not run without it: {evidence.obstacle}")
    return replace(proof, verdict="no_test", reason="no test fails without it")


async def _lost_tests(runs: ProofRuns, with_it: TestRun) -> tuple[str, ...]:
    """Return the base's tests that no longer run, if the change could have taken any away."""
    change = runs.change
    scripts = files_named_in(change.base.commands.test or "")
    may_lose_tests = any(
        file.removes_a_test or sets_up_tests(file.path) or file.path in scripts
        for file in change.files
    )
    has_skipped_tests = bool(with_it.counts and with_it.counts.skipped)
    if has_skipped_tests:
        edited = (each for file in change.files for each in file.changed_definitions if file.old)
        ran = with_it.ran_tests
        may_lose_tests |= any(not any(map(definition.has_id, ran)) for definition in edited)
    if not (with_it.counts and may_lose_tests):
        return ()
    on_base = await runs.whole(change.base, "running the tests without it")
    edited_tests = changed_tests(runs, with_it.ran_tests)
    edited_names = {_own_name(without_parameters(test)) for test in edited_tests}

    def name_of(test: str) -> str:
        """Return what stays the same if a test only moves, or its parameters vary by themselves."""
        name = _own_name(without_parameters(test))
        return _own_name(test) if name in edited_names else name

    return tuple(tests_gone(on_base.ran_tests, with_it.ran_tests, name_of))


def _own_name(test: str) -> str:
    return test.rpartition("::")[2] if "::" in test else test.rpartition(".")[2]
