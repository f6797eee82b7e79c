"""Reads what a JavaScript or TypeScript module exports, without running it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tree_sitter import Node

from subagents.base.syntax import node_text, parse

_KNOWN_VALUES: dict[str, Any] = {
    "true": True,
    "false": False,
    "null": None,
    "undefined": None,
    "Infinity": 10**9,
    "RuleConfigSeverity.Disabled": 0,
    "RuleConfigSeverity.Warning": 1,
    "RuleConfigSeverity.Error": 2,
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
    """Return a module's default export as lists, dicts and scalars, with `Computed` among them.

    `name` is the file's name. Raises ValueError or RecursionError if the module cannot be read.
    """
    root = parse(name, text)
    if root is None or root.has_error:
        raise ValueError(name)
    return _Module(root).exported()


def is_literal(value: Any) -> bool:
    """Return whether a value has no `Computed` anywhere in it."""
    if isinstance(value, list | dict):
        return all(map(is_literal, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Computed)


class _Module:
    """A parsed module, whose constant expressions can be evaluated."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self._steps = 0
        changed = set(_changed_names(root))
        self._constants: dict[str, Node | None] = {}
        for statement in _children(root):
            declaration = statement.child_by_field_name("declaration") or statement
            for declarator in _children(declaration):
                name = _field_text(declarator, "name")
                if declarator.type == "variable_declarator" and name not in changed:
                    self._constants[name] = declarator.child_by_field_name("value")

    def exported(self) -> Any:
        """Return the value of `export default`, `export =` or `module.exports`."""
        export: Any = Computed(node_text(self._root))
        for statement in _children(self._root):
            first = next(iter(_children(statement)), statement)
            if statement.type == "export_statement" and first.type == "export_clause":
                for child in _children(first):
                    if _field_text(child, "alias") == "default":
                        export = self._evaluate(child.child_by_field_name("name"))
            elif statement.type == "export_statement":
                if {"default", "="} & {child.type for child in statement.children}:
                    export = self._evaluate(first)
            elif first.type == "assignment_expression":
                target = _field_text(first, "left")
                value = first.child_by_field_name("right")
                if target == "module.exports":
                    export = self._evaluate(value)
                elif key := re.fullmatch(r"(?:module\.)?exports\.(\w+)", target):
                    if not isinstance(export, dict):
                        export = {}
                    export[key[1]] = self._evaluate(value)
                # A deeper assignment, as to `module.exports.rules.x`, is not followed.
                elif target.startswith(("module.exports", "exports")):
                    return Computed(node_text(self._root))
        return export

    def _evaluate(self, node: Node | None) -> Any:
        """Return the value of an expression, or `Computed` if only running it would tell."""
        self._steps += 1
        if node is None or self._steps > _MOST_STEPS:
            raise ValueError
        parts = _children(node)
        text = node_text(node)
        match node.type:
            case "object":
                return dict(entry for part in parts for entry in self._object_entries(part))
            case "array":
                return [item for part in parts for item in self._array_items(part)]
            case "string" | "template_string" if all(
                part.type == "string_fragment" for part in parts
            ):
                return text[1:-1]
            case "number":
                with suppress(ValueError):
                    # Base 0 also reads prefixes such as `0x`.
                    return int(text, 0)
            case "identifier" | "shorthand_property_identifier" if self._constants.get(text):
                return self._evaluate(self._constants[text])
            case "call_expression" if _field_text(node, "function") in _UNCHANGING_CALLS:
                # Such a call returns its first argument as it is.
                return self._evaluate(next(iter(_children(parts[-1])), None))
            case kind if kind in _WRAPPERS:
                return self._evaluate(parts[0])
        return _KNOWN_VALUES.get(text, Computed(text))

    def _array_items(self, node: Node) -> list[Any]:
        """Return the items that one element adds to an array. A spread may add several."""
        if node.type != "spread_element":
            return [self._evaluate(node)]
        spread = self._evaluate(_children(node)[0])
        return spread if isinstance(spread, list) else [Computed(node_text(node))]

    def _object_entries(self, node: Node) -> list[tuple[str, Any]]:
        """Return the keys and values that one member adds to an object.

        A spread may add several.
        """
        text = node_text(node)
        if node.type == "shorthand_property_identifier":
            return [(text, self._evaluate(node))]
        if node.type == "spread_element":
            spread = self._evaluate(_children(node)[0])
            return list(spread.items()) if isinstance(spread, dict) else [(text, Computed(text))]
        key = (_field_text(node, "key") or _field_text(node, "name")).strip("'\"")
        is_plain = node.type == "pair" and not key.startswith("[")
        value = self._evaluate(node.child_by_field_name("value")) if is_plain else Computed(text)
        return [(key, value)]


def _changed_names(root: Node) -> Iterator[str]:
    """Yield the variables that some statement assigns or adds to, so that they are no constants."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += node.named_children
        target = ""
        if node.type in ("assignment_expression", "augmented_assignment_expression"):
            target = _field_text(node, "left")
        elif node.type == "call_expression":
            function = _field_text(node, "function")
            if _CHANGING_CALL.search(function):
                target = function
            elif function == "Object.assign":
                target = _field_text(node, "arguments")
        # The variable is the first name in the target: `config` in `config.rules.push`.
        yield from re.findall(r"^\W*([\w$]+)", target)


def _children(node: Node) -> list[Node]:
    """Return a node's named children, without comments."""
    return [child for child in node.named_children if child.type != "comment"]


def _field_text(node: Node, name: str) -> str:
    return node_text(node.child_by_field_name(name))
