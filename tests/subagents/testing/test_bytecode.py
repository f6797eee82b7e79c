"""Which compiled modules one test run hands to the next."""

import sys

import pytest

from tests.support.mirrors import branch
from tests.support.projects import configure
from tests.support.runners import PYTEST, show_pytest

# It says whether it was given `app` compiled, and what `app` then holds.
CHECK = """
import os
print("given" if os.path.exists("__pycache__") else "compiled", end=" ")
import app
print(app.VALUE)
"""
# It leaves other code under the name of `app`.
PLANT = """
import marshal, app
with open(app.__cached__, "r+b") as file:
    file.seek(16)
    file.write(marshal.dumps(compile("VALUE = 'planted'", "app.py", "exec")))
"""


@pytest.fixture
def api(sandbox, make_repo, monkeypatch):
    show_pytest(monkeypatch)
    configure(test=f"{sys.executable} check.py")
    return make_repo("api", {"app.py": "VALUE = 1\n", "check.py": CHECK})


@pytest.fixture
def said(gofer):
    return lambda *options: gofer("test", "--json", *options).json["output"]


def test_a_module_of_the_default_branch_is_compiled_once_until_it_changes(api, said):
    branch(api, "other", {"other.py": ""})
    branch(api, "edited", {"app.py": "VALUE = 2\n"})

    assert [said(), said(), said("--rev", "other")] == ["compiled 1", "given 1", "given 1"]
    assert said("--rev", "edited") == "compiled 2"


def test_the_modules_that_pytest_rewrites_are_kept_too(api, said):
    configure(test=f"ls tests/__pycache__; {PYTEST} tests")
    api.commit("Add a test", {"tests/test_one.py": "def test_one(): ...\n"})

    assert ["test_one.cpython" in said() for _ in range(2)] == [False, True]


def test_a_branch_or_an_edit_cannot_plant_code_for_other_runs(api, said):
    branch(api, "planting", {"check.py": PLANT})
    said("--rev", "planting")
    api.write({"check.py": PLANT})
    said()

    assert said("--rev", "main") == "compiled 1"


def test_a_persons_edits_do_not_have_everything_compiled_again(api, said):
    outputs = []
    for number in range(2):
        api.write({"notes.txt": str(number)})
        outputs.append(said())

    assert outputs == ["compiled 1", "given 1"]


def test_a_source_that_the_run_has_rewritten_is_not_kept(api, said):
    rewrite = "open('app.py', 'w').write('VALUE = {}\\n')"
    api.commit("Rewrite", {"check.py": f"{rewrite.format(2)}{CHECK}{rewrite.format(1)}"})

    assert [said(), said()] == ["compiled 2", "compiled 2"]


def test_a_link_in_place_of_a_compiled_file_is_not_followed(api, said, tmp_path):
    (tmp_path / "private").write_text("The operator's own.")
    link = f"os.remove(app.__cached__); os.symlink({str(tmp_path / 'private')!r}, app.__cached__)"
    api.commit("Link", {"check.py": CHECK + link})

    assert [said(), said()] == ["compiled 1", "compiled 1"]
