"""Writing settings to the `.env` in Gofer's home, which only its owner may read."""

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
    """Set `values` and keep every other line. The file is replaced whole or not at all."""
    file = Path(os.path.realpath(home / ".env"))
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        if is_tracked(file):
            raise UsageError(f"Git tracks {file}, so no secret goes there. Untrack it first.")
        before = decode(file.read_bytes()) if file.exists() else ""
        kept = "".join(
            binding.original.string
            for binding in parse_stream(io.StringIO(before))
            if (binding.key or "").upper() not in values
        )
        lines = [kept.rstrip("\n"), *(f"{key}={_quoted(value)}" for key, value in values.items())]
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            draft = Path(scratch, ".env")
            draft.touch(mode=0o600)
            draft.write_text("\n".join(filter(None, lines)) + "\n", "utf-8", "surrogateescape")
            draft.replace(file)
    except OSError as error:
        raise GoferError(
            f"Cannot write {file} ({error.strerror}). Set GOFER_HOME to a folder that you own."
        ) from None
    return file


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./:@+,-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
