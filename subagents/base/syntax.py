"""Source code as a syntax tree. Each grammar is a wheel of its own, loaded on first use."""

from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

# By the ending of a file's name: the package after `tree_sitter_`, and the grammar in it.
_GRAMMARS = {
    ending: grammar
    for grammar, endings in {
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
    }.items()
    for ending in endings.split()
}


def grammar_of(path: str) -> str | None:
    return _GRAMMARS.get(path.rpartition(".")[2].lower())


def parse(path: str, text: str) -> Node | None:
    """The tree's root; None for a language that has no grammar here."""
    grammar = grammar_of(path)
    if grammar is None:
        return None
    return Parser(_language(grammar)).parse(text.encode("utf-8", "replace")).root_node


def text_at(node: Node | None) -> str:
    return (node.text or b"").decode("utf-8", "replace") if node else ""


@cache
def _language(grammar: str) -> Language:
    package, _, function = grammar.partition(".")
    return Language(getattr(import_module(f"tree_sitter_{package}"), function)())
