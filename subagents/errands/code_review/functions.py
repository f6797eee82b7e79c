"""The functions in a file: which lines each spans, and whose signature a change has altered."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from subagents.base.syntax import text_at

# One that is longer would fill a part, so only this many lines around the change are shown.
LONGEST_FUNCTION = 250
_NEAR = 20
_FUNCTION = re.compile(
    r"(?:\w+_)?(?:function|method|constructor)(?:_(?:definition|declaration|item|expression))?"
    r"|func_literal|local_function_statement|accessor_declaration"
)
_CONSTRUCTORS = ("__init__", "constructor", "__construct")


def changed_signatures(before: Node, after: Node) -> list[str]:
    """The names of the functions and methods that now take something else, or are gone."""
    old, new = ([(_name(it), _signature(it)) for it in _outermost(one)] for one in (before, after))
    kept = set(new)
    names = (name for name, signature in old if (name, signature) not in kept)
    return list(dict.fromkeys(filter(str.isidentifier, names)))


def lines_around(root: Node, changed: set[int]) -> set[int]:
    """Those of each function that holds a changed line."""
    found: set[int] = set()
    for node in _outermost(root):
        lines = _lines(node)
        inside = changed.intersection(lines)
        if inside:
            found |= within_reason(lines, inside)
            if len(lines) > LONGEST_FUNCTION:
                found |= lines_around(node, inside)
    return found


def within_reason(function: range, changed: set[int]) -> set[int]:
    if len(function) <= LONGEST_FUNCTION:
        return set(function)
    near = {n for line in changed if line in function for n in range(line - _NEAR, line + _NEAR)}
    return {function.start, *(number for number in near if number in function)}


def _outermost(root: Node) -> Iterator[Node]:
    waiting = root.named_children[::-1]
    while waiting:
        node = waiting.pop()
        if _FUNCTION.fullmatch(node.type):
            yield node
        else:
            waiting += node.named_children[::-1]


def _lines(node: Node) -> range:
    is_decorated = node.parent and node.parent.type in (
        "decorated_definition",
        "template_declaration",
    )
    whole = node.parent if node.parent and is_decorated else node
    return range(whole.start_point[0] + 1, whole.end_point[0] + 2)


def _name(node: Node) -> str:
    """As its callers write it."""
    named = node
    while inner := named.child_by_field_name("name") or named.child_by_field_name("declarator"):
        named = inner
    # `const pay = () => …` is named from outside, and a constructor by its class.
    if named is node or text_at(named) in _CONSTRUCTORS:
        owner = node.parent
        while owner and named is not node and not owner.child_by_field_name("name"):
            owner = owner.parent
        return text_at(owner and owner.child_by_field_name("name"))
    return text_at(named)


def _signature(node: Node) -> str:
    """What a caller depends on: not its modifiers or annotations, nor how it is laid out."""
    fields = ("type_parameters", "parameters", "declarator", "return_type", "result", "type")
    parts = "".join(text_at(node.child_by_field_name(name)) for name in fields)
    return "".join(parts.split()).replace(",)", ")")
