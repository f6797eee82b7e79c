"""A search for flaky tests, from its request to its verdicts."""

from dataclasses import dataclass, field
from functools import partial

from pydantic import TypeAdapter

from subagents.base.errors import GoferError, LimitError, UsageError
from subagents.base.text import count
from subagents.checkouts.repo_settings import settings_of
from subagents.core.outcome import Outcome, run_step
from subagents.core.test_run import Reproduction, TestRun
from subagents.engine import Context
from subagents.store.base import now
from subagents.testing.choosing import typed_tests
from subagents.testing.consent import consent_is_given
from subagents.testing.flaky.causes import Cause, CauseSearch, first_experiments
from subagents.testing.flaky.diagnosis import Diagnosis, command_to_reproduce
from subagents.testing.flaky.experiments import Experiment, Experiments
from subagents.testing.flaky.hunt import hunt
from subagents.testing.history import TestHistory, change_history, read_history
from subagents.testing.report import TestRequest, open_requested_tree
from subagents.testing.runs import TestedTree
from subagents.testing.search_limits import SearchLimits
from subagents.testing.steps import CANNOT_CHOOSE, AskForNetwork

TOOL = "flaky"
_DIAGNOSIS_JSON = TypeAdapter(Diagnosis)
# A longer list of tests is not shown in a command. The whole suite stands in for it.
_MOST_TESTS_IN_A_COMMAND = 20
_MOST_EXAMINED = 20


@dataclass(frozen=True, kw_only=True)
class FlakyRequest:
    """The repository and the test to examine. With no test, the whole suite is hunted through."""

    repo: str | None = None
    test: str | None = None
    rev: str | None = None
    # This replaces the operator's test command. Only the terminal may give one.
    run: str | None = None


@dataclass(frozen=True, kw_only=True)
class FlakyReport:
    """The verdict on each test that was examined."""

    repo: str
    tests: tuple[Diagnosis, ...]
    runs: int
    # How many tests a hunt went through. This is None if one test was asked about.
    hunted: int | None = None
    # The tests that failed in a hunt, which a cap left without a verdict, and that cap.
    unexamined: tuple[str, ...] = ()
    limit: str | None = None
    # How each run of a hunt ended that failed, or did not finish, with no test to blame.
    crashes: tuple[str, ...] = ()
    # The revision that was asked for, where a fix would go.
    rev: str | None = field(default=None, metadata={"json": False})

    @property
    def summary(self) -> str:
        """Return the sentences that say how much was looked at."""
        runs = count(self.runs, "test run")
        if self.hunted is None:
            return f"It took {runs}."
        summary = f"The hunt through {count(self.hunted, 'test')} took {runs}."
        if self.unexamined:
            summary += f" {count(len(self.unexamined), 'more test')} failed in it. {self.limit}"
        if self.crashes:
            summary += (
                f" In {count(len(self.crashes), 'run')}, no test was named: {self.crashes[0]}."
            )
        return summary


async def flaky(context: Context, request: FlakyRequest) -> Outcome[FlakyReport]:
    """Find why a test is flaky, or hunt for such tests, as one traced step."""
    return await run_step(context, TOOL, partial(_flaky, request=request))


async def _flaky(context: Context, request: FlakyRequest) -> FlakyReport:
    test = typed_tests([request.test])[0] if request.test else None
    files = TestRequest(repo=request.repo, rev=request.rev, run=request.run)
    async with open_requested_tree(context, files, TOOL) as requested:
        return await find_flaky_tests(
            context, requested.tested, test, consent_is_given, request.rev
        )


async def find_flaky_tests(
    context: Context,
    tested: TestedTree,
    test: str | None,
    may_connect: AskForNetwork,
    rev: str | None = None,
) -> FlakyReport:
    """Examine one test of a tree, or hunt through a file's or all. Note the verdicts."""
    if not tested.commands.can_choose_tests:
        raise UsageError(f"{CANNOT_CHOOSE}.")
    name = tested.git.source.name
    limits = SearchLimits(context, name)
    experiments = Experiments(tested, context.engine.sandbox, may_connect, limits)
    first = Experiment(tests=(test,) if test else ())
    await experiments.make_each(
        first_experiments(test) if test else {first: 1}, "running the tests"
    )
    [run, *_] = experiments.runs[first]
    _require_named_tests(tested, run, test)
    is_one_test = test is not None and (test in run.ran_tests or len(run.ran_tests) <= 1)
    crashes: list[str] = []
    if test and is_one_test:
        candidates = [test if test in run.ran_tests or not run.ran_tests else run.ran_tests[0]]
    else:
        candidates, crashes = await hunt(experiments, first)

    diagnoses: list[Diagnosis] = []
    limit = None
    if len(candidates) > _MOST_EXAMINED:
        limit = f"A hunt examines {_MOST_EXAMINED} tests at most. Name another, or its file."
    try:
        for candidate in candidates[:_MOST_EXAMINED]:
            if not is_one_test:
                limits.begin_next_part()
            cause = await CauseSearch(experiments, candidate).run()
            diagnoses.append(_diagnosis_of(tested, experiments, candidate, cause, rev))
    except LimitError as error:
        if is_one_test:
            raise
        limit = str(error)
    if not tested.topic.is_from_fork:
        note = partial(_note_diagnoses, diagnoses=diagnoses, tree=tested.tree)
        await context.database.write(
            lambda session: change_history(session, tested.git.source, note)
        )
    return FlakyReport(
        repo=name,
        tests=tuple(diagnoses),
        runs=limits.runs,
        hunted=None if is_one_test else len(run.ran_tests),
        unexamined=tuple(candidates[len(diagnoses) :]),
        limit=limit,
        crashes=tuple(crashes),
        rev=rev,
    )


def _require_named_tests(tested: TestedTree, run: TestRun, test: str | None) -> None:
    """Raise unless the first run has reached the tests, and Gofer can tell them apart."""
    if run.absent_tests:
        raise UsageError(f"The test did not run: {run.detail}. Give its ID as a failure shows it.")
    if run.status == "not run":
        raise GoferError(f"The tests did not run: {run.detail}.")
    # A file that cannot be imported is reported as if it were a test.
    has_only_broken_files = (
        run.has_stopped_early and not run.passed_tests and test not in run.ran_tests
    )
    goes_by_exit_status = test and tested.commands.test_only and not run.counts
    if goes_by_exit_status or (run.ran_tests and not has_only_broken_files):
        return
    if run.failures:
        failure = run.failures[0]
        raise GoferError(f"The tests stop at {failure.id}, so mend that first. {failure.message}")
    raise GoferError(
        f"No test has reported a result: {run.detail}. gofer test shows the output. "
        "If Gofer does not know the runner, set report and test_only in gofer.toml."
    )


def _diagnosis_of(
    tested: TestedTree, experiments: Experiments, test: str, cause: Cause, rev: str | None
) -> Diagnosis:
    source = tested.git.source
    experiment = cause.experiment
    deciding = {
        name: value for name, value in experiment.variables.items() if name == cause.variable
    }
    command = command_to_reproduce(
        [source.name, "--rev", rev] if rev else [source.name],
        tested.commands,
        experiment.tests if len(experiment.tests) <= _MOST_TESTS_IN_A_COMMAND else (),
        variables=deciding,
        times=cause.times,
        is_configured=tested.commands.test == settings_of(tested.context.settings, source).test,
    )
    reproduction = Reproduction(
        test=test, tests=experiment.tests, variables=experiment.variables, times=cause.times
    )
    outcomes = experiments.all_outcomes(test)
    return Diagnosis(
        id=test,
        verdict=cause.verdict,
        reason=cause.reason,
        polluter=cause.polluter,
        fails_with=cause.fails_with,
        passes_with=cause.passes_with,
        passes=outcomes.count(True),
        failures=outcomes.count(False),
        message=experiments.message_of(test),
        command=tested.context.redact(command),
        reproduction=None if cause.verdict == "stable" else reproduction,
    )


def _note_diagnoses(history: TestHistory, diagnoses: list[Diagnosis], tree: str) -> None:
    for diagnosis in diagnoses:
        if not (diagnosis.failures or history.find(diagnosis.id)):
            continue
        record = history.record_of(diagnosis.id)
        record.passes += diagnosis.passes
        record.failures += diagnosis.failures
        if diagnosis.is_flaky:
            record.flaky_at = now()
        # A test that is stable here may still fail at random in CI, so its flips stand.
        elif diagnosis.verdict == "broken" or not record.flips:
            record.flaky_at = None
        record.cause = diagnosis.verdict if diagnosis.is_flaky else None
        record.diagnosis = _DIAGNOSIS_JSON.dump_python(diagnosis, mode="json")
        record.diagnosed_tree = tree


async def recall_diagnosis(tested: TestedTree, test: str) -> Diagnosis | None:
    """Return the diagnosis that found a test failing on this very tree, if there is one."""
    source = tested.git.source
    history = await tested.context.database.read(lambda session: read_history(session, source))
    record = history.find(test)
    if not (record and record.diagnosed_tree == tested.tree):
        return None
    diagnosis = _DIAGNOSIS_JSON.validate_python(record.diagnosis)
    return diagnosis if diagnosis.reproduction else None
