"""A server's list of tools, made fit for both providers: one bad entry fails a whole request."""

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
from subagents.permissions.rules import server_prefix, valid_name
from subagents.secrets.redaction import Redactor

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1000
_LONGEST_SCHEMA = 20_000
_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# No provider takes these at the top. The server still holds a call to them.
_CHOICES = ("anyOf", "oneOf", "allOf", "not", "enum")


@dataclass(frozen=True)
class Offer:
    # What agents and rules call it, and what the server does.
    name: str
    own_name: str
    description: str
    # None if a provider would refuse it.
    schema: dict[str, Any] | None
    is_said_to_read: bool


def offers_in(server: str, tools: Sequence[types.Tool], redact: Redactor) -> list[Offer]:
    prefix = server_prefix(server)
    by_name = {tool.name: tool for tool in tools}
    uses = Counter(map(valid_name, by_name))
    offers = []
    for own, tool in sorted(by_name.items()):
        name = prefix + (valid := valid_name(own))
        if len(name) > _LONGEST_NAME or (valid != own and uses[valid] > 1):
            mark = hashlib.sha256(ascii(own).encode()).hexdigest()[:6]
            name = f"{name[: _LONGEST_NAME - 7]}_{mark}"
        about = printable(redact(tool.description or tool.title or own))
        schema = _usable(tool.input_schema, redact)
        reads = bool(tool.annotations and tool.annotations.read_only_hint)
        offers.append(Offer(name, own, shorten(about, _LONGEST_DESCRIPTION), schema, reads))
    return offers


def _usable(given: dict[str, Any], redact: Redactor) -> dict[str, Any] | None:
    if len(json.dumps(given)) > _LONGEST_SCHEMA:
        return None
    kept = {key: value for key, value in given.items() if key not in (*_CHOICES, "$schema")}
    schema: dict[str, Any] = redact.deep({"type": "object", "properties": {}} | kept)
    if not Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
        return None
    arguments = schema["properties"]
    parts = list(_parts(schema))
    is_only_a_choice = not arguments and not given.keys().isdisjoint(_CHOICES)
    if schema["type"] != "object" or is_only_a_choice:
        return None
    for part in parts:
        if part.get("type") in ("array", ["array", "null"]):  # OpenAI insists on it.
            part.setdefault("items", {})
    is_whole = all(_leads_somewhere(part.get("$ref"), schema) for part in parts)
    return schema if is_whole and all(map(_ARGUMENT.fullmatch, arguments)) else None


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _parts(item)


def _leads_somewhere(reference: object, schema: Any) -> bool:
    if not isinstance(reference, str):
        return True
    start, *steps = reference.split("/")
    try:
        for step in steps:
            schema = schema[int(step) if isinstance(schema, list) else step]
    except (LookupError, TypeError, ValueError):
        return False
    return start == "#"
