"""Merging the sources of settings, strongest first, into one `Settings`."""

import os
import re
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from subagents.base.errors import UsageError
from subagents.base.fuzzy import nearest
from subagents.settings.schema import Settings
from subagents.settings.sources import SettingsSource, is_tracked, read_dotenv, read_toml
from subagents.settings.tool_names import check_tool_name
from subagents.settings.values import convert

_FIELDS = {item.name: item for item in fields(Settings) if "derived" not in item.metadata}


def variable_of(name: str) -> str:
    """The environment variable that sets the field `name`."""
    return name.upper() if "unprefixed" in _FIELDS[name].metadata else f"GOFER_{name.upper()}"


_VARIABLES = {variable_of(name): item for name, item in _FIELDS.items()}


def load_settings(**flags: Any) -> Settings:
    """Read flags, the environment, `./.env`, `.env` in the home folder, then `gofer.toml`."""
    loader = _Loader()
    values = loader.values
    loader.add(SettingsSource("the command line", flags, uses_variables=False))
    loader.add(SettingsSource("the environment", dict(os.environ)))
    folder = _current_folder()
    loader.add_untracked(folder / ".env", read_dotenv)
    home = values.get("home") or _default_home()
    if home != folder:
        loader.add_untracked(home / ".env", read_dotenv)
    if "config" in values:
        loader.add(read_toml(values["config"]))
    else:
        loader.add_untracked(home / "gofer.toml", read_toml)

    given = frozenset(values)
    values.update(home=home, workspace=values.get("workspace", folder))
    if not values["workspace"].is_dir():
        raise UsageError(
            f"The workspace {values['workspace']} is not a folder. "
            "Set GOFER_WORKSPACE to the folder that holds your repositories."
        )
    settings = Settings(**values, given=given, warnings=tuple(loader.warnings))
    # Only now are the servers known, wherever the rules came from.
    for name, rule in settings.rules():
        try:
            check_tool_name(rule.tool, settings.mcp)
        except ValueError as problem:
            raise UsageError(f"{loader.places[name]} {problem}.") from None
    return settings


class _Loader:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.places: dict[str, str] = {}
        self.warnings: list[str] = []

    def add_untracked(self, path: Path, read: Callable[[Path], SettingsSource]) -> None:
        if not os.path.isfile(path):
            return
        if is_tracked(path):
            self.warnings.append(
                f"Ignoring {path}: git tracks it, so whoever can push could change it. "
                f"Untrack it with `git rm --cached {path.name}`."
            )
        else:
            self.add(read(path))

    def add(self, source: SettingsSource) -> None:
        for key, value in source.values.items():
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            item = self._field(key, source)
            if item is None or item.name in self.values:
                continue
            self.places[item.name] = place = f"{key} in {source.place}"
            try:
                converted = convert(value, item.type)
                is_secret = "secret" in item.metadata
                self.values[item.name] = _clean_secret(converted) if is_secret else converted
            except ValueError as problem:
                raise UsageError(f"{place} {problem}.") from None

    def _field(self, key: str, source: SettingsSource) -> Field[Any] | None:
        if not source.uses_variables:
            name = key.lower().replace("-", "_").removeprefix("gofer_")
            if name not in _FIELDS:
                advice = _advice(name, _FIELDS, 60) or "See docs/settings.md for the keys."
                raise UsageError(f"{source.place} has an unknown key, {key}. {advice}")
            return _FIELDS[name]
        # A stray variable only warns: the environment and `.env` are shared with other programs.
        if key not in _VARIABLES:
            is_ours = key.startswith("GOFER_")
            if is_ours or source.place != "the environment":
                advice = _advice(key, _VARIABLES, 60 if is_ours else 90)
                if is_ours or advice:
                    self.warnings.append(f"Ignoring {key} in {source.place}. {advice}".strip())
        return _VARIABLES.get(key)


def _advice(key: str, known: dict[str, Any], least: int) -> str:
    return "".join(f"Did you mean {name}?" for name in nearest(key, known, least=least))


def _clean_secret(value: str) -> str:
    value = re.sub(r"^(?:bot|bearer) +", "", value.strip("\"'“”‘’ "), flags=re.IGNORECASE)
    if not re.fullmatch(r"[!-~]*", value):
        raise ValueError("has a space or a character that no key has; paste it again")
    return value


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Change to another one.") from None


def _default_home() -> Path:
    from platformdirs import user_data_path

    return user_data_path("gofer", appauthor=False).resolve()
