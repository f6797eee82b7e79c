"""A suggestion is applied here as a forge applies it: its lines take the place of the old one."""

import re

import pytest

from subagents.tools.forge.suggestions import suggestion_block

PYTHON = "class Stats:\n    def mean(self, total, count):\n        return total // count\n"
GO = "package stats\n\nfunc Mean(total, count int) int {\n\treturn total / count\n}\n"
GUARDED = "        if not count:\n            return 0\n        return total / count"


def suggested(path, text, number, replacement):
    content = text if isinstance(text, bytes) else text.encode()
    block = suggestion_block(path, content, number, replacement)
    return block and re.fullmatch(r"(?s)(`{3,})suggestion\n(.*)\n\1", block)[2]


@pytest.mark.parametrize("indent", ["", " ", "    ", "\t", " " * 8, " " * 12, "\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_line_gets_the_indentation_of_the_one_it_replaces(indent, newline):
    text = PYTHON.replace("\n", newline)

    new = suggested("stats.py", text, 3, f"{indent}return total / count{newline}")

    assert new == "        return total / count"


@pytest.mark.parametrize(
    "replacement",
    [
        GUARDED,
        GUARDED.lstrip(),
        GUARDED.replace("\n", "\r\n"),
        "if not count:\n    return 0\nreturn total / count",
        "if not count:\n\treturn 0\nreturn total / count",
    ],
)
def test_several_lines_keep_their_nesting_however_the_model_indents_them(replacement):
    assert suggested("stats.py", PYTHON, 3, replacement) == GUARDED


def test_a_file_with_tabs_gets_tabs():
    new = suggested("stats.go", GO, 4, "if count == 0 {\n    return 0\n}\nreturn total / count")

    assert new == "\tif count == 0 {\n\t\treturn 0\n\t}\n\treturn total / count"
    assert suggested("Makefile", "all:\n\tcc a.c\n", 2, "    cc -O2 a.c") == "\tcc -O2 a.c"


def test_backticks_in_the_code_do_not_end_the_block():
    block = suggestion_block("notes.md", b"Title\n``sh\n", 2, "```sh")

    assert block == "````suggestion\n```sh\n````"


@pytest.mark.parametrize(
    ("path", "text", "number", "replacement"),
    [
        ("stats.py", PYTHON, 3, "return (total / count"),
        ("stats.py", PYTHON, 3, "if count:"),
        ("stats.py", PYTHON, 2, "mean = None"),
        ("stats.py", PYTHON, 3, "Use true division here."),
        ("stats.py", PYTHON, 3, "```python\nreturn total / count\n```"),
        ("stats.go", GO, 3, "func Mean(total, count int) float64"),
        ("package.json", '{\n  "a": 1,\n  "b": 2\n}\n', 2, '"a": 3'),
        ("tool.toml", 'name = "a"\n', 1, "name = b"),
        ("ci.yml", "jobs:\n  unit:\n    os: linux\n", 2, "unit: none"),
        ("old.txt", "café\nthé\n".encode("cp1252"), 2, "thé vert"),
        ("Marked.cs", "\ufeffusing A;\n", 1, "using B;"),
        ("long.txt", "word " * 300, 1, "word word"),
        ("either.txt", "a\n  b\n", 2, "c\n  d"),
    ],
)
def test_nothing_is_suggested_that_might_spoil_the_file(path, text, number, replacement):
    assert suggested(path, text, number, replacement) is None


def test_a_file_that_is_broken_already_can_be_mended():
    assert suggested("app.py", "def f():\n    pay(\n", 2, "pay()") == "    pay()"
