"""A proof's verdict and its facts, and the words in which every reader gets them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter

from subagents.base.text import count, listed, one_line, shorten
from subagents.core.test_run import TestCounts, TestFailure

ProofVerdict = Literal["proven", "passes_without", "no_test", "failing", "unknown"]

# A base that is a branch is called by this and the branch's name.
TODAYS = "today's "
_MOST_NAMED = 3
_LONGEST_LINE = 300
_LONGEST_LIST = 150
_HEADLINES: dict[ProofVerdict, str] = {
    "proven": "is proven",
    "passes_without": "is not proven: its tests pass without it",
    "no_test": "is not proven: it has no test",
    "failing": "is failing",
    "unknown": "could not be proven",
}


@dataclass(frozen=True)
class MissingName:
    """A test that fails without the change only because it uses a name that the change brings."""

    test: str
    name: str


@dataclass(frozen=True)
class UnrunLines:
    """Changed lines that no test runs, with both ends included."""

    path: str
    first: int
    last: int

    def __str__(self) -> str:
        lines = f"{self.first}-{self.last}" if self.last > self.first else self.first
        return f"{self.path}:{lines}"


@dataclass(frozen=True)
class JointBreak:
    """Other pull requests with which the change fails, though each side passes by itself."""

    pulls: tuple[int, ...]
    tests: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class OtherPulls:
    """What came of testing a change together with the other open pull requests."""

    passing: tuple[int, ...] = ()
    breaks: tuple[JointBreak, ...] = ()
    conflicting: tuple[int, ...] = ()
    # These are from forks, conflict with the base, fail by themselves, or got no verdict.
    untested: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Proof:
    """What the tests say of a change."""

    verdict: ProofVerdict
    repo: str
    # What the change is called, such as `api#142`.
    subject: str
    # The pull request, and the change's last commit. Uncommitted changes have neither.
    pull: int | None = None
    # What stands before a pull request's number on its forge.
    pull_sign: str = "#"
    commit: str | None = None
    # What the change was merged onto.
    base: str
    base_commit: str
    # False if it changes only documentation, comments or tests, and takes no test away.
    needs_test: bool = True
    has_conflicts: bool = False
    # What the other fields do not tell of the verdict.
    reason: str = ""
    # The tests that prove the change or, if none does, its new and changed tests.
    tests: tuple[str, ...] = ()
    missing_names: tuple[MissingName, ...] = ()
    flaky_tests: tuple[str, ...] = ()
    # The remaining fields are about all tests, with the change.
    has_passed: bool = False
    counts: TestCounts | None = None
    failures: tuple[TestFailure, ...] = ()
    old_failures: tuple[str, ...] = ()
    # The tests that run on the base, and not with the change.
    lost_tests: tuple[str, ...] = ()
    # Whether it changes a secret or hidden file, or another that no test run has.
    has_untested_files: bool = False
    lint: Literal["passed", "failed", "not run"] | None = None
    # None if no changed file could be measured.
    unrun_lines: tuple[UnrunLines, ...] | None = None
    unmeasured_files: tuple[str, ...] = ()
    others: OtherPulls | None = None

    @property
    def is_success(self) -> bool:
        """Whether a team that requires the proof may merge the change."""
        is_excused = not self.needs_test and self.verdict in ("no_test", "passes_without")
        return self.verdict == "proven" or is_excused

    @property
    def lacks_a_test(self) -> bool:
        return self.needs_test and self.verdict in ("no_test", "passes_without")

    @property
    def verdict_in_words(self) -> str:
        """Return what follows the change's name in a sentence, such as "is proven"."""
        is_excused = self.is_success and not self.needs_test
        return "needs no test" if is_excused else _HEADLINES[self.verdict]

    @property
    def headline(self) -> str:
        return one_line(f"{self.subject} {self.verdict_in_words}")

    @property
    def summary(self) -> str:
        """Return the verdict as a sentence, with whatever speaks against a merge besides."""
        remarks = [f"It {self.verdict_in_words}"]
        if self.lost_tests:
            remarks.append(
                count(len(self.lost_tests), "test no longer runs", "tests no longer run")
            )
        if self.lint == "failed":
            remarks.append("lint fails")
        if self.others and self.others.breaks:
            remarks.append(f"it breaks with {self._names(self.others.breaks[0].pulls)}")
        return "; ".join(remarks)

    @property
    def icon(self) -> str:
        if self.is_success:
            return "✅"
        return "❌" if self.verdict == "failing" else "⚠️"

    @property
    def lines(self) -> list[str]:
        """Return one line for each fact, with an icon."""
        lines = [*self._own_tests(), *self._all_tests(), *self._coverage(), *self._other_pulls()]
        return [shorten(one_line(line), _LONGEST_LINE) for line in lines]

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.lines])

    def _own_tests(self) -> Iterator[str]:
        if self.reason:
            yield f"{self.icon} {self.reason}"
        names = {missing.test: missing.name for missing in self.missing_names}
        if self.verdict == "proven":
            for test in self.tests[:_MOST_NAMED]:
                why = f" only because {names[test]} is missing" if test in names else ""
                yield f"✅ {test} fails without it{why}, passes with it"
            if len(self.tests) > _MOST_NAMED:
                yield f"✅ and {count(len(self.tests) - _MOST_NAMED, 'more test')}"
        elif self.verdict == "passes_without" and self.needs_test and self.tests:
            yield f"⚠️ {_tests_that(self.tests, 'passes', 'pass')} without it too"
        if self.flaky_tests:
            yield f"⚠️ {_tests_that(self.flaky_tests, 'is', 'are')} flaky, which proves nothing"

    def _all_tests(self) -> Iterator[str]:
        for failure in self.failures[:_MOST_NAMED]:
            assertion = failure.message.partition("\n")[0]
            yield ": ".join(filter(None, (f"❌ {failure.id} fails with it", assertion)))
        if len(self.failures) > _MOST_NAMED:
            yield f"❌ and {count(len(self.failures) - _MOST_NAMED, 'more failure')}"
        passing = "the tests pass"
        if self.counts:
            passing = count(self.counts.passed, "passes", "pass")
        is_on_a_branch = self.base.startswith(TODAYS)
        sentence = f"{passing} on {self.base}" if is_on_a_branch else f"{passing} with it"
        if self.old_failures:
            old = count(len(self.old_failures), "fails", "fail")
            sentence += f"; {old} {'there' if is_on_a_branch else 'without it'} too"
        if self.has_passed:
            yield f"✅ {sentence}"
        if self.lost_tests:
            yield f"⚠️ {_tests_that(self.lost_tests, 'no longer runs', 'no longer run')}"
        if self.has_untested_files:
            yield "⚠️ it changes a file that test runs lack, such as a secret or hidden one"
        if self.lint:
            lines = {"passed": "✅ lint is clean", "failed": "❌ lint fails"}
            yield lines.get(self.lint, "⚠️ lint did not run")

    def _coverage(self) -> Iterator[str]:
        if self.unrun_lines:
            verb = "is" if len(self.unrun_lines) == 1 else "are"
            yield f"⚠️ {_first_few([str(each) for each in self.unrun_lines])} {verb} run by no test"
        elif self.unrun_lines is not None and not self.unmeasured_files:
            yield "✅ a test runs each changed line"
        if self.unmeasured_files:
            yield f"⚪ coverage was not measured in {_first_few(self.unmeasured_files)}"

    def _other_pulls(self) -> Iterator[str]:
        others = self.others or OtherPulls()
        for joint in others.breaks[:_MOST_NAMED]:
            tests = _first_few(joint.tests) or "the tests"
            yield f"❌ breaks {tests} together with {self._names(joint.pulls)}"
        if len(others.breaks) > _MOST_NAMED:
            yield f"❌ and {count(len(others.breaks) - _MOST_NAMED, 'more break')}"
        if others.conflicting:
            yield f"⚠️ conflicts with {self._names(others.conflicting)}"
        if others.passing:
            yield f"✅ passes together with {self._names(others.passing)}"
        if others.untested:
            untested = self._names(others.untested)
            yield f"⚪ no verdict with {untested}: a fork's, or broken by itself"

    def _names(self, pulls: Sequence[int]) -> str:
        return listed((f"{self.pull_sign}{number}" for number in pulls), _LONGEST_LIST)


PROOF_JSON = TypeAdapter(Proof)


def _first_few(names: Sequence[str]) -> str:
    shown = ", ".join(names[: _MOST_NAMED - 1])
    more = len(names) - (_MOST_NAMED - 1)
    return f"{shown} and {more:,} more" if more > 0 else shown


def _tests_that(tests: Sequence[str], singular: str, plural: str) -> str:
    return f"{_first_few(tests)} {singular if len(tests) == 1 else plural}"
