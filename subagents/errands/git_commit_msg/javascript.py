"""What a JavaScript or TypeScript module exports, as far as that can be read without running it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tree_sitter import Node

from subagents.base.syntax import parse, text_at

_KNOWN: dict[str, Any] = {
    "true": True,
    "false": False,
    "null": None,
    "undefined": None,
    "Infinity": 10**9,
    **{f"RuleConfigSeverity.{it}": n for n, it in enumerate(("Disabled", "Warning", "Error"))},
}
_WRAPPERS = ("parenthesized_expression", "as_expression", "satisfies_expression")
_UNCHANGING_CALLS = ("defineConfig", "Object.freeze")
_CHANGING_CALL = re.compile(r"\.(?:push|unshift|pop|shift|splice)$")
# Constants that spread each other can make a small file unfold into gigabytes.
_MOST_STEPS = 50_000


@dataclass(frozen=True)
class Computed:
    """A value that only running the module would give."""

    source: str


def exported(name: str, text: str) -> Any:
    """Lists, dicts and scalars, with `Computed` among them. Raises ValueError or RecursionError."""
    root = parse(name, text)
    if root is None or root.has_error:
        raise ValueError(name)
    return _Module(root).exported()


def is_literal(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(is_literal, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Computed)


class _Module:
    def __init__(self, root: Node) -> None:
        self._root = root
        self._steps = 0
        changed = set(_changed_names(root))
        statements = (one.child_by_field_name("declaration") or one for one in _parts(root))
        self._constants = {
            name: one.child_by_field_name("value")
            for statement in statements
            for one in _parts(statement)
            if one.type == "variable_declarator" and (name := _field(one, "name")) not in changed
        }

    def exported(self) -> Any:
        found: Any = Computed(text_at(self._root))
        for statement in _parts(self._root):
            first = next(iter(_parts(statement)), statement)
            if statement.type == "export_statement" and first.type == "export_clause":
                for one in _parts(first):
                    if _field(one, "alias") == "default":
                        found = self._value(one.child_by_field_name("name"))
            elif statement.type == "export_statement":
                if {"default", "="} & {one.type for one in statement.children}:
                    found = self._value(first)
            elif first.type == "assignment_expression":
                target = _field(first, "left")
                value = first.child_by_field_name("right")
                if target == "module.exports":
                    found = self._value(value)
                elif key := re.fullmatch(r"(?:module\.)?exports\.(\w+)", target):
                    found = found if isinstance(found, dict) else {}
                    found[key[1]] = self._value(value)
                elif target.startswith(("module.exports", "exports")):
                    return Computed(text_at(self._root))
        return found

    def _value(self, node: Node | None) -> Any:
        self._steps += 1
        if node is None or self._steps > _MOST_STEPS:
            raise ValueError
        parts = _parts(node)
        text = text_at(node)
        match node.type:
            case "object":
                return dict(entry for part in parts for entry in self._entries(part))
            case "array":
                return [item for part in parts for item in self._items(part)]
            case "string" | "template_string" if all(it.type == "string_fragment" for it in parts):
                return text[1:-1]
            case "number":
                with suppress(ValueError):
                    return int(text, 0)
            case "identifier" | "shorthand_property_identifier" if self._constants.get(text):
                return self._value(self._constants[text])
            case "call_expression" if _field(node, "function") in _UNCHANGING_CALLS:
                return self._value(next(iter(_parts(parts[-1])), None))
            case kind if kind in _WRAPPERS:
                return self._value(parts[0])
        return _KNOWN.get(text, Computed(text))

    def _items(self, node: Node) -> list[Any]:
        if node.type != "spread_element":
            return [self._value(node)]
        spread = self._value(_parts(node)[0])
        return spread if isinstance(spread, list) else [Computed(text_at(node))]

    def _entries(self, node: Node) -> list[tuple[str, Any]]:
        text = text_at(node)
        if node.type == "shorthand_property_identifier":
            return [(text, self._value(node))]
        if node.type == "spread_element":
            spread = self._value(_parts(node)[0])
            return list(spread.items()) if isinstance(spread, dict) else [(text, Computed(text))]
        key = (_field(node, "key") or _field(node, "name")).strip("'\"")
        is_plain = node.type == "pair" and not key.startswith("[")
        value = self._value(node.child_by_field_name("value")) if is_plain else Computed(text)
        return [(key, value)]


def _changed_names(root: Node) -> Iterator[str]:
    """Variables that some statement assigns to or adds to, so that their first value is no fact."""
    waiting = [root]
    while waiting:
        waiting += (node := waiting.pop()).named_children
        target = ""
        if node.type in ("assignment_expression", "augmented_assignment_expression"):
            target = _field(node, "left")
        elif node.type == "call_expression":
            function = _field(node, "function")
            if _CHANGING_CALL.search(function):
                target = function
            elif function == "Object.assign":
                target = _field(node, "arguments")
        yield from re.findall(r"^\W*([\w$]+)", target)


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _field(node: Node, name: str) -> str:
    return text_at(node.child_by_field_name(name))
