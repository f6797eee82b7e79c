"""Where settings come from: the environment, `.env` files and `gofer.toml`."""

import io
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subagents.base.errors import UsageError
from subagents.base.text import decode
from subagents.git.environment import git_environment

MAX_FILE_BYTES = 1_000_000


@dataclass(frozen=True)
class SettingsSource:
    """Values under the keys that someone typed, and the place to name in a complaint."""

    place: str
    values: dict[str, Any]
    uses_variables: bool = True


def is_tracked(path: Path) -> bool:
    """Whether git tracks `path`, in which case anyone who can push decides what it says."""
    command = ["git", "ls-files", "--", f":(icase,literal){path.name}"]
    environment = git_environment({"safe.directory": "*"})
    try:
        listed = subprocess.run(
            command, cwd=path.parent, env=environment, capture_output=True, timeout=10
        )
    except FileNotFoundError:
        return False
    except subprocess.TimeoutExpired:
        return True
    if listed.returncode:
        # A repository too broken to answer may well track the file.
        return b"not a git repository" not in listed.stderr
    return bool(listed.stdout)


def read_dotenv(path: Path) -> SettingsSource:
    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(_read(path))):
        text = binding.original.string
        # Other programs share this file, so only a broken line of Gofer's own is Gofer's to refuse.
        if (binding.error or binding.value is None) and _names_a_setting(text):
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise UsageError(f"{path}, line {line}: write it as NAME=value, with quotes closed.")
        if binding.key:
            values[binding.key.upper()] = binding.value
    return SettingsSource(str(path), values)


def read_toml(path: Path) -> SettingsSource:
    import tomllib

    try:
        return SettingsSource(str(path), tomllib.loads(_read(path)), uses_variables=False)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f'{path} is not valid TOML: {error}. Write key = "value".') from None


def _names_a_setting(line: str) -> bool:
    name = line.strip().removeprefix("export").lstrip().upper()
    tokens = ("DISCORD_TOKEN", "GITHUB_TOKEN", "GITEA_TOKEN")
    return name.startswith(("GOFER_", "ANTHROPIC_", "OPENAI_", *tokens))


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over 1 MB, too large for a settings file. Check the path.")
    return decode(data)
