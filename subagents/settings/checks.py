"""Checks of a setting's value beyond its type.

Each raises ValueError, with text that follows the setting's name in a sentence.
"""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from subagents.base.errors import UsageError
from subagents.permissions.rules import parse_rule
from subagents.settings.model_names import parse_model

# These are how the lines and the base 64 of private and public keys begin.
_PIECE_OF_A_KEY = re.compile(r"PRIVATE KEY|MII\w{5}|b3BlbnNzaC1rZXk|AAAA[BCE][23]")
_HIGHEST_PORT = 65535
_LEAST_CONTEXT_TOKENS = 4096


def _check_rule(text: str) -> None:
    """Require a rule that parses, and that does not name an agent."""
    rule = parse_rule(text)
    if rule.tool == "task" and rule.pattern:
        raise ValueError(f"cannot take {text}; only an agent file's tools can name agents")


def _check_tool(text: str) -> None:
    """Require the name of a tool, without a pattern in brackets."""
    _check_rule(text)
    if "(" in text:
        raise ValueError(f"takes names of tools only; put {text} under allow, ask or deny")


def _check_model(text: str) -> None:
    """Require a model name whose provider can be told."""
    try:
        parse_model(text)
    except UsageError:
        raise ValueError(f"must say who serves {text}, as in openai:{text}") from None


ModelNames = tuple[Annotated[str, _check_model], ...]
RuleTexts = tuple[Annotated[str, _check_rule], ...]
ToolNames = tuple[Annotated[str, _check_tool], ...]


def check_no_wildcard(ids: tuple[str, ...]) -> None:
    """Refuse `*` in a list of ids, where it would let every bot talk to Gofer."""
    if "*" in ids:
        raise ValueError("must name each bot or webhook by its id")


def check_context_size(tokens: int) -> None:
    if tokens < _LEAST_CONTEXT_TOKENS:
        raise ValueError("must be 4096 or more; give the model server a larger context first")


def check_zone(name: str) -> None:
    from subagents.base.zones import find_zone

    if find_zone(name) is None:
        raise ValueError("must be a time zone such as Europe/Berlin")


def check_hosts(hosts: tuple[str, ...]) -> None:
    if not all(re.fullmatch(r"[\w.-]+(:\d+)?(/[\w./-]*)?", host, re.ASCII) for host in hosts):
        raise ValueError("must be hosts separated by commas, as in github.com/acme,git.corp:2222")


def parse_setup_host(text: str) -> str:
    """Return an entry of `setup_hosts`, which may be a URL, as `host`, `host:port` or `*.host`."""
    form = r"(?a)(?:https?://)?((?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?(?::(\d{1,5}))?(?:/[^\s@]*)?"
    match = re.fullmatch(form, text.lower())
    # The message does not quote the entry, since a pasted URL may hold a password.
    if not match or not 0 < int(match[2] or 1) <= _HIGHEST_PORT:
        raise ValueError(
            "must be hosts with no user or password, "
            "as in files.example.com, nexus.corp:8081 or *.example.com"
        )
    return f"{match[1]}:{int(match[2])}" if match[2] else match[1]


def check_variables(variables: dict[str, str]) -> None:
    """Require names and values that a process's environment can hold."""
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name:
            raise ValueError("names a variable that is empty, or has = or a NUL character")
        if "\0" in value:
            raise ValueError(f"gives {name} a NUL character, which no variable can hold")


def check_report_glob(pattern: str) -> None:
    """Require a glob for files inside the repository."""
    names = pattern.split("/")
    has_misplaced_stars = any("**" in name and name != "**" for name in names)
    if (
        pattern.startswith(("/", "~"))
        or ".." in names
        or names[-1] in ("", ".", "**")
        or has_misplaced_stars
    ):
        raise ValueError("must name files inside the repository, like build/junit/*.xml")


def check_test_only(command: str) -> None:
    """Require a command with `{tests}` outside of quotes, where names would become shell."""
    *pieces, _end = command.split("{tests}")
    if not pieces:
        raise ValueError("must say where the tests' names go, like ./run-tests {tests}")
    try:
        for piece in pieces:
            shlex.split(piece)
    except ValueError:
        raise ValueError(
            "has {tests} inside quotes; take them away, as Gofer quotes each name"
        ) from None


def check_forges(forges: tuple[str, ...], kinds: tuple[str, ...]) -> None:
    """Require entries of the form `host[:port][/path]=kind`."""
    address = r"(?:https?://)?[\w.-]+(?::(\d{1,5}))?(?:/[\w./-]*)?"
    for entry in forges:
        match = re.fullmatch(rf"(?ai){address} *= *(?:{'|'.join(kinds)})", entry)
        if not match or int(match[1] or 0) > _HIGHEST_PORT:
            raise ValueError(
                f"must be [http://]host[:port][/prefix]={'|'.join(kinds)}, separated by commas; "
                "Forgejo counts as gitea"
            )


def check_commit_name(name: str) -> None:
    if re.search(r"[<>\x00-\x1f]", name):
        raise ValueError("must be a name alone, such as Gofer; the address is commit_email")


def check_email(address: str) -> None:
    if not re.fullmatch(r"[^\s<>@]+@[^\s<>@]+", address):
        raise ValueError("must be an address alone, such as gofer@example.com")


def check_key_file(file: Path) -> None:
    if _PIECE_OF_A_KEY.search(str(file)):
        raise ValueError("must be the path of the key's file, and not the key")


def check_key_or_file(text: str) -> None:
    if "-----BEGIN" not in text and _PIECE_OF_A_KEY.search(text):
        raise ValueError("must be the whole key, with its BEGIN and END lines, or its file's path")


def file_of_key(key_or_path: str | None) -> Path | None:
    """Return the file that a setting names, or None if it holds the key itself."""
    if not key_or_path or "-----BEGIN" in key_or_path:
        return None
    return Path(os.path.realpath(os.path.expanduser(key_or_path)))


def check_positive(number: float) -> None:
    if number <= 0:
        raise ValueError("must be more than 0")


def _check_ids(ids: tuple[str, ...]) -> None:
    if not all(item == "*" or (item.isascii() and item.isdigit()) for item in ids):
        raise ValueError("must be Discord ids (digits) separated by commas, or *")


def _check_server_ids(ids: tuple[str, ...]) -> None:
    """Require Discord ids, `*`, or the word `owner`."""
    try:
        _check_ids(tuple(item for item in ids if item != "owner"))
    except ValueError as error:
        raise ValueError(f"{error}; the word owner stands for the owner's servers") from None


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("must be a URL that starts with http:// or https://")


Ids = Annotated[tuple[str, ...], _check_ids]
ServerIds = Annotated[tuple[str, ...], _check_server_ids]
SetupHosts = tuple[Annotated[str, parse_setup_host], ...]
Url = Annotated[str, _check_url]
