"""Saving of settings: variables to the `.env` in Gofer's home, and commands to `gofer.toml`."""

import io
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from dotenv.parser import parse_stream
from tomlkit.items import InlineTable

from subagents.base.errors import GoferError, UsageError
from subagents.base.files import replace_privately
from subagents.base.text import decode
from subagents.git.layout import checkout_around
from subagents.settings.loading import field_name_of
from subagents.settings.schema import Settings
from subagents.settings.sources import is_tracked

# Each is a command, or the names of services.
Commands = Mapping[str, str | tuple[str, ...]]


def save_variables(home: Path, values: Mapping[str, str]) -> Path:
    """Set `values` in the `.env` in `home`, keeping every other line, and return its path."""
    file = Path(os.path.realpath(home / ".env"))
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        if is_tracked(file):
            raise UsageError(f"Git tracks {file}, so no secret goes there. Untrack it first.")
        old_text = decode(file.read_bytes()) if file.exists() else ""
        new_text = _with_values(old_text, values)
        replace_privately(file, new_text.encode(errors="surrogateescape"))
    except OSError as error:
        raise GoferError(
            f"Cannot write {file} ({error.strerror}). Set GOFER_HOME to a folder that you own."
        ) from None
    return file


def require_savable_toml(settings: Settings) -> Path:
    """Return the operator's `gofer.toml`, or raise UsageError if it is inside a repository."""
    file = Path(os.path.realpath(settings.config or settings.home / "gofer.toml"))
    if checkout_around(file.parent):
        raise UsageError(
            f"{file} is inside a repository, where a commit could change it, so Gofer saves no "
            "commands there. Move it out, or copy into it what gofer doctor suggests."
        )
    return file


def save_repo_commands(settings: Settings, table: str, commands: Commands) -> Path:
    """Set `commands` in `[repos.TABLE]`, keeping comments and layout, and return the file."""
    return _save_table(settings, "repos", table, commands)


def save_agent(settings: Settings, name: str, command: tuple[str, ...]) -> Path:
    """Set the command of `[agents.NAME]`, keeping comments and layout, and return the file."""
    return _save_table(settings, "agents", name, {"command": command})


def _save_table(settings: Settings, section: str, table: str, commands: Commands) -> Path:
    file = require_savable_toml(settings)
    try:
        exists = file.exists()
        old_text = decode(file.read_bytes()) if exists else ""
        new_text = _with_commands(old_text, section, table, commands)
        if exists:
            # The file is written in place, since it may be mounted alone or have another owner.
            file.write_bytes(new_text.encode())
        else:
            replace_privately(file, new_text.encode(errors="surrogateescape"))
    except OSError as error:
        raise GoferError(
            f"Cannot write {file} ({error.strerror}). Copy into it what gofer doctor suggests."
        ) from None
    except ValueError:
        raise GoferError(
            f"Cannot add to {file} as it is laid out. Copy into it what gofer doctor suggests."
        ) from None
    return file


def _with_commands(text: str, section: str, table: str, commands: Commands) -> str:
    """Return the text of a `gofer.toml` with `commands` in `[SECTION.TABLE]`.

    Raises ValueError rather than change anything else that the file says.
    """
    values = {key: each if isinstance(each, str) else list(each) for key, each in commands.items()}
    line_end = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    document = tomlkit.parse(text)
    section_key = next((key for key in document if field_name_of(key) == section), section)
    tables = document.get(section_key, {})
    if table in tables or isinstance(tables, InlineTable):
        tables.setdefault(table, tomlkit.inline_table()).update(values)
        new_text = tomlkit.dumps(document)
    else:
        # Next to dotted keys, tomlkit would put a new table above keys that it would then swallow.
        new_table = tomlkit.dumps({section_key: {table: values}})
        new_text = f"{text.rstrip()}\n\n{new_table}".lstrip()
    expected = tomllib.loads(text)
    expected.setdefault(section_key, {}).setdefault(table, {}).update(values)
    if tomllib.loads(new_text) != expected:
        raise ValueError("The edit changes more than the commands.")
    return new_text.replace("\n", line_end)


def _with_values(text: str, values: Mapping[str, str]) -> str:
    """Return the text of a `.env` with `values` at its end, in place of their old lines."""
    other_lines = "".join(
        binding.original.string
        for binding in parse_stream(io.StringIO(text))
        if (binding.key or "").upper() not in values
    )
    new_lines = [f"{key}={_quote(value)}" for key, value in values.items()]
    return "\n".join(filter(None, [other_lines.rstrip("\n"), *new_lines])) + "\n"


def _quote(value: str) -> str:
    """Return `value` as a `.env` must spell it, in single quotes if it needs any."""
    if re.fullmatch(r"[\w./:@+,-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
