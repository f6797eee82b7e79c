"""Conversion of one setting's value to the type that its field declares.

This is not pydantic-settings because importing that takes as long as the whole of
`gofer gitstatus` on twenty repositories.
"""

import math
import os
import re
import shlex
from dataclasses import field, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

_TRUE_WORDS = ("true", "yes", "on", "1")
_FALSE_WORDS = ("false", "no", "off", "0")

# A list of words, or one string that is split as a shell would.
CommandLine = NewType("CommandLine", tuple[str, ...])


def unprefixed() -> Any:
    """Declare a field whose variable has the name that other tools use, without `GOFER_`."""
    return field(default=None, metadata={"unprefixed": True})


def secret() -> Any:
    """Declare a field whose variable has no `GOFER_` prefix, and whose value is never shown."""
    return field(default=None, repr=False, metadata={"unprefixed": True, "secret": True})


def forge_token() -> Any:
    """Declare the secret `KIND_token`, which makes the folder `forges/KIND` a kind of forge."""
    metadata = {"unprefixed": True, "secret": True, "forge": True}
    return field(default=None, repr=False, metadata=metadata)


def key_or_file() -> Any:
    """Declare a secret that is a private key of several lines, or the path of its file."""
    metadata = {"unprefixed": True, "secret": True, "has_spaces": True}
    return field(default=None, repr=False, metadata=metadata)


def convert(value: Any, kind: Any) -> Any:
    """Convert `value` to the type `kind`, and run the checks that are annotated on that type.

    Raise ValueError with text that follows the setting's name in a sentence.
    """
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin in (Union, UnionType):  # An optional setting, `X | None`, is converted to `X`.
        return convert(value, next(option for option in arguments if option is not NoneType))
    if origin is Annotated:
        converted = convert(value, arguments[0])
        for check in arguments[1:]:
            check(converted)
        return converted
    if origin is dict:
        if not isinstance(value, dict):
            raise ValueError("must be a table in gofer.toml")
        return {key: convert(item, arguments[1]) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**_convert_table(value, {item.name: item.type for item in fields(kind)}))
    if kind is CommandLine:
        return convert(_split_command(value), tuple[str, ...])
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else _split_list(str(value))
        return tuple(convert(item, arguments[0]) for item in items)
    if isinstance(value, list | dict):
        raise ValueError("must be a single value")
    return _convert_scalar(str(value).strip(), kind)


def _convert_table(table: Any, kinds: dict[str, Any]) -> dict[str, Any]:
    """Convert each value of a TOML table to the type that `kinds` gives for its key."""
    if not isinstance(table, dict):
        raise ValueError(f"must hold tables, each with {' or '.join(kinds)}")
    converted = {}
    for key, value in table.items():
        name = key.lower()
        if name not in kinds:
            complaint = f"has an unknown key, {key}; it takes {', '.join(kinds)}"
            if isinstance(value, dict):
                complaint += '. Quote a name that has a dot, as in [repos."a.b"]'
            raise ValueError(complaint)
        try:
            converted[name] = convert(value, kinds[name])
        except ValueError as problem:
            raise ValueError(f"has a {key} that {problem}") from None
    return converted


def _split_command(value: Any) -> list[Any]:
    """Return the words of a command that was given as a list or as one string."""
    try:
        return value if isinstance(value, list) else shlex.split(convert(value, str))
    except ValueError:
        raise ValueError('must be a list, as in ["program", "--option"]') from None


def _split_list(text: str) -> list[str]:
    """Split a list that was typed as text, with or without square brackets and quotes."""
    # A comma inside brackets belongs to the item, as in `bash(a, b)`.
    items = re.split(r",(?![^(]*\))", text.strip().removeprefix("[").removesuffix("]"))
    return [item.strip().strip("\"'") for item in items if item.strip()]


def _convert_scalar(text: str, kind: Any) -> Any:
    """Convert `text` to a choice, a boolean, a path, a number or a string, as `kind` says."""
    if get_origin(kind) is Literal:
        if text.lower() not in get_args(kind):
            raise ValueError(f"must be one of {', '.join(get_args(kind))}")
        return text.lower()
    if kind is bool:
        if text.lower() not in (*_TRUE_WORDS, *_FALSE_WORDS):
            raise ValueError("must be true or false")
        return text.lower() in _TRUE_WORDS
    if kind is Path:
        return Path(os.path.realpath(os.path.expanduser(text)))
    if kind in (int, float):
        return _convert_number(text, kind)
    return text


def _convert_number(text: str, kind: type[int] | type[float]) -> float:
    """Convert `text` to a finite number that is not negative, or raise ValueError."""
    noun = "whole number" if kind is int else "number"
    complaint = f"must be a {noun}, not negative"
    try:
        number = kind(text)
    except ValueError:
        raise ValueError(complaint) from None
    if number < 0 or not math.isfinite(number):
        raise ValueError(complaint)
    return number
