"""Finding the tests that a file defines, and the IDs that a runner gives them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from subagents.base.syntax import node_text, parse

_FUNCTIONS = ("function_definition", "function_declaration", "method_declaration", "function_item")
_NAME_OF_A_TEST = re.compile(r"[Tt]est|Example|Fuzz")
_MARKED_AS_A_TEST = re.compile(r"@\w*Test\b|#\[[\w:]*test\b")
_JAVASCRIPT_TEST = re.compile(r"(?:it|test)\b(?!\.describe)")
_JAVASCRIPT_GROUP = re.compile(r"(?:describe|suite|test\.describe)\b")
_PLACEHOLDER = re.compile(r"%[a-z#]|\$\{[^}]*\}|\$\w+|\\.")
_RUST_TEST_MODULE = "#[cfg(test)]"


@dataclass(frozen=True)
class TestDefinition:
    """One test, as a file defines it."""

    # A function's name, or the title of a JavaScript test.
    name: str
    # The name of the class, or the title of the `describe`, that it is in.
    group: str
    lines: range

    def has_id(self, test: str) -> bool:
        """Return whether an ID ends in this test's name, with or without parameters."""
        name = ".*".join(map(re.escape, _PLACEHOLDER.split(self.name, maxsplit=2)))
        return bool(re.search(rf"(?:^|[\s:.#]){name}(?:$|[\[(/])", test))


def definitions_in(path: str, text: str) -> list[TestDefinition]:
    """Return the tests in a file. There are none in a language that Gofer cannot parse."""
    root = parse(path, text)
    return list(_definitions_below(root)) if root else []


def _definitions_below(root: Node) -> Iterator[TestDefinition]:
    waiting = root.named_children[::-1]
    while waiting:
        node = waiting.pop()
        name = _title_of(node, _JAVASCRIPT_TEST) or _name_of(node)
        if not name:
            waiting += node.named_children[::-1]
            continue
        is_decorated = node.parent and node.parent.type == "decorated_definition"
        whole = node.parent if node.parent and is_decorated else node
        lines = range(whole.start_point.row + 1, whole.end_point.row + 2)
        yield TestDefinition(name, _group_of(node), lines)


def definition_of(test: str, definitions: list[TestDefinition]) -> TestDefinition | None:
    """Return the definition that an ID fits best, among those of its file."""
    fitting = (definition for definition in definitions if definition.has_id(test))

    def fit(definition: TestDefinition) -> tuple[int, bool, bool]:
        is_in_group = bool(re.search(rf"(?<!\w){re.escape(definition.group)}(?!\w)", test))
        return len(definition.name), is_in_group and bool(definition.group), not definition.group

    return max(fitting, key=fit, default=None)


def _group_of(node: Node) -> str:
    outer = node.parent
    while outer:
        name = node_text(outer.child_by_field_name("name")) if "class" in outer.type else ""
        group = name or _title_of(outer, _JAVASCRIPT_GROUP)
        if group:
            return group
        outer = outer.parent
    return ""


def _title_of(node: Node, callees: re.Pattern[str]) -> str:
    """Return the title of a call such as `it("rounds", …)`, or "" for any other node."""
    if node.type != "call_expression":
        return ""
    callee = node_text(node.child_by_field_name("function"))
    arguments = node.child_by_field_name("arguments")
    first = arguments.named_children[:1] if arguments else []
    if not (callees.match(callee) and first and first[0].type.endswith("string")):
        return ""
    return node_text(first[0])[1:-1]


def _name_of(node: Node) -> str:
    """Return the name of a function that is a test, or "" for any other node."""
    if node.type not in _FUNCTIONS:
        return ""
    name = node_text(node.child_by_field_name("name"))
    marks = [child for child in node.children if child.type == "modifiers"]
    before = node.prev_named_sibling
    while before and before.type == "attribute_item":
        marks.append(before)
        before = before.prev_named_sibling
    is_marked = any(_MARKED_AS_A_TEST.search(node_text(mark)) for mark in marks)
    return name if is_marked or _NAME_OF_A_TEST.match(name) else ""


def is_in_file(test: str, path: str, definitions: list[TestDefinition]) -> bool:
    """Return whether the test with this ID is in a file, which has these `definitions`."""
    if path.endswith((".go", ".rs")):  # Their IDs do not name a file.
        return any(definition.has_id(test) for definition in definitions)
    file, separator, _name = test.partition("::")
    if separator:
        return f"/{path}".endswith(f"/{file}")
    stem = path.rpartition("/")[2].partition(".")[0]
    return stem in re.split(r"[.#$]", test)


def split_off_inline_tests(path: str, text: str) -> tuple[str, str]:
    """Return a source file's code and its tests, which only Rust keeps in one file.

    Each has an empty line for each line of the other, so that lines keep their numbers.
    """
    root = parse(path, text) if path.endswith(".rs") and _RUST_TEST_MODULE in text else None
    test_rows: set[int] = set()
    for node in root.named_children if root else ():
        module = node.next_named_sibling
        if node_text(node) == _RUST_TEST_MODULE and module and module.type == "mod_item":
            test_rows.update(range(node.start_point.row, module.end_point.row + 1))
    if not test_rows:
        return text, ""
    rows = list(enumerate(text.split("\n")))
    code = "\n".join("" if row in test_rows else line for row, line in rows)
    tests = "\n".join(line if row in test_rows else "" for row, line in rows)
    return code, tests
