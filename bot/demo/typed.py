"""Parsing typed text into mentions and commands, as Discord's own client does."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bot.discord.messages.markup import plain
from subagents.base.errors import UsageError
from subagents.base.fuzzy import count_typos, nearest

# A command and one of its options, as SimCord's catalog describes them.
CatalogCommand = Mapping[str, Any]
CatalogOption = Mapping[str, Any]
# The ids of the server's members, roles and channels, by the type of option and then by name.
IdsByName = Mapping[str, Mapping[str, int]]

# An option's `name:`, but not the `https:` of an address.
_OPTION_LABEL = re.compile(r"(?<!\S)([\w-]+):(?!//)")
# A value in double quotes, which the next option or the end of the text must follow.
_QUOTED_VALUE = re.compile(r'\s*"(.*?)"(?=\s+[\w-]+:|\s*\Z)', re.DOTALL)
# For each numeric type of option: the pattern of a value, and what an error calls such a value.
_NUMBERS = {
    "integer": (r"-?(0|[1-9]\d*)", "a whole number"),
    "number": (r"-?(\d+\.?\d*|\.\d+)", "a number"),
}
_LEAST_SIMILARITY_PERCENT = 60
# An error repeats at most this many characters of what was typed.
_LONGEST_ECHO = 40
_QUOTE_ADVICE = "If that is part of a value, put the value in double quotes."


def with_mentions(text: str, name: str, user_id: int) -> str:
    """Turn each `@name` into a mention, except in code, in addresses and in longer names."""
    pattern = rf"(?is)(?P<code>```.*?```|`[^`]*`)|(?<![\w/])@{re.escape(name)}(?![\w/-])"
    return re.sub(pattern, lambda match: match["code"] or f"<@{user_id}>", text)


def list_subcommands(text: str, commands: Sequence[CatalogCommand]) -> str | None:
    """Return a group's commands as markup if `text` is only the group's name, or else None."""
    name = text.strip().removeprefix("/").lower()
    entries = [
        f"`/{command['invocation']}`\n-# {command['description']}"
        for command in commands
        if len(command["path"]) > 1 and command["path"][0] == name
    ]
    return "\n".join([f"**The commands of /{name}**", *entries]) if entries else None


def parse_command(
    text: str, commands: Sequence[CatalogCommand], names: IdsByName
) -> tuple[CatalogCommand, dict[str, str | bool]]:
    """Return the command that `text` spells out, and its options' values by name.

    `names` turns a typed member, role or channel into its id. A mistake raises a `UsageError`
    whose text is Markdown.
    """
    command, rest = _find_command(text.strip().removeprefix("/"), commands)
    options = {option["name"]: option for option in command["options"]}
    values = _split_options(rest, command)
    for name, option in options.items():
        if option["required"] and name not in values:
            raise UsageError(f"`/{command['invocation']}` needs `{name}:` and a value.")
    return command, {
        name: _convert_value(value, options[name], names) for name, value in values.items()
    }


def _find_command(text: str, commands: Sequence[CatalogCommand]) -> tuple[CatalogCommand, str]:
    """Return the command with which `text` starts, and the rest of the text."""
    for command in commands:
        match = re.match(r"\s+".join(command["path"]) + r"(?!\S)", text, re.IGNORECASE)
        if match:
            return command, text[match.end() :]
    words = text.lower().split()
    name = words[0] if words else ""
    in_group = [f"/{command['invocation']}" for command in commands if command["path"][0] == name]
    if in_group:
        raise UsageError(f"`/{name}` is a group of commands. Use {_list_alternatives(in_group)}.")
    top_level_names = (command["path"][0] for command in commands)
    similar = nearest(name, top_level_names, least=_LEAST_SIMILARITY_PERCENT)
    advice = f"Did you mean `/{similar[0]}`?" if similar else "`/help` lists them."
    raise UsageError(f"There is no command /{plain(name, _LONGEST_ECHO)}. {advice}")


def _split_options(text: str, command: CatalogCommand) -> dict[str, str]:
    """Split `name: value` pairs. Text before any name is the first option's value."""
    known = [option["name"] for option in command["options"]]
    title = f"`/{command['invocation']}`"
    values: dict[str, str] = {}
    while text := text.strip():
        if not known:
            raise UsageError(f"{title} takes no options.")
        label = _OPTION_LABEL.match(text)
        if label:
            name = label[1].lower()
            text = text[label.end() :]
        else:
            name = known[0]
        if name not in known:
            typed_name = plain(name, _LONGEST_ECHO)
            problem = f"{title} has no option {typed_name}. Use {_list_alternatives(known)}."
            raise UsageError(f"{problem} {_QUOTE_ADVICE}" if values else problem)
        if name in values:
            raise UsageError(f"`{name}` is given twice. {_QUOTE_ADVICE}")
        quoted = _QUOTED_VALUE.match(text)
        if quoted:
            value = quoted[1]
            end = quoted.end()
        else:
            end = _start_of_next_option(text, known, given={name, *values})
            value = text[:end].strip()
        if not value:
            raise UsageError(f"`{name}:` needs a value.")
        values[name] = value
        text = text[end:]
    return values


def _start_of_next_option(text: str, known: list[str], given: set[str]) -> int:
    """Return where the next option's name starts in `text`, or the text's end.

    `known` are the command's options, and `given` those that have a value already. A word that is
    one typo away from an option not yet given counts too, so that the typo is reported.
    """
    for label in _OPTION_LABEL.finditer(text):
        word = label[1].lower()
        names_an_option = word in known or any(
            count_typos(word, name) == 1 for name in known if name not in given
        )
        if names_an_option:
            return label.start()
    return len(text)


def _convert_value(value: str, option: CatalogOption, names: IdsByName) -> str | bool:
    """Check a typed value against its option, and return it in the form that SimCord takes."""
    name = option["name"]
    kind = option["type"]
    if kind == "attachment":
        raise UsageError(f"To attach a `{name}`, pick the command from the list. {_QUOTE_ADVICE}")
    if kind in _NUMBERS:
        pattern, description = _NUMBERS[kind]
        if not re.fullmatch(pattern, value, re.ASCII):
            raise UsageError(f"`{name}` takes {description}, not {plain(value, _LONGEST_ECHO)}.")
    allowed = _allowed_values(option, names)
    if not allowed:
        return value
    # Accept a choice's bare value too, since its name may be as long as
    # "inbox · pull requests that wait".
    for choice in option["choices"]:
        if str(choice["value"]).lower() == value.lower():
            return str(choice["value"])
    for label, converted in allowed.items():
        if label.lstrip("@#").lower() == value.lstrip("@#").lower():
            return converted
    labels = [label.partition(" · ")[0] for label in allowed]
    raise UsageError(
        f"`{name}` takes {_list_alternatives(labels)}, not {plain(value, _LONGEST_ECHO)}."
    )


def _allowed_values(option: CatalogOption, names: IdsByName) -> dict[str, str | bool]:
    """Return an option's values by what is typed for each. It is empty if any text will do."""
    kind = option["type"]
    if kind == "boolean":
        return {"true": True, "false": False}
    if kind in names:
        return {label: str(target_id) for label, target_id in names[kind].items()}
    return {choice["name"]: str(choice["value"]) for choice in option["choices"]}


def _list_alternatives(words: Sequence[str]) -> str:
    """Join words as inline code, with commas and a last "or"."""
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} or {last}" if others else last
