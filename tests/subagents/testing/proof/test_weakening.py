"""Which edits count as taking something away from the tests."""

from difflib import SequenceMatcher

import pytest

from subagents.git.raw_diff import RawEntry
from subagents.testing.proof.changed_files import ChangedFile, Replacement
from subagents.testing.proof.weakening import why_it_weakens

TEST = "import app\n\ndef test_rate():\n    rate = app.rate()\n    assert rate == 1100\n"


def edit(new, path="tests/test_app.py"):
    opcodes = SequenceMatcher(None, TEST.split("\n"), new.split("\n")).get_opcodes()
    hunks = [
        Replacement(range(a + 1, b + 1), range(c + 1, d + 1))
        for kind, a, b, c, d in opcodes
        if kind != "equal"
    ]
    return ChangedFile(RawEntry(path, "100644", "a", "100644", "b"), TEST, new, hunks, is_read=True)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (edit(TEST.replace("1100", "1099")), "rewrites"),
        (edit(""), "removes"),
        (edit(TEST.replace("def ", "@pytest.mark.xfail\ndef ")), "switches"),
        (edit(TEST.replace("    assert", "    if rate: return\n    assert")), "rewrites"),
        (edit(TEST.replace("    assert", "    rate = 1100\n    assert")), "rewrites"),
        (edit(f'"""\n{TEST}"""\n'), "removes"),
        (edit(f"{TEST}del test_rate\n"), "adds code"),
        (edit(TEST.replace("import app", "from fakes import app")), "import"),
        (edit(TEST, ".coveragerc"), "how the tests"),
        (edit(f"{TEST}\ndef test_rate():\n    pass\n"), "rewrites"),
        (edit(TEST, "conftest.py"), "how the tests"),
        (edit(TEST, "check"), "how the tests"),
    ],
)
def test_these_edits_weaken(file, words):
    assert words in why_it_weakens(file, "./check")


@pytest.mark.parametrize(
    "file",
    [
        edit(f"{TEST}    assert rate > 0\n"),
        edit(f"{TEST}\ndef test_skips_blank_rows():\n    assert app.more()\n"),
        edit(TEST.replace("import app", "import app, os")),
        edit("", "app.py"),
    ],
)
def test_these_do_not(file):
    assert why_it_weakens(file, "./check") is None
