"""What an agent reads of real test runners' output."""

import shlex
import shutil
import subprocess
import sys

import pytest

from subagents.base.text import strip_colours
from subagents.inputs.logs.command_output import failure_first, without_progress
from subagents.secrets.redaction import Redactor
from tests.support.projects import configure
from tests.support.reading import TOKEN
from tests.support.tools import run_with

PYTHON = """\
import pytest
@pytest.mark.parametrize("n", range(200))
def test_adds(n): pass
def test_total(): assert 1099 == 1100
"""
NODE = """\
const test = require("node:test");
for (let n = 0; n < 60; n++) test(`adds ${n}`, () => {});
test("total", () => require("assert").equal(1099, 1100));
"""
PYTEST = f"{shlex.quote(sys.executable)} -m pytest --disable-plugin-autoload --color=yes"
DOTS = "." * 72 + " [ 50%]\n"


def shown(output):
    return failure_first(output, Redactor(), 20_000)


@pytest.mark.parametrize(
    ("name", "source", "command", "cause"),
    [
        ("test_a.py", PYTHON, PYTEST, "E   assert 1099 == 1100"),
        ("test_a.py", PYTHON, f"{PYTEST} -v", "E   assert 1099 == 1100"),
        ("a.js", NODE, "node --test --test-reporter=tap a.js", "1099 == 1100"),
        ("a.js", NODE, "node --test --test-reporter=spec a.js", "1099 == 1100"),
    ],
    ids=["pytest", "pytest -v", "node tap", "node spec"],
)
def test_a_runners_failure_comes_first_and_once(tmp_path, name, source, command, cause):
    if not shutil.which(shlex.split(command)[0]):
        pytest.skip("The runner is not installed.")
    (tmp_path / name).write_text(source)
    ran = subprocess.run(shlex.split(command), cwd=tmp_path, capture_output=True, text=True)

    text = shown(strip_colours(ran.stdout))

    assert text.count(cause) == 1 and "total" in text[:200]
    assert "adds" not in text.replace("def test_adds", "") and "....." not in text


@pytest.mark.parametrize(
    "progress",
    [
        "test adds_1 ... ok",
        "............................................................ 60/61",
        "   Compiling shop v0.1.0 (/src/shop)",
        "  ✓ adds 0 (2 ms)",
        "PASS ./cart.test.js",
        "=== RUN   TestAdds\n--- PASS: TestAdds (0.00s)",
        "   ━━━━━━━━━━━━━━━━━━━━ 1.2/1.2 MB 9.1 MB/s eta 0:00:00",
        " 50%|█████     | 1/2 [00:01<00:01]\r100%|██████████| 2/2 [00:02<00:00]",
    ],
)
def test_other_programs_progress_is_left_out(progress):
    assert shown(f"{progress}\nerror: no good").startswith("error: no good\n[")


def test_the_marks_of_a_run_that_was_stopped_are_kept():
    ending = "a.py ..F. [ 70%]\nb.py .."
    assert shown(DOTS + ending) == f"{ending}\n[1 line of progress left out]"


def test_an_error_that_a_meter_wrote_over_is_kept():
    assert shown("1%\rerror: lost 1/2\r9%\rdone") == "error: lost 1/2\ndone"


def test_data_that_resembles_progress_is_kept():
    data = "....\n..F.\n12 KB\n13 KB\n█████ 42\n2026-01-01T10:00:00Z up\n✓ saved"
    assert without_progress(data, keep_passed_tests=True) == data


async def test_the_shell_finds_a_failure_in_the_middle_of_long_output(
    workspace, open_profile, new_context
):
    failure = f"Traceback (most recent call last):\n  File 'a.py'\nKeyError: {TOKEN}\n"
    noise = "".join(f"step {n} of the build is done\n" for n in range(3000))
    (workspace / "out").write_text(noise + DOTS + failure + noise)
    async with run_with(await new_context()) as agent:
        result = await agent.call("bash", command="cat out; exit 1")
    assert result.text.startswith("Exit code 1.\n") and len(result.text) < 20_100
    assert "KeyError: [redacted]" in result.text[:400]


async def test_run_tests_says_the_failure_once_and_before_the_rest(
    make_repo, open_profile, new_context
):
    header = "".join(f"plugin {n} is loaded\n" for n in range(40))
    make_repo("api", {"out": f"{header}{DOTS}=== FAILURES ===\nE   assert 1099 == 1100\n"})
    configure(test="cat out; false", lint="true")
    async with run_with(await new_context()) as agent:
        text = (await agent.call("run_tests")).text
    assert text.splitlines()[1:3] == ["=== FAILURES ===", "E   assert 1099 == 1100"]
    assert text.count("1099") == 1 and "....." not in text and "Lint passed" in text


async def test_long_output_of_passing_tests_is_cut_between_lines_and_says_so(
    make_repo, open_profile, new_context
):
    lines = [f"plugin number {n} is loaded" for n in range(200)]
    make_repo("api", {"out": "\n".join(lines)})
    configure(test="cat out")
    async with run_with(await new_context()) as agent:
        _verdict, *output = (await agent.ok("run_tests")).splitlines()
    assert set(output) - set(lines) == {"[…]"} and output[-1] == lines[-1]


def test_of_tap_without_dashes_only_the_failure_and_its_heading_are_kept():
    passed = "# adds\nok 1 is equal\nok 2 is equal\n"
    failed = "# total\nok 3 is equal\nnot ok 4 is equal\n"

    text = shown(f"TAP version 13\n{passed}{failed}# rounds\nok 5 is equal\n\n1..5")

    assert text.startswith("TAP version 13\n# total\nnot ok 4 is equal\n\n1..5\n[6 lines")
    assert shown("ok 3 servers are up") == "ok 3 servers are up"
