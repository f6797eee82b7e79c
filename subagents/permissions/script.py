"""What a shell command would run, as far as its text tells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from subagents.permissions.commands import Words, danger_in, is_reader, surely_reads, unwrap

_BASH = Language(tree_sitter_bash.language())
_LITERALS = {"word", "number", "raw_string", "string", "string_content", "concatenation"}
_PLAIN = {"program", "list", "pipeline", "command", "command_name", "redirected_statement"}
_CHAINS = {"list", "pipeline", "negated_command"}
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)""", re.DOTALL)
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|[12&]?> ?/dev/null")
# The parser and bash disagree about where words end around these.
_AMBIGUOUS = re.compile(r"\\\s|[^\S \t\n]|[\x00-\x08\x0e-\x1f]")
# With these options, a program that looks harmless writes a file or starts another.
_OPTION_WITH_SIDE_EFFECT = re.compile(
    r"--(?:output|exec|ext-diff|upload-pack|receive-pack|pre|open-files-in-pager)(?:=|$)"
    r"|-(?:exec|execdir|ok|okdir|fprint0?|fprintf|fls)$"
)
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_MAX_NESTED_SHELLS = 4
_MOST_COMMANDS = 400


@dataclass(frozen=True)
class Script:
    """What the permission rules need to know about a shell script."""

    # Every command in it, including those that `sudo`, `xargs` or `sh -c` may be given.
    commands: tuple[Words, ...]
    # Its commands if it is nothing but literal commands in a list or a pipeline, or else none.
    plain_commands: tuple[Words, ...]
    # Whether it runs something whose name is known only at run time.
    is_obscure: bool
    # A description of the destructive thing that it does, if any.
    danger: str | None

    @property
    def is_for_reading(self) -> bool:
        """Tell whether the script is plain, and every command in it is meant for reading."""
        return bool(self.plain_commands) and all(map(is_reader, self.plain_commands))


_TOO_LONG = Script((), (), is_obscure=True, danger="a script too long to check")
_UNKNOWN = Script((), (), is_obscure=True, danger=None)


@lru_cache(maxsize=32)
def parse_script(text: str, depth: int = 0) -> Script:
    """Work out what a shell script would run. `depth` counts the `sh -c` calls around it."""
    # A backslash joins two lines, except in a comment, so both readings are looked at.
    readings = dict.fromkeys([text.replace("\\\n", ""), text])
    root = Parser(_BASH).parse("\n".join(readings).encode(errors="replace")).root_node
    nodes = [node for node in _walk(root) if node.type == "command"]
    if len(nodes) > _MOST_COMMANDS:
        return _TOO_LONG
    written_commands = list(filter(None, map(_command_words, nodes)))
    unwrapped = (command for words in written_commands for command in unwrap(words))
    commands = list(islice(unwrapped, _MOST_COMMANDS + 1))
    if len(commands) > _MOST_COMMANDS:
        return _TOO_LONG

    nested = _parse_nested_scripts(commands, depth)
    # A program's name is unknown if it holds an expansion or a glob. In a command that a wrapper
    # runs, only an expansion at the start of the name counts.
    is_obscure = (
        root.has_error
        or any(re.search(r"[$`*?{]", words[0]) for words in written_commands)
        or any(re.match(r"[$`]", words[0]) for words in commands)
        or any(script.is_obscure for script in nested)
    )
    for script in nested:
        commands += script.commands
    is_plain = not is_obscure and _is_plain_script(text, root, written_commands)
    danger = next(filter(None, map(danger_in, commands)), None)
    return Script(tuple(commands), tuple(written_commands) if is_plain else (), is_obscure, danger)


def _parse_nested_scripts(commands: list[Words], depth: int) -> list[Script]:
    """Parse the scripts that `commands` give to `eval` or to another shell."""
    scripts = []
    for words in commands:
        source = _nested_script(words)
        if source is None:
            continue
        is_readable = source != "" and depth < _MAX_NESTED_SHELLS
        scripts.append(parse_script(source, depth + 1) if is_readable else _UNKNOWN)
    return scripts


def _is_plain_script(text: str, root: Node, commands: list[Words]) -> bool:
    """Tell whether a script does only what its words say, so that allow rules can judge it."""
    if _AMBIGUOUS.search(text) or not all(map(_is_plain_node, _walk(root))):
        return False
    if any(_OPTION_WITH_SIDE_EFFECT.match(word) for words in commands for word in words):
        return False
    # The sandbox can make the files read only if all the commands are readers. Beside a command
    # that may write, each reader must be one that cannot write at all.
    readers = list(filter(is_reader, commands))
    return readers == commands or all(map(surely_reads, readers))


def _walk(root: Node) -> Iterator[Node]:
    """Yield `root` and every node below it, in the order of the source."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def _source_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _command_words(command: Node) -> Words:
    """Return the name and the arguments of a command, without their quotes."""
    nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
    # The parser takes the arguments after a redirection for more of its targets.
    statement = command.parent
    while statement and statement.type in _CHAINS and statement.end_byte == command.end_byte:
        statement = statement.parent
    if statement and statement.type == "redirected_statement":
        for redirect in statement.children_by_field_name("redirect"):
            nodes += redirect.children_by_field_name("destination")[1:]
    return tuple(_unquote(_source_of(node)) for node in nodes)


def _unquote(word: str) -> str:
    """Remove the quotes and backslash escapes from a word, as the shell would."""

    def unquote_part(match: re.Match[str]) -> str:
        single_quoted, double_quoted, escaped = match.groups()
        if double_quoted is not None:
            return re.sub(r'\\([$`"\\])', r"\1", double_quoted)
        return single_quoted if escaped is None else escaped

    return _QUOTED.sub(unquote_part, word)


def _is_plain_node(node: Node) -> bool:
    """Tell whether a node has no expansion, background job or redirection to a file."""
    if node.type == "file_redirect":
        return bool(_HARMLESS_REDIRECT.fullmatch(_source_of(node)))
    if node.type == "word":
        # Braces expand to words that nobody checked.
        return not re.search(r"[{}$`]", _source_of(node))
    if node.type == "string_content":
        return not re.search(r"`|\$[({\[]", _source_of(node))
    if not node.is_named:
        return node.type not in ("&", "$")
    return node.type in _PLAIN or node.type in _LITERALS or node.type == "file_descriptor"


def _nested_script(words: Words) -> str | None:
    """Return the script that a command gives to `eval` or to another shell.

    Return an empty string if that shell reads its script from a pipe, and None if the command
    starts no shell or the shell runs a file.
    """
    name, *arguments = words
    if name == "eval":
        return " ".join(arguments)
    if name.rpartition("/")[2] not in _SHELLS:
        return None
    for index, word in enumerate(arguments):
        has_c_option = re.fullmatch(r"-[a-z]*c[a-z]*", word)
        if has_c_option:
            return next((item for item in arguments[index:] if not item.startswith("-")), "")
    return "" if all(word.startswith("-") for word in arguments) else None
