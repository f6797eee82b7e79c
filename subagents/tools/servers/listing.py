"""A server's list of tools, made fit for every model provider.

One bad entry would make a provider refuse the whole request.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mcp_types as types
from jsonschema import Draft202012Validator  # type: ignore[import-untyped]

from subagents.base.text import printable, shorten
from subagents.permissions.rules import server_prefix, valid_tool_name
from subagents.secrets.redaction import Redactor

_LONGEST_NAME = 64
_HASH_LENGTH = 6
_LONGEST_DESCRIPTION = 1000
_LONGEST_SCHEMA = 20_000
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# No provider takes these keywords at the top of a schema, so they are dropped. The MCP server
# still checks each call against its full schema.
_CHOICE_KEYWORDS = ("anyOf", "oneOf", "allOf", "not", "enum")


@dataclass(frozen=True)
class ListedTool:
    """One tool of an MCP server, with a name, a description and a schema that models accept."""

    # Agents and rules use this name.
    name: str
    # The server uses this name.
    own_name: str
    description: str
    # This is None if a provider would refuse the schema.
    schema: dict[str, Any] | None
    is_said_to_read: bool


def prepare_listing(server: str, tools: Sequence[types.Tool], redact: Redactor) -> list[ListedTool]:
    """Return a server's tools, redacted and sorted, each under a valid name of its own."""
    prefix = server_prefix(server)
    by_own_name = {tool.name: tool for tool in tools}
    name_uses = Counter(map(valid_tool_name, by_own_name))
    listed = []
    for own_name, tool in sorted(by_own_name.items()):
        valid = valid_tool_name(own_name)
        name = prefix + valid
        is_ambiguous = valid != own_name and name_uses[valid] > 1
        if len(name) > _LONGEST_NAME or is_ambiguous:
            suffix = "_" + hashlib.sha256(ascii(own_name).encode()).hexdigest()[:_HASH_LENGTH]
            name = name[: _LONGEST_NAME - len(suffix)] + suffix
        description = printable(redact(tool.description or tool.title or own_name))
        listed.append(
            ListedTool(
                name=name,
                own_name=own_name,
                description=shorten(description, _LONGEST_DESCRIPTION),
                schema=_usable_schema(tool.input_schema, redact),
                is_said_to_read=bool(tool.annotations and tool.annotations.read_only_hint),
            )
        )
    return listed


def _usable_schema(original: dict[str, Any], redact: Redactor) -> dict[str, Any] | None:
    """Return a tool's schema in a form that every provider takes, or None if there is none."""
    if len(json.dumps(original)) > _LONGEST_SCHEMA:
        return None
    dropped = (*_CHOICE_KEYWORDS, "$schema")
    kept_keywords = {key: value for key, value in original.items() if key not in dropped}
    schema: dict[str, Any] = redact.deep({"type": "object", "properties": {}} | kept_keywords)
    if not Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
        return None
    arguments = schema["properties"]
    is_only_a_choice = not arguments and not original.keys().isdisjoint(_CHOICE_KEYWORDS)
    if schema["type"] != "object" or is_only_a_choice:
        return None
    if not all(map(_ARGUMENT_NAME.fullmatch, arguments)):
        return None
    parts = list(_objects_in(schema))
    for part in parts:
        if part.get("type") in ("array", ["array", "null"]):
            part.setdefault("items", {})  # OpenAI refuses an array without `items`.
    if not all(_reference_resolves(part.get("$ref"), schema) for part in parts):
        return None
    return schema


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every object in a JSON value, at any depth."""
    if isinstance(value, dict):
        yield value
        for item in value.values():
            yield from _objects_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from _objects_in(item)


def _reference_resolves(reference: object, schema: Any) -> bool:
    """Return whether a `$ref` points to a part of `schema`. What is not a reference passes."""
    if not isinstance(reference, str):
        return True
    start, *steps = reference.split("/")
    try:
        for step in steps:
            schema = schema[int(step) if isinstance(schema, list) else step]
    except (LookupError, TypeError, ValueError):
        return False
    return start == "#"  # Any other start points into another document.
