"""A model's replacement for one line, as a suggestion that is safe to commit with one click."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Sequence

import yaml

from subagents.base.syntax import parse
from subagents.base.text import fenced

# Longer lines reach the model cut short, or do not fit into its replacement.
_LONGEST_LINE = 160
_SUGGESTION_FENCE = re.compile(r"(```|~~~)[ \t]*suggestion\b", re.IGNORECASE)


def suggestion_block(path: str, content: bytes, number: int, replacement: str) -> str | None:
    """Return a suggestion block that puts `replacement` at line `number` of a file's `content`.

    Return None if the replacement changes nothing, might break the file, or could be indented in
    more than one way.
    """
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return None  # The forge would put UTF-8 into a file of another encoding.
    lines = text.replace("\r\n", "\n").split("\n")
    if number > len(lines):
        return None
    old_line = lines[number - 1]
    if replacement.strip() in ("", old_line.strip()):
        return None
    is_in_code_block = replacement.strip().startswith("```") and "\n" in replacement.strip()
    if is_in_code_block:
        return None
    has_byte_order_mark = old_line.startswith("\ufeff")
    if len(old_line.strip()) > _LONGEST_LINE or has_byte_order_mark:
        return None

    # A parser that rejects the file as it is says nothing about the change.
    parsers = [accepts for accepts in _PARSERS if accepts(path, "\n".join(lines))]
    valid_readings = []
    for reading in _indented_readings(replacement, old_line, lines):
        changed = "\n".join([*lines[: number - 1], reading, *lines[number:]])
        if all(accepts(path, changed) for accepts in parsers):
            valid_readings.append(reading)
    if len(valid_readings) != 1:
        return None
    return fenced(valid_readings[0], "suggestion")


def without_suggestions(prose: str) -> str:
    """Turn each suggestion block that a model wrote itself, unchecked, into a plain code block."""
    return _SUGGESTION_FENCE.sub(r"\1", prose)


def _indented_readings(replacement: str, old_line: str, file_lines: Sequence[str]) -> set[str]:
    """Return each way to read the replacement so that it starts where the old line did."""
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", replacement.rstrip())]
    while not lines[0]:
        del lines[0]
    first, *rest = lines
    indent = _indent_of(old_line)
    # A model that leaves the first line unindented may indent the others as the file does.
    margins = {_indent_of(first)} if _indent_of(first) else {"", indent}
    readings = set()
    for margin in margins:
        if all(line.startswith(margin) for line in rest if line):
            nested = [line.removeprefix(margin) for line in rest]
            nested = _in_the_files_style(nested, indent, file_lines)
            placed = [indent + line if line else "" for line in (first.lstrip(), *nested)]
            readings.add("\n".join(placed))
    return readings


def _in_the_files_style(lines: list[str], indent: str, file_lines: Sequence[str]) -> list[str]:
    """Indent `lines` with tabs or with spaces, whichever the file has at that place.

    `indent` is the indentation of the line that is being replaced.
    """
    replacement_step = _step_of(lines)
    file_step = "\t" if "\t" in indent else _step_of(file_lines)
    if not replacement_step or not file_step or replacement_step[0] == file_step[0]:
        return lines
    return [
        _indent_of(line).replace(replacement_step, file_step) + line.lstrip(" \t") for line in lines
    ]


def _step_of(lines: Sequence[str]) -> str:
    """Return one level of these lines' indentation, which is empty if none is indented."""
    # Lines that start with `*` are skipped: a block comment's one extra space is not a level.
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("*")]
    indents = [_indent_of(line) for line in code if _indent_of(line)]
    with_tabs = sum(indent.startswith("\t") for indent in indents)
    is_mostly_tabs = with_tabs * 2 > len(indents)
    if is_mostly_tabs:
        return "\t"
    return min((indent for indent in indents if "\t" not in indent), key=len, default="")


def _indent_of(line: str) -> str:
    return line.removesuffix(line.lstrip(" \t"))


def _has_a_clean_tree(path: str, text: str) -> bool:
    """Return whether tree-sitter knows the file's language and finds no error in `text`."""
    tree = parse(path, text)
    return tree is not None and not tree.has_error


def _parse_python(text: str) -> None:
    """Parse Python with Python's own parser, since tree-sitter lets wrong indentation pass."""
    with warnings.catch_warnings(action="ignore"):
        ast.parse(text.removeprefix("\ufeff"))


def _parse_yaml(text: str) -> None:
    list(yaml.parse(text, yaml.SafeLoader))


_READERS: dict[str, Callable[[str], object]] = {
    "py": _parse_python,
    "pyi": _parse_python,
    "json": json.loads,
    "toml": tomllib.loads,
    "yaml": _parse_yaml,
    "yml": _parse_yaml,
}


def _can_be_read(path: str, text: str) -> bool:
    """Return whether the file's type has a strict reader, and that reader accepts `text`."""
    read = _READERS.get(path.rpartition(".")[2].lower())
    if read is None:
        return False
    try:
        read(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError, yaml.YAMLError):
        return False
    return True


_PARSERS = (_has_a_clean_tree, _can_be_read)
