"""The readers of the files that settings come from: `.env` and `gofer.toml`."""

from __future__ import annotations

import io
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subagents.base.errors import UsageError
from subagents.base.files import read_regular
from subagents.base.text import decode, decode_without_zeros
from subagents.git.environment import git_environment
from subagents.settings.pasted import pasting_fault
from subagents.settings.schema import FORGE_WORDS

if TYPE_CHECKING:
    from dotenv.parser import Binding

MAX_FILE_BYTES = 1_000_000
_GIT_TIMEOUT_SECONDS = 10
# The start of a variable that Gofer reads.
_SETTING = re.compile(
    rf"(?i)\b(?:GOFER_|ANTHROPIC_|OPENAI_|GITHUB_APP_|(?:DISCORD|{'|'.join(FORGE_WORDS)})_TOKEN)"
)


@dataclass(frozen=True)
class SettingsSource:
    """The values from one source, under the keys that were typed there."""

    # The name of the source in a message, such as a file's path.
    place: str
    values: dict[str, Any]
    # Whether the keys are variables, such as GOFER_PROFILE, and not names of fields.
    uses_variables: bool = True
    # The keys and values of lines whose key comes again further down.
    replaced: tuple[tuple[str, Any], ...] = ()


def is_tracked(path: Path) -> bool:
    """Tell whether git tracks `path`, in which case anyone who can push decides what it says.

    If git hangs or fails inside a repository, the safe answer is given, which is True.
    """
    command = ["git", "ls-files", "--", f":(icase,literal){path.name}"]
    # Without this setting, git refuses to look into a repository that another user owns.
    environment = git_environment({"safe.directory": "*"})
    try:
        listing = subprocess.run(
            command,
            cwd=path.parent,
            env=environment,
            capture_output=True,
            timeout=_GIT_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:  # Git is not installed, or the folder does not exist.
        return False
    except subprocess.TimeoutExpired:
        return True
    if listing.returncode:
        # A repository too broken to answer may well track the file.
        return b"not a git repository" not in listing.stderr
    return bool(listing.stdout)


def read_dotenv(path: Path) -> SettingsSource:
    """Read a `.env` file. Raise UsageError for a line that cannot be read."""
    from dotenv.parser import parse_stream

    bindings = list(parse_stream(io.StringIO(_read_settings_file(path))))
    # A project's own `.env`, with nothing in it for Gofer, may follow another program's syntax.
    is_for_gofer = any(_SETTING.search(_without_comments(binding)) for binding in bindings)
    values: dict[str, Any] = {}
    replaced = []
    for binding in bindings:
        if is_for_gofer and _is_unreadable(binding):
            raise UsageError(_explain_dotenv_error(path, binding))
        if binding.key:
            key = binding.key.upper()
            if key in values:
                replaced.append((key, values[key]))
            values[key] = binding.value
    return SettingsSource(str(path), values, replaced=tuple(replaced))


def mentions_variable(path: Path, variables: tuple[str, ...]) -> bool:
    """Tell whether `path` belongs to this user or to root, and has one of `variables` in it."""
    data = read_regular(path, MAX_FILE_BYTES)
    if data is None or path.stat().st_uid not in (0, os.getuid()):
        return False
    # Drop the zero bytes that UTF-16 puts between letters, so that they cannot hide a guard. The
    # caller then reads such a file, and refuses it for its encoding.
    text = decode_without_zeros(data).upper()
    return any(variable in text for variable in variables)


def read_toml(path: Path) -> SettingsSource:
    """Read a `gofer.toml`. Raise UsageError, naming the line, if it is not valid TOML."""
    import tomllib

    text = _read_settings_file(path)
    try:
        return SettingsSource(str(path), tomllib.loads(text), uses_variables=False)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(_explain_toml_error(path, text, str(error))) from None


def _explain_toml_error(path: Path, text: str, error: str) -> str:
    """Return the message for the parser's `error`, naming what was pasted if that is the cause."""
    if "\r" in text and "\n" not in text:
        return f"{path} is not valid TOML: its lines end in CR alone. Save it with LF or CRLF."
    suspects = list(enumerate(text.split("\n"), start=1))
    # The parser names no line for an error at the end of the file, such as an unclosed quote.
    position = re.search(r"\(at line (\d+), column \d+\)$", error)
    if position:
        suspects = [suspects[int(position[1]) - 1]]
    for number, line in suspects:
        fault = pasting_fault(line)
        if fault:
            return f"{path} is not valid TOML: line {number} has {fault}."
    return f'{path} is not valid TOML: {error}. Write key = "value".'


def _explain_dotenv_error(path: Path, binding: Binding) -> str:
    """Return the message for an entry of a `.env` that cannot be read, without quoting it."""
    text = binding.original.string
    entry = text.lstrip()
    # The parser counts the blank lines above an entry as part of that entry.
    blank_lines = text.removesuffix(entry).count("\n")
    place = f"{path}, line {binding.original.line + blank_lines}"
    fault = pasting_fault(entry.partition("\n")[0])
    if fault:
        return f"{place} has {fault}."
    return (
        f"{place}: write it as NAME=value, "
        "with one setting on the line, nothing before the name, and quotes closed."
    )


def _without_comments(binding: Binding) -> str:
    return re.sub(r"(?m)(?:^|\s)#.*", "", binding.original.string)


def _is_unreadable(binding: Binding) -> bool:
    """Tell whether an entry of a `.env` is malformed, or has swallowed another setting."""
    if binding.error:
        return True
    if binding.key is None:  # The entry is a comment or blank.
        return False
    if not re.fullmatch(r"[\w.-]+", binding.key):
        return True
    if binding.value is None:
        # A bare name is valid for Docker, so it is refused only if it is one of Gofer's settings.
        return bool(_SETTING.match(binding.key))
    # This finds a second setting on the line, or a later one that an open quote has swallowed.
    return bool(re.search(r"(?i)[\s;]GOFER_\w+ *=", binding.value))


def _read_settings_file(path: Path) -> str:
    """Return a file's text. Raise UsageError if it is unreadable, too large or not text."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over 1 MB, too large for a settings file. Check the path.")
    text = decode(data)
    if "\0" in text:
        raise UsageError(
            f"{path} has zero bytes in it, as UTF-16 without a byte order mark and UTF-32 do. "
            "Save it as UTF-8."
        )
    return text
