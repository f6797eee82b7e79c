"""Reads a node as text, a list or a mapping. A wrong shape is noted, and reading goes on."""

import re
from typing import Any

from subagents.pipelines.document import Node
from subagents.pipelines.problems import Problem, quoted, suggest_choice
from subagents.pipelines.schema import NAME


class NodeReader:
    """Reads values out of nodes, and collects a problem for each that has the wrong shape."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def note(self, node: Node, message: str) -> None:
        """Record a problem at the node's line."""
        self.problems.append(node.problem(message))

    def mapping(self, node: Node | None, what: str) -> dict[str, Node]:
        """Return a node's entries, or none if it is no mapping. `what` names it in the problem."""
        if node and isinstance(node.value, dict):
            return node.value
        if node and node.value is not None:
            self.note(node, f"{what} must be a mapping, with lines of key: value.")
        return {}

    def fields(self, node: Node, what: str, schema: dict[str, Any]) -> dict[str, Node]:
        """Return a mapping's entries by lower-case key, and note keys that `schema` lacks."""
        known = schema["properties"]
        entries: dict[str, Node] = {}
        for typed, child in self.mapping(node, what).items():
            key = typed.strip().lower()
            if key not in known:
                self.note(child, f"Unknown key {quoted(typed)}. {suggest_choice(key, known)}")
            elif first := entries.get(key):
                self.note(child, f"Duplicate key {quoted(key)}, first on line {first.line}.")
            else:
                entries[key] = child
        return entries

    def text(self, fields: dict[str, Node], key: str) -> str:
        """Return the text under `key`, or "" if the key is missing or holds no text."""
        node = fields.get(key)
        if node and isinstance(node.value, list | dict):
            self.note(node, f"{key} must be text. Quote it if it has a colon or a bracket.")
        return node.value if node and isinstance(node.value, str) else ""

    def nonempty_text(self, fields: dict[str, Node], key: str) -> str:
        """Return the stripped text under `key`, and note a problem if it is there but empty."""
        text = self.text(fields, key).strip()
        # A list or a mapping has been noted as a problem already.
        if key in fields and not text and not isinstance(fields[key].value, list | dict):
            self.note(fields[key], f"{key} is empty. Give it a value.")
        return text

    def name(self, node: Node, name: str) -> str:
        """Return `name` as it is, and note a problem at `node` if it is not a valid name."""
        if name and not re.fullmatch(NAME, name):
            rule = "at most 80 characters on one line, with no comma or backtick"
            self.note(node, f"The name {quoted(name)} must be {rule}.")
        return name

    def names(self, fields: dict[str, Node], key: str) -> dict[str, Node]:
        """Return the names under `key` with their nodes, from a list or a line with commas."""
        node = fields.get(key)
        if node is None or node.value is None:
            return {}
        if isinstance(node.value, str):
            return {name.strip(): node for name in node.value.split(",") if name.strip()}
        # A mapping becomes the only item, so that the loop notes it as a problem.
        items = node.value if isinstance(node.value, list) else [node]
        for item in items:
            if not isinstance(item.value, str):
                self.note(item, f"{key} must be a list of names, such as [one, two].")
        return {item.value.strip(): item for item in items if isinstance(item.value, str)}
