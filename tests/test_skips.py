"""CI passes `--no-skips`, so that a missing program or server cannot go unnoticed."""

import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.parent
SKIPS = {
    "a mark": "@pytest.mark.skipif(True, reason='No browser.')\ndef test_it(): ...",
    "a fixture": "@pytest.fixture\ndef it(): pytest.skip('No browser.')\ndef test_it(it): ...",
    "the test": "def test_it(): pytest.skip('No browser.')",
    "its file": "pytest.skip('No browser.', allow_module_level=True)",
}


def run_pytest(*options):
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.skips", "-rs", *options]
    env = {"PYTHONPATH": str(PROJECT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("source", SKIPS.values(), ids=SKIPS)
def test_a_skip_gives_its_reason_and_fails_only_with_no_skips(workspace, source):
    (workspace / "test_passes.py").write_text("def test_it(): ...\n")
    (workspace / "test_skips.py").write_text(f"import pytest\n{source}\n")

    usual = run_pytest()
    strict = run_pytest("--no-skips")

    assert usual.returncode == 0
    assert "No browser." in usual.stdout
    assert strict.returncode != 0
    assert "No browser.\nWith --no-skips" in strict.stdout
