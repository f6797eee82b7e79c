"""Finds the functions in a file: which lines each spans, and whose signature has changed."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from subagents.base.syntax import node_text

# A longer function would fill a part, so only `_NEAR_LINES` around each change in it are shown.
LONGEST_FUNCTION = 250
_NEAR_LINES = 20
_FUNCTION = re.compile(
    r"(?:\w+_)?(?:function|method|constructor)(?:_(?:definition|declaration|item|expression))?"
    r"|func_literal|local_function_statement|accessor_declaration"
)
_CONSTRUCTORS = ("__init__", "constructor", "__construct")


def changed_signatures(before: Node, after: Node) -> list[str]:
    """Return the names of the functions and methods that changed their signature, or are gone."""
    old_signatures = [
        (_function_name(node), _signature(node)) for node in _outermost_functions(before)
    ]
    new_signatures = {
        (_function_name(node), _signature(node)) for node in _outermost_functions(after)
    }
    names = (name for name, signature in old_signatures if (name, signature) not in new_signatures)
    return list(dict.fromkeys(filter(str.isidentifier, names)))


def lines_of_changed_functions(root: Node, changed: set[int]) -> set[int]:
    """Return the line numbers to show of each function that holds one of the `changed` lines."""
    numbers: set[int] = set()
    for node in _outermost_functions(root):
        lines = _function_lines(node)
        changed_inside = changed.intersection(lines)
        if changed_inside:
            numbers |= lines_to_show(lines, changed_inside)
            # A long function is shown only in part, so look for changed functions inside it.
            if len(lines) > LONGEST_FUNCTION:
                numbers |= lines_of_changed_functions(node, changed_inside)
    return numbers


def lines_to_show(function: range, changed: set[int]) -> set[int]:
    """Return all lines of a function, or of a long one its first and those near a change."""
    if len(function) <= LONGEST_FUNCTION:
        return set(function)
    near: set[int] = set()
    for line in changed:
        if line in function:
            near.update(range(line - _NEAR_LINES, line + _NEAR_LINES))
    return {function.start, *(number for number in near if number in function)}


def _outermost_functions(root: Node) -> Iterator[Node]:
    """Yield the functions below `root` that are not inside another, in the file's order."""
    waiting = root.named_children[::-1]
    while waiting:
        node = waiting.pop()
        if _FUNCTION.fullmatch(node.type):
            yield node
        else:
            waiting += node.named_children[::-1]


def _function_lines(node: Node) -> range:
    """Return a function's line numbers, with its decorators or its template header."""
    if node.parent and node.parent.type in ("decorated_definition", "template_declaration"):
        node = node.parent
    # Tree-sitter counts rows from 0, and a range ends one past its last line.
    return range(node.start_point[0] + 1, node.end_point[0] + 2)


def _function_name(node: Node) -> str:
    """Return a function's name as its callers write it."""
    name_node = node
    # C and C++ nest the name inside one or more declarators.
    while inner := name_node.child_by_field_name("name") or name_node.child_by_field_name(
        "declarator"
    ):
        name_node = inner
    is_anonymous = name_node is node
    if not is_anonymous and node_text(name_node) not in _CONSTRUCTORS:
        return node_text(name_node)
    # `const pay = () => …` is named by its parent, and a constructor by its class.
    owner = node.parent
    if not is_anonymous:
        while owner and not owner.child_by_field_name("name"):
            owner = owner.parent
    return node_text(owner.child_by_field_name("name")) if owner else ""


def _signature(node: Node) -> str:
    """Return what a function's callers depend on, without modifiers, annotations or layout."""
    fields = ("type_parameters", "parameters", "declarator", "return_type", "result", "type")
    parts = "".join(node_text(node.child_by_field_name(name)) for name in fields)
    # Spaces and a trailing comma are only layout.
    return "".join(parts.split()).replace(",)", ")")
