"""What a shell command would run, as far as its text tells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from subagents.permissions.commands import is_reader, surely_reads
from subagents.permissions.dangers import danger_in
from subagents.permissions.wrappers import Words, unwrap

_BASH = Language(tree_sitter_bash.language())
_LITERALS = {"word", "number", "raw_string", "string", "string_content", "concatenation"}
_PLAIN = {"program", "list", "pipeline", "command", "command_name", "redirected_statement"}
_CHAINS = {"list", "pipeline", "negated_command"}
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)""", re.DOTALL)
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|[12&]?> ?/dev/null")
# The parser and bash disagree about where words end around these.
_AMBIGUOUS = re.compile(r"\\\s|[^\S \t\n]|[\x00-\x08\x0e-\x1f]")
# Options by which a program that looks harmless writes a file or starts another.
_SIDE_DOOR = re.compile(
    r"--(?:output|exec|ext-diff|upload-pack|receive-pack|pre|open-files-in-pager)(?:=|$)"
    r"|-(?:exec|execdir|ok|okdir|fprint0?|fprintf|fls)$"
)
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_DEEPEST = 4
_MOST_COMMANDS = 400


@dataclass(frozen=True)
class Script:
    # Every command in it, including those that `sudo`, `xargs` or `sh -c` may be given.
    runs: tuple[Words, ...]
    # Its commands, if it is nothing but literal commands in a list or a pipeline.
    plain: tuple[Words, ...]
    # Whether it runs something whose name is known only then.
    obscure: bool
    # The destructive thing that it does, if any.
    danger: str | None

    @property
    def is_for_reading(self) -> bool:
        return bool(self.plain) and all(map(is_reader, self.plain))


_TOO_LONG = Script((), (), obscure=True, danger="a script too long to check")


@lru_cache(maxsize=32)
def parse_script(text: str, depth: int = 0) -> Script:
    # A backslash joins two lines, except in a comment, so both readings are looked at.
    both = "\n".join(dict.fromkeys([text.replace("\\\n", ""), text]))
    root = Parser(_BASH).parse(both.encode(errors="replace")).root_node
    commands = [node for node in _descend(root) if node.type == "command"]
    if len(commands) > _MOST_COMMANDS:
        return _TOO_LONG
    written = [words for node in commands if (words := _words(node))]
    runs = list(islice((run for words in written for run in unwrap(words)), _MOST_COMMANDS + 1))
    if len(runs) > _MOST_COMMANDS:
        return _TOO_LONG
    obscure = root.has_error or any(re.search(r"[$`*?{]", words[0]) for words in written)
    obscure = obscure or any(re.match(r"[$`]", run[0]) for run in runs)
    for source in [source for run in runs if (source := _handed_on(run)) is not None]:
        inner = parse_script(source, depth + 1) if source and depth < _DEEPEST else None
        runs += inner.runs if inner else ()
        obscure = obscure or not inner or inner.obscure
    is_plain = not (obscure or _AMBIGUOUS.search(text)) and all(map(_is_plain, _descend(root)))
    if any(_SIDE_DOOR.match(word) for words in written for word in words):
        is_plain = False
    # Beside a command that may write, a reader cannot be held to reading by the sandbox.
    readers = list(filter(is_reader, written))
    if readers != written and not all(map(surely_reads, readers)):
        is_plain = False
    danger = next(filter(None, map(danger_in, runs)), None)
    return Script(tuple(runs), tuple(written) if is_plain else (), obscure, danger)


def _descend(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _words(command: Node) -> Words:
    nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
    # The parser takes the arguments after a redirection for more of its targets.
    holder = command.parent
    while holder and holder.type in _CHAINS and holder.end_byte == command.end_byte:
        holder = holder.parent
    if holder and holder.type == "redirected_statement":
        for redirect in holder.children_by_field_name("redirect"):
            nodes += redirect.children_by_field_name("destination")[1:]
    return tuple(_unquote(_text(node)) for node in nodes)


def _unquote(word: str) -> str:
    def inside(match: re.Match[str]) -> str:
        return match[1] or match[3] or re.sub(r'\\([$`"\\])', r"\1", match[2] or "")

    return _QUOTED.sub(inside, word)


def _is_plain(node: Node) -> bool:
    if node.type == "file_redirect":
        return bool(_HARMLESS_REDIRECT.fullmatch(_text(node)))
    if node.type == "word":
        # Braces expand to words that nobody checked.
        return not re.search(r"[{}$`]", _text(node))
    if node.type == "string_content":
        return not re.search(r"`|\$[({\[]", _text(node))
    if not node.is_named:
        return node.type not in ("&", "$")
    return node.type in _PLAIN or node.type in _LITERALS or node.type == "file_descriptor"


def _handed_on(words: Words) -> str | None:
    """The script given to another shell: empty if it comes from a pipe, None with no such shell."""
    name, *arguments = words
    if name == "eval":
        return " ".join(arguments)
    if name.rpartition("/")[2] not in _SHELLS:
        return None
    for index, word in enumerate(arguments):
        if re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return next((item for item in arguments[index:] if not item.startswith("-")), "")
    return "" if all(word.startswith("-") for word in arguments) else None
