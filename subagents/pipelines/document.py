"""Reads YAML as a tree that remembers its lines, within limits on size and depth.

Every scalar stays text, so `no` and `1.10` mean what they say, and no tag is acted on.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import yaml

from subagents.pipelines.definition import MAX_TEXT
from subagents.pipelines.problems import PipelineError, Problem, quoted

MAX_DEPTH = 16
# Each value adds this to the size besides its characters, so that empty values count too.
_NODE_SIZE = 16
_NULLS = ("", "~", "null", "Null", "NULL")
_TOO_DEEP = f"This is nested over {MAX_DEPTH} levels deep. Flatten it."
_FIX_BY_SYMPTOM = {
    "\t": "Indent with spaces, not tabs",
    "\xa0": "Replace the no-break spaces on this line or the last with plain ones",
    "```": "Remove the Markdown fence",
}
_DEFAULT_FIX = 'Check the indentation, and quote text that holds ": " or starts with a brace'


@dataclass(frozen=True)
class Node:
    """A YAML value, with the file and line that it comes from."""

    value: str | list[Node] | dict[str, Node] | None
    file: str
    # For a value in a mapping, the line of its key.
    line: int

    def problem(self, message: str) -> Problem:
        """Return a problem at this node's line."""
        return Problem(self.file, self.line, message)


def read_document(text: str, file: str) -> tuple[Node, list[Problem]]:
    """Return the tree of a YAML text, and lesser problems such as duplicate keys.

    Raises PipelineError where reading cannot go on.
    """
    reader = _YamlReader(text, file)
    try:
        return reader.document(), reader.problems
    except yaml.MarkedYAMLError as error:
        is_unclosed = "end of stream" in str(error.problem) or "flow" in str(error.context)
        # For an unclosed quote or bracket, the place where it was opened is the useful one.
        mark = error.context_mark if is_unclosed and error.context_mark else error.problem_mark
        line = mark.line + 1 if mark else 1
        if "nesting depth" in str(error.problem):
            reader.fail(line, _TOO_DEEP)
        # These are the error's line and the line before it.
        nearby_text = "".join(text.split("\n")[max(line - 2, 0) : line])
        fix = next(
            (fix for symptom, fix in _FIX_BY_SYMPTOM.items() if symptom in nearby_text),
            _DEFAULT_FIX,
        )
        reader.fail(line, f"This is not valid YAML ({error.problem}). {fix}.")
    except yaml.YAMLError as error:
        line = text.encode()[: getattr(error, "position", 0)].count(b"\n") + 1
        reader.fail(line, "YAML allows no control character. Remove it.")


class _YamlReader:
    """Builds nodes from PyYAML's events, and counts their size with aliases expanded."""

    def __init__(self, text: str, file: str) -> None:
        self.problems: list[Problem] = []
        self._file = file
        self._events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        # Each anchor's node, with the size that an alias of it adds.
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._size = 0

    def fail(self, line: int, message: str) -> NoReturn:
        """Raise PipelineError with this problem and those found so far."""
        raise PipelineError([*self.problems, Problem(self._file, line, message)])

    def document(self) -> Node:
        """Return the root of the file's one document. Empty documents around it are ignored."""
        root = Node(None, self._file, 1)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._read_node(event, depth=1)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    self.fail(node.line, "A file holds one pipeline. Give this one its own file.")
        return root

    def _read_node(self, event: Any, depth: int) -> Node:
        """Return the node that starts with `event`, reading all the events inside it."""
        line = event.start_mark.line + 1
        size_before = self._size
        if depth > MAX_DEPTH:
            self.fail(line, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self.fail(line, f"The alias *{event.anchor} needs a finished anchor above it.")
            node, size = self._anchors[str(event.anchor)]
            self._add_size(size, line)
            return node
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            message = f"The tag {quoted(event.tag)} has no meaning here. Quote it or remove it."
            self.problems.append(Problem(self._file, line, message))
        self._add_size(_NODE_SIZE + len(getattr(event, "value", "")), line)
        node = Node(self._read_value(event, depth), self._file, line)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._size - size_before)
        return node

    def _read_value(self, event: Any, depth: int) -> str | list[Node] | dict[str, Node] | None:
        """Return the text, list or mapping that starts with `event`, or None for YAML's null."""
        if isinstance(event, yaml.ScalarEvent):
            is_unquoted = not event.style
            return None if is_unquoted and event.value in _NULLS else event.value
        children = []
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            children.append(self._read_node(child, depth + 1))
        return (
            children
            if isinstance(event, yaml.SequenceStartEvent)
            else self._build_mapping(children)
        )

    def _build_mapping(self, children: list[Node]) -> dict[str, Node]:
        """Return the mapping whose keys and values alternate in `children`, with `<<` merged in."""
        explicit: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                self.problems.append(key.problem("A key must be text. Quote text in {{ braces }}."))
            elif key.value == "<<":
                sources = node.value if isinstance(node.value, list) else [node]
                for source in sources:
                    if isinstance(source.value, dict):
                        merged = source.value | merged  # In YAML, an earlier source wins.
                    else:
                        self.problems.append(key.problem("<< takes the alias of a mapping."))
            elif first := explicit.get(key.value):
                message = f"Duplicate key {quoted(key.value)}, first on line {first.line}."
                self.problems.append(key.problem(message))
            else:
                explicit[key.value] = replace(node, line=key.line)
        return merged | explicit

    def _add_size(self, size: int, line: int) -> None:
        self._size += size
        if self._size > MAX_TEXT:
            self.fail(line, f"With its aliases expanded this is over {MAX_TEXT:,} characters.")
