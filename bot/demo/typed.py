"""What Discord's own client makes of typed text: mentions, and commands with their options."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bot.discord.messages.markup import plain
from subagents.base.errors import UsageError
from subagents.base.fuzzy import nearest, slips

# As SimCord's catalog has them.
Entry = Mapping[str, Any]
Option = Mapping[str, Any]
# The ids of the server's members, roles and channels, by the type of option and then by name.
Names = Mapping[str, Mapping[str, int]]

_LABEL = re.compile(r"(?<!\S)([\w-]+):(?!//)")
_QUOTED = re.compile(r'\s*"(.*?)"(?=\s+[\w-]+:|\s*\Z)', re.DOTALL)
_NUMBERS = {
    "integer": (r"-?(0|[1-9]\d*)", "a whole number"),
    "number": (r"-?(\d+\.?\d*|\.\d+)", "a number"),
}
_QUOTE_ADVICE = "If that is part of a value, put the value in double quotes."


def with_mentions(text: str, name: str, id: int) -> str:
    """Code, addresses and longer names are left as they are."""
    pattern = rf"(?is)(```.*?```|`[^`]*`)|(?<![\w/])@{re.escape(name)}(?![\w/-])"
    return re.sub(pattern, lambda found: found[1] or f"<@{id}>", text)


def parse_command(
    text: str, commands: Sequence[Entry], names: Names
) -> tuple[Entry, dict[str, str | bool]]:
    """Raises a `UsageError` whose text is markdown."""
    command, rest = _find(text.strip().removeprefix("/"), commands)
    options = {option["name"]: option for option in command["options"]}
    values = _split(rest, command)
    for name, option in options.items():
        if option["required"] and name not in values:
            raise UsageError(f"`/{command['invocation']}` needs `{name}:` and a value.")
    return command, {name: _convert(value, options[name], names) for name, value in values.items()}


def _find(text: str, commands: Sequence[Entry]) -> tuple[Entry, str]:
    for command in commands:
        found = re.match(r"\s+".join(command["path"]) + r"(?!\S)", text, re.IGNORECASE)
        if found:
            return command, text[found.end() :]
    words = text.lower().split() or [""]
    group = [f"/{one['invocation']}" for one in commands if one["path"][0] == words[0]]
    if group:
        raise UsageError(f"`/{words[0]}` is a group of commands. Use {_either(group)}.")
    meant = nearest(words[0], (one["path"][0] for one in commands), least=60)
    advice = f"Did you mean `/{meant[0]}`?" if meant else "`/help` lists them."
    raise UsageError(f"There is no command /{plain(words[0], 40)}. {advice}")


def _split(text: str, command: Entry) -> dict[str, str]:
    """Text before any option's name is the first option's value."""
    known = [option["name"] for option in command["options"]]
    title = f"`/{command['invocation']}`"
    values: dict[str, str] = {}
    while text := text.strip():
        if not known:
            raise UsageError(f"{title} takes no options.")
        label = _LABEL.match(text)
        name, text = (label[1].lower(), text[label.end() :]) if label else (known[0], text)
        if name not in known:
            problem = f"{title} has no option {plain(name, 40)}. Use {_either(known)}."
            raise UsageError(f"{problem} {_QUOTE_ADVICE}" if values else problem)
        if name in values:
            raise UsageError(f"`{name}` is given twice. {_QUOTE_ADVICE}")
        quoted = _QUOTED.match(text)
        if quoted:
            value = quoted[1]
            end = quoted.end()
        else:
            end = _next_option(text, known, given={name, *values})
            value = text[:end].strip()
        if not value:
            raise UsageError(f"`{name}:` needs a value.")
        values[name] = value
        text = text[end:]
    return values


def _next_option(text: str, known: list[str], given: set[str]) -> int:
    """A word that is one slip from an unused option counts too, so that it is reported."""
    for label in _LABEL.finditer(text):
        word = label[1].lower()
        if word in known or any(slips(word, name) == 1 for name in known if name not in given):
            return label.start()
    return len(text)


def _convert(value: str, option: Option, names: Names) -> str | bool:
    name = option["name"]
    kind = option["type"]
    if kind == "attachment":
        raise UsageError(f"To attach a `{name}`, pick the command from the list. {_QUOTE_ADVICE}")
    if kind in _NUMBERS and not re.fullmatch(_NUMBERS[kind][0], value, re.ASCII):
        raise UsageError(f"`{name}` takes {_NUMBERS[kind][1]}, not {plain(value, 40)}.")
    allowed: dict[str, str | bool] = {one["name"]: str(one["value"]) for one in option["choices"]}
    allowed |= {"true": True, "false": False} if kind == "boolean" else {}
    allowed |= {label: str(id) for label, id in names.get(kind, {}).items()}
    if not allowed:
        return value
    for label, meant in allowed.items():
        if label.lstrip("@#").lower() == value.lstrip("@#").lower():
            return meant
    raise UsageError(f"`{name}` takes {_either(list(allowed))}, not {plain(value, 40)}.")


def _either(words: Sequence[str]) -> str:
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} or {last}" if others else last
