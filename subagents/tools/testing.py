"""The `run_tests`, `flaky` and `prove` tools, which run a repository's tests."""

from dataclasses import dataclass, field, replace
from functools import partial
from textwrap import indent

from subagents.admin.asking import admin_agrees
from subagents.base.errors import GoferError, UsageError
from subagents.base.serial import to_json
from subagents.base.text import both_ends
from subagents.checkouts.in_place import InPlaceTopic
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.topic import Topic, TopicWork
from subagents.core.test_run import TestRun
from subagents.engine import Context
from subagents.inputs.logs.command_output import failure_first, without_progress
from subagents.permissions import Action
from subagents.testing.choosing import typed_tests
from subagents.testing.comparison import compared_with_base
from subagents.testing.consent import require_testing
from subagents.testing.flaky.diagnosis import Diagnosis
from subagents.testing.flaky.report import find_flaky_tests, recall_diagnosis
from subagents.testing.proof.report import ProofRequest, prove, prove_work
from subagents.testing.runners.harness import Selection
from subagents.testing.runs import TestedTree, commands_for
from subagents.testing.steps import AskForNetwork
from subagents.tools.execution import authorize
from subagents.tools.formatting import FormatReport, format_work
from subagents.tools.in_repository import InRepository
from subagents.tools.tool import Tool

# Of the output of tests that passed, the agent gets about this many characters.
_PASSING_OUTPUT_LENGTH = 1000
_FAILING_OUTPUT_LENGTH = 12_000
_LONGEST_LINT_OUTPUT = 4000
_MOST_FAILURES_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class RunTestsCall(InRepository):
    tests: tuple[str, ...] = field(default=(), metadata={"description": "IDs, to run only these."})


@dataclass(frozen=True, kw_only=True)
class FlakyCall(InRepository):
    test: str = field(default="", metadata={"description": "An ID. Leave out to hunt for any."})
    to_fix: bool = field(
        default=False, metadata={"description": "Have run_tests check that you have mended it."}
    )


@dataclass(frozen=True, kw_only=True)
class ProveCall(InRepository):
    changes: str = field(
        default="",
        metadata={"description": "A branch, a commit, a..b or #12. Leave out for your own edits."},
    )


async def _open_work(
    context: Context, call: InRepository, tool: str, summary: str
) -> tuple[TopicWork, AskForNetwork]:
    """Get consent to run tests. Return the work, and the question that a fork's `setup` needs."""
    assert context.workbench
    repository = await call.repository(context)
    commands = commands_for(context.settings, repository, None)
    await authorize(context, Action(tool), f"{summary} of {repository.name}", commands.script)
    question = f"let a fork's code use the network in {repository.name}"
    may_connect = partial(admin_agrees, context, tool, question, commands.setup or "")
    return await context.workbench.work_in(repository), may_connect


async def _run_tests(context: Context, call: RunTestsCall) -> str:
    """Run the `run_tests` tool: return the verdict, and then the failure or the output's ends.

    The work is formatted first, so that what is tested is what will be committed. Files that have
    passed already are not tested again. Raises GoferError unless the tests pass.
    """
    tests = typed_tests(call.tests)
    work, may_connect = await _open_work(context, call, "run_tests", "Run the tests")
    formatting = await format_work(context, work)
    tested = TestedTree.of(context, work, await work.tree_to_test())
    if tests:
        tested = replace(tested, selection=Selection(tests=tests), reproductions=())
    result = await tested.result()
    if result.status != "passed":
        sandbox = context.engine.sandbox
        start = work.topic.start
        name = _base_name(work.topic)
        result = await tested.run(sandbox, may_connect)
        result = await compared_with_base(
            tested, result, sandbox, may_connect, commit=start, name=name
        )
    counts = f"{result.counts}." if result.counts else ""
    verdict = " ".join(filter(None, [f"{result}.", counts, describe_left_out(work.left_out)]))
    notes = _describe_format_and_lint(context, formatting, result)
    if tests:
        notes.append("Only the chosen tests ran, so the change still counts as untested.")
    if result.status != "passed":
        raise GoferError("\n".join([verdict, *_describe_failures(context, result), *notes]))
    output = both_ends(without_progress(result.output), _PASSING_OUTPUT_LENGTH)
    if notes and output:
        notes.append("The tests printed:")
    return "\n".join([verdict, *notes, output])


def _base_name(topic: Topic) -> str:
    """Return the branch on which the work began, or else its first commit."""
    branch = topic.base
    if isinstance(topic, InPlaceTopic) and topic.start == topic.head:
        branch = topic.on
    return branch or topic.start[:7]


def _describe_failures(context: Context, result: TestRun) -> list[str]:
    """Return the failed tests with their assertions, and the output if any failure is new."""
    lines = []
    for failure in result.failures_new_first[:_MOST_FAILURES_NAMED]:
        lines.append(f"Failed: {result.title_of(failure)}")
        lines.append(indent(failure.message, "  "))
    if not result.fails_only_as_base_does:
        lines.append(failure_first(result.output, context.redact, _FAILING_OUTPUT_LENGTH))
    return [line for line in lines if line]


def _describe_format_and_lint(
    context: Context, formatting: FormatReport, tests: TestRun
) -> list[str]:
    """Return what the formatter and the linter did, with the output of each that failed."""
    notes = [str(formatting), both_ends(formatting.output, _LONGEST_LINT_OUTPUT)]
    if tests.lint:
        notes.append(f"{tests.lint_summary}.")
        if tests.lint.status != "passed":
            notes.append(failure_first(tests.lint.output, context.redact, _LONGEST_LINT_OUTPUT))
    return [note for note in notes if note]


async def _flaky(context: Context, call: FlakyCall) -> str:
    """Run the `flaky` tool: return each verdict, with the command that reproduces it.

    With `to_fix`, the work's tests then pass only if those reproductions no longer fail.
    """
    assert context.workbench
    test = typed_tests([call.test])[0] if call.test.strip() else None
    await require_testing(context, "flaky")
    work, may_connect = await _open_work(context, call, "flaky", "Look for flaky tests")
    tested = TestedTree.of(context, work, await work.tree_to_test())
    known = await recall_diagnosis(tested, test) if test else None
    if known:
        lines = []
        diagnoses: tuple[Diagnosis, ...] = (known,)
    else:
        report = await find_flaky_tests(context, tested, test, may_connect)
        lines = [report.summary]
        diagnoses = report.tests
    for diagnosis in diagnoses:
        lines.append(f"{diagnosis.id}: {diagnosis.verdict}. {diagnosis.reason}")
        lines += [indent(diagnosis.message, "  "), f"Command: {diagnosis.command}"]
        if call.to_fix and diagnosis.reproduction:
            work.topic.reproductions[diagnosis.id] = to_json(diagnosis.reproduction)
            work.topic.is_kept = True
            await context.workbench.store.save(work)
            lines.append("From now on, run_tests passes only if this reproduction does.")
    return "\n".join(filter(None, lines))


async def _prove(context: Context, call: ProveCall) -> str:
    """Run the `prove` tool: return the verdict and its facts, as people get them."""
    assert context.workbench
    await require_testing(context, "prove")
    repository = await call.repository(context)
    script = commands_for(context.settings, repository, None).script
    await authorize(context, Action("prove"), f"Prove a change in {repository.name}", script)
    changes = call.changes.strip() or None
    work = context.workbench.own.get(repository.folder_in(context.settings.workspace))
    if changes or not work:
        outcome = await prove(context, ProofRequest(repo=repository.name, changes=changes))
        return "\n".join([f"{outcome.result.verdict}: {outcome.result}", *outcome.notices])
    if work.topic.is_from_fork:
        raise UsageError("This work holds a fork's code. Name its pull request in changes.")
    base = await work.find_base()
    proof = await prove_work(context, work, await work.snapshot(), base)
    return f"{proof.verdict}: {proof}"


RUN_TESTS = Tool(
    name="run_tests",
    description="Run a repository's tests on its files as they are now. Do so after a change.",
    arguments=RunTestsCall,
    function=_run_tests,
    authorizes=True,
)
FLAKY = Tool(
    name="flaky",
    description="Find why a test both passes and fails, by running it in several ways. Slow.",
    arguments=FlakyCall,
    function=_flaky,
    authorizes=True,
)
PROVE = Tool(
    name="prove",
    description="Show whether a change is safe to merge: whether a test fails without it, and "
    "all pass with it on today's base. It runs the tests in a sandbox, and changes no file.",
    arguments=ProveCall,
    function=_prove,
    authorizes=True,
)
