"""Front matter as people write it, which is seldom strict YAML.

A description often holds bare colons and `<example>` blocks, so a YAML parser would refuse the
file. Here a key starts a line, and its value runs until the next key.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

_RULE = re.compile(r"-{3,}\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_KEY = re.compile(r"""["']?([A-Za-z][\w -]{0,40}?)["']?\s*:(.*)""")
# These label the lines of an example inside a description.
_NOT_KEYS = {"user", "assistant", "context", "example", "examples", "http", "https"}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}


@dataclass(frozen=True)
class Block:
    # By key in lower case, without `_` or `-`. A value is as it was written.
    fields: dict[str, str]
    # The lines of its two rules, counted from 1.
    first_line: int
    last_line: int


def blocks_in(lines: list[str]) -> Iterator[Block]:
    """Every stretch between two rules that starts with a key and is not inside a code fence."""
    opened = None
    fence = ""
    for number, line in enumerate(lines):
        mark = _FENCE.match(line)
        if mark and mark[1].startswith(fence):
            fence = "" if fence else mark[1]
        elif not fence and _RULE.fullmatch(line.lstrip()):
            if opened is not None and (fields := _fields(lines[opened + 1 : number])):
                yield Block(fields, opened + 1, number + 1)
            opened = number


def _fields(lines: list[str]) -> dict[str, str]:
    fields: dict[str, list[str]] = {}
    value: list[str] | None = None
    for line in textwrap.dedent("\n".join(lines)).split("\n"):
        match = _KEY.fullmatch(line)
        key = re.sub(r"[ _-]", "", match[1]).lower() if match else ""
        if match and key not in _NOT_KEYS and key not in fields:
            value = fields[key] = [match[2]]
        elif value is not None and not line.startswith("#"):
            value.append(line)
        elif line.strip() and not line.startswith("#"):
            return {}
    return {key: "\n".join(value).strip() for key, value in fields.items()}


def as_text(value: str) -> str:
    value = " ".join(re.sub(r"\A[|>][+-]?\s*\n", "", value).split())
    return _unquoted(value).replace("\\n", "\n").replace('\\"', '"')


def as_word(value: str) -> str:
    return _unquoted(_uncommented(value).partition("\n")[0].strip())


def as_list(value: str) -> list[str]:
    """`a, b`, `a b`, `[a, b]` or one `- a` a line. Round brackets stay with their item."""
    return re.findall(r"(?:\w[\w.:*-]*|\*)(?:\([^)]{0,500}\))?", _uncommented(value))


def _uncommented(value: str) -> str:
    return re.sub(r"(?:^|\s)#.*", "", value)


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and _QUOTES.get(text[0]) == text[-1]
    return text[1:-1].strip() if is_quoted else text
