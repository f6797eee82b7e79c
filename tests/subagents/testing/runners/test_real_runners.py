"""Each real runner reports its tests, runs chosen ones, and is recognised in a log."""

import pytest

from subagents.testing.runners.catalog import failures_in_log
from tests.support.projects import configure
from tests.support.repos import Repo
from tests.support.runners import SAMPLES, require

pytestmark = pytest.mark.usefixtures("sandbox")


@pytest.fixture
def start(make_repo, monkeypatch):
    def make(runner):
        sample = SAMPLES[runner]
        require(sample, monkeypatch)
        configure(test=sample.command)
        make_repo("api", sample.files)
        return sample

    return make


@pytest.mark.parametrize("runner", SAMPLES)
def test_a_failure_has_its_name_and_assertion_and_a_chosen_test_runs_alone(gofer, start, runner):
    sample = start(runner)

    whole = gofer("test", "--json")
    alone = gofer("test", "--only", sample.passing, "--json")

    assert whole.json["counts"] == {"passed": 1, "failed": 1, "skipped": 1}, whole.err
    [failure] = whole.json["failures"]
    assert (whole.code, failure["id"]) == (1, sample.failing)
    assert sample.assertion in failure["message"]
    assert (alone.code, alone.json["counts"]) == (0, {"passed": 1, "failed": 0, "skipped": 0})
    [in_log] = failures_in_log(whole.err)
    assert sample.failing.replace("rate > rounds", "rounds").endswith(
        in_log.id.replace("rate > ", "")
    )


@pytest.mark.parametrize("runner", [name for name in SAMPLES if name not in ("gradle", "go")])
def test_a_choice_that_runs_no_test_is_no_pass(gofer, start, runner):
    sample = start(runner)

    ran = gofer("test", "--only", sample.failing.replace("rounds", "missing"), "--json")

    assert (ran.code, ran.json["status"], ran.json["failures"]) == (1, "not_run", []), ran.err


@pytest.mark.parametrize(
    ("runner", "config", "text"),
    [
        (
            "vitest",
            "vitest.config.mjs",
            'export default {test: {reporters: ["default", ["junit", {outputFile: "own"}]]}}',
        ),
        ("jest", "jest.config.js", 'module.exports = {testResultsProcessor: "./processor.js"}'),
    ],
)
def test_a_projects_own_report_is_still_written(gofer, start, workspace, runner, config, text):
    sample = start(runner)
    (workspace / "api" / config).write_text(text)
    processor = 'module.exports = (all) => { require("fs").writeFileSync("own", "."); return all }'
    (workspace / "api/processor.js").write_text(processor)

    assert gofer("test", "--run", f"{sample.command}; test -s own").code == 0


def test_an_option_of_node_keeps_its_value(gofer, start):
    sample = start("node:test")
    command = "node --title mine --test test/pay.test.js"

    assert gofer("test", "--run", command, "--only", sample.passing).code == 0


def test_an_example_of_rusts_keeps_its_id_when_it_moves(gofer, start, workspace):
    start("cargo")
    source = "/// ```\n/// assert!(false);\n/// ```\npub fn f() {}\n"
    api = Repo(workspace / "api")
    api.commit("An example", {"src/lib.rs": source})
    api.write({"src/lib.rs": f"// A comment.\n{source}"})

    base = gofer("test", "--json").json["base"]

    assert (base["also_failing"], base["new"]) == (["src/lib.rs - f"], [])


@pytest.mark.parametrize("runner", ["jest", "vitest", "node:test"])
def test_a_chosen_file_takes_the_place_of_the_commands_own_paths(gofer, start, workspace, runner):
    sample = start(runner)
    file = sample.passing.partition("::")[0]
    other = file.replace("pay", "tax")
    (workspace / "api" / other).write_text(sample.files[file].replace("1099", "1100"))
    command = f"{sample.command} test" if runner == "vitest" else sample.command

    ran = gofer("test", "--run", command, "--only", other, "--json").json

    assert ran["counts"] == {"passed": 2, "failed": 0, "skipped": 1}
