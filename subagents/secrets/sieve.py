"""Ruling out the shapes of secret that are not in a long text.

pydantic-core has Rust's regex engine, which does this many times faster than Python's.
"""

import re
from collections.abc import Callable
from functools import cache

from pydantic_core import SchemaValidator, core_schema

from subagents.secrets.shapes import SHAPES, Shape

# Rust's own classes take in all of Unicode. Without `\b`, an outline only finds more.
_ASCII = {r"\w": "[[:word:]]", r"\d": "[[:digit:]]", r"\s": "[[:space:]]", r"\b": ""}


def sift(text: str) -> list[Shape]:
    """The shapes that may be in `text`."""
    # Half a character would fail the validation, and so pass for "not found".
    whole = text if text.isascii() else text.encode("utf-8", "replace").decode()
    return [shape for shape in SHAPES if _finder(shape.outline)(whole)]


@cache
def _finder(pattern: str) -> Callable[[str], bool]:
    for short, spelt_out in _ASCII.items():
        pattern = pattern.replace(short, spelt_out)
    # Without upper bounds it only finds more, and compiles several times faster.
    pattern = re.sub(r"(\{\d+,)\d+\}", r"\1}", pattern)
    schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    # Else the validator would keep what it has seen in a cache of strings.
    return SchemaValidator(schema, {"cache_strings": False}).isinstance_python
