"""A fast first pass that rules out the shapes of secret that are not in a long text.

pydantic-core has Rust's regex engine, which does this many times faster than Python's.

RE2 would too, but has no wheel for Alpine, or for macOS before 15.
"""

import re
from collections.abc import Callable
from functools import cache

from pydantic_core import SchemaValidator, core_schema

from subagents.secrets.shapes import SHAPES, Shape

# Rust's own classes take in all of Unicode. Without `\b`, an outline only finds more.
_ASCII = {r"\w": "[[:word:]]", r"\d": "[[:digit:]]", r"\s": "[[:space:]]", r"\b": ""}


def sift(text: str) -> list[Shape]:
    """Return the shapes whose outline is found in `text`."""
    # A lone surrogate would fail the validation, which would be taken for "not found".
    valid_text = text if text.isascii() else text.encode("utf-8", "replace").decode()
    return [shape for shape in SHAPES if _compile_finder(shape.outline)(valid_text)]


@cache
def _compile_finder(pattern: str) -> Callable[[str], bool]:
    """Return a function that tells whether a text may contain `pattern`, using Rust's engine."""
    for short, spelt_out in _ASCII.items():
        pattern = pattern.replace(short, spelt_out)
    # Without upper bounds the pattern only finds more, and compiles several times faster.
    pattern = re.sub(r"(\{\d+,)\d+\}", r"\1}", pattern)
    schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    # By default the validator would keep the texts, secrets included, in a cache of strings.
    return SchemaValidator(schema, {"cache_strings": False}).isinstance_python
