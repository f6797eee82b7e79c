"""A lenient parser for front matter, which people seldom write as strict YAML.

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
# These words label the lines of an example inside a description.
_NOT_KEYS = {"user", "assistant", "context", "example", "examples", "http", "https"}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}


@dataclass(frozen=True)
class FrontMatter:
    """One block of `key: value` lines between two rules (`---`)."""

    # The keys are in lower case, without `_` or `-`. The values are as they were written.
    fields: dict[str, str]
    # The line numbers of the two rules, counted from 1.
    first_line: int
    last_line: int


def front_matter_in(lines: list[str]) -> Iterator[FrontMatter]:
    """Yield each block between two `---` lines that starts with a key, outside code fences."""
    last_rule = None
    open_fence = ""
    for index, line in enumerate(lines):
        fence = _FENCE.match(line)
        # Any fence opens a code block, but only a fence that starts with the opening one closes it.
        if fence and fence[1].startswith(open_fence):
            open_fence = "" if open_fence else fence[1]
        elif not open_fence and _RULE.fullmatch(line.lstrip()):
            if last_rule is not None:
                fields = _parse_fields(lines[last_rule + 1 : index])
                if fields:
                    yield FrontMatter(fields, first_line=last_rule + 1, last_line=index + 1)
            last_rule = index


def _parse_fields(lines: list[str]) -> dict[str, str]:
    """Return the value of each key, or an empty dict if other text comes before the first key."""
    lines_by_key: dict[str, list[str]] = {}
    current_key = None
    for line in textwrap.dedent("\n".join(lines)).split("\n"):
        if line.startswith("#"):
            continue
        match = _KEY.fullmatch(line)
        key = re.sub(r"[ _-]", "", match[1]).lower() if match else ""
        is_new_key = key not in _NOT_KEYS and key not in lines_by_key
        if match and is_new_key:
            current_key = key
            lines_by_key[key] = [match[2]]
        elif current_key is not None:
            lines_by_key[current_key].append(line)
        elif line.strip():
            return {}
    return {key: "\n".join(value).strip() for key, value in lines_by_key.items()}


def as_text(value: str) -> str:
    """Return a value as prose, without YAML's block marker, line wrapping, quotes or escapes."""
    value = " ".join(re.sub(r"\A[|>][+-]?\s*\n", "", value).split())
    return _unquoted(value).replace("\\n", "\n").replace('\\"', '"')


def as_word(value: str) -> str:
    """Return the first line of a value, without its comment and its quotes."""
    return _unquoted(_uncommented(value).partition("\n")[0].strip())


def as_list(value: str) -> list[str]:
    """Return the items of a value such as `a, b`, `a b`, `[a, b]`, or one `- a` on each line.

    Round brackets stay with their item, as in `Bash(git log)`.
    """
    return re.findall(r"(?:\w[\w.:*-]*|\*)(?:\([^)]{0,500}\))?", _uncommented(value))


def _uncommented(value: str) -> str:
    return re.sub(r"(?:^|\s)#.*", "", value)


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and _QUOTES.get(text[0]) == text[-1]
    return text[1:-1].strip() if is_quoted else text
