"""Vitest, through its JUnit reporter. An ID is `test/pay.test.ts::rate > rounds up`."""

import re
from collections.abc import Iterator

from subagents.testing.runners.coverage import javascript_globs
from subagents.testing.runners.harness import Case, Harness, Report, TestRunner, escape
from subagents.testing.runners.junit import read_junit
from subagents.testing.runners.node_hooks import add_node_options, files_and_names

_FAILED = re.compile(r"^ FAIL  (?:\|\S+\| +)?(\S+)(?: > (.+)| \[ .+ \])$", re.M)


def _prepare(harness: Harness) -> None:
    options = ["--reporter=junit", "--outputFile.junit={report}"]
    files, names = files_and_names(harness.tests)
    if harness.tests:
        options += ["--coverage.enabled=false", "--passWithNoTests=true"]
    if names:
        patterns = (escape(name).replace(" > ", " (?:> )?") for name in names)
        options.append(f"--testNamePattern=^ ?(?:{'|'.join(patterns)})(?: |$)")
    measuring = [f"--coverage.include={glob}" for glob in javascript_globs(harness)]
    if measuring:
        settings = ("enabled=true", "reportOnFailure=true", "reporter=lcovonly")
        measuring += [f"--coverage.{each}" for each in (*settings, "reportsDirectory={coverage}")]
    add_node_options(harness, "vitest", options=options, files=files, measuring=measuring)


def _id_of(file: str, name: str) -> str:
    """Return a test's ID. A file that cannot be loaded is reported under its own name."""
    return file if name in ("", file) else f"{file}::{name}"


def _read(harness: Harness) -> Iterator[Report]:
    for data in harness.reports("vitest.xml"):
        yield read_junit(data, _id_of)


def _failures_in_log(log: str) -> Iterator[Case]:
    for file, name in _FAILED.findall(log):
        yield Case(_id_of(file, name), "failed")


VITEST = TestRunner(prepare=_prepare, read=_read, failures_in_log=_failures_in_log)
