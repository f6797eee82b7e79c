"""Syntax trees of source code. Each grammar is a wheel of its own, loaded on first use."""

from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

# Each key is the name of a package after `tree_sitter_`, and the function that gives its grammar.
_EXTENSIONS_BY_GRAMMAR = {
    "c.language": "c",
    "c_sharp.language": "cs",
    "cpp.language": "cc cpp cxx h hh hpp hxx",
    "go.language": "go",
    "java.language": "java",
    "javascript.language": "js cjs mjs jsx",
    "php.language_php": "php",
    "python.language": "py pyi",
    "ruby.language": "rb",
    "rust.language": "rs",
    "typescript.language_typescript": "ts cts mts",
    "typescript.language_tsx": "tsx",
}
_GRAMMARS = {
    extension: grammar
    for grammar, extensions in _EXTENSIONS_BY_GRAMMAR.items()
    for extension in extensions.split()
}


def grammar_of(path: str) -> str | None:
    """Return the name of the grammar for a file's extension, or None if there is none."""
    return _GRAMMARS.get(path.rpartition(".")[2].lower())


def parse(path: str, text: str) -> Node | None:
    """Parse `text` in the language of `path` and return the root, or None with no grammar."""
    grammar = grammar_of(path)
    if grammar is None:
        return None
    return Parser(_load_language(grammar)).parse(text.encode("utf-8", "replace")).root_node


def node_text(node: Node | None) -> str:
    """Return the source text of `node`, or an empty string if there is no node."""
    if node is None or node.text is None:
        return ""
    return node.text.decode("utf-8", "replace")


@cache
def _load_language(grammar: str) -> Language:
    package, _, function = grammar.partition(".")
    return Language(getattr(import_module(f"tree_sitter_{package}"), function)())
