"""Saving of settings to the `.env` in Gofer's home, which only its owner may read."""

import io
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import decode
from subagents.settings.sources import is_tracked


def save_variables(home: Path, values: Mapping[str, str]) -> Path:
    """Set `values` in the `.env` in `home`, keeping every other line, and return its path."""
    file = Path(os.path.realpath(home / ".env"))
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        if is_tracked(file):
            raise UsageError(f"Git tracks {file}, so no secret goes there. Untrack it first.")
        old_text = decode(file.read_bytes()) if file.exists() else ""
        _replace_privately(file, _with_values(old_text, values))
    except OSError as error:
        raise GoferError(
            f"Cannot write {file} ({error.strerror}). Set GOFER_HOME to a folder that you own."
        ) from None
    return file


def _with_values(text: str, values: Mapping[str, str]) -> str:
    """Return the text of a `.env` with `values` at its end, in place of their old lines."""
    other_lines = "".join(
        binding.original.string
        for binding in parse_stream(io.StringIO(text))
        if (binding.key or "").upper() not in values
    )
    new_lines = [f"{key}={_quote(value)}" for key, value in values.items()]
    return "\n".join(filter(None, [other_lines.rstrip("\n"), *new_lines])) + "\n"


def _replace_privately(file: Path, text: str) -> None:
    """Replace `file` whole or not at all, by one that only its owner may read."""
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        draft = Path(scratch, ".env")
        draft.touch(mode=0o600)
        draft.write_text(text, "utf-8", "surrogateescape")
        draft.replace(file)


def _quote(value: str) -> str:
    """Return `value` as a `.env` must spell it, in single quotes if it needs any."""
    if re.fullmatch(r"[\w./:@+,-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
