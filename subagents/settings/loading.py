"""Merging the sources of settings, strongest first, into one `Settings`."""

import os
import re
from collections.abc import Callable
from dataclasses import Field, fields, replace
from pathlib import Path
from typing import Any

from subagents.base.errors import UsageError
from subagents.base.fuzzy import nearest
from subagents.permissions.rules import parse_rule
from subagents.settings.checks import RuleTexts, ToolNames
from subagents.settings.pasted import check_pasted_value
from subagents.settings.schema import GUARDS, Settings
from subagents.settings.sources import SettingsSource, is_tracked, mentions, read_dotenv, read_toml
from subagents.settings.tool_names import check_tool_name
from subagents.settings.values import convert

_FIELDS = {item.name: item for item in fields(Settings) if "derived" not in item.metadata}
# These settings are prose, in which any character may be meant.
_FREE_TEXT = ("summary_prompt", "share_machine")


def variable_of(name: str) -> str:
    """The environment variable that sets the field `name`."""
    return name.upper() if "unprefixed" in _FIELDS[name].metadata else f"GOFER_{name.upper()}"


_VARIABLES = {variable_of(name): item for name, item in _FIELDS.items()}
_GUARD_VARIABLES = tuple(map(variable_of, GUARDS))


def load_settings(**flags: Any) -> Settings:
    """Read flags, the environment, `./.env`, `.env` in the home folder, then `gofer.toml`.

    The first source that has a setting wins, except that all of them add to the `GUARDS`.
    """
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
    loader.add_guards_around([folder, values["workspace"], *filter(None, [loader.workspace])])
    settings = Settings(
        **values, given=given, warnings=tuple(loader.warnings), named_workspace=loader.workspace
    )
    # Only now are the servers known, wherever the rules came from.
    for place, text in loader.rules:
        try:
            check_tool_name(parse_rule(text).tool, settings.mcp)
        except ValueError as problem:
            raise UsageError(f"{place} {problem}.") from None
    misplaced = next((name for name in GUARDS if name in settings.models), None)
    if misplaced:
        raise UsageError(f"gofer.toml has {misplaced} under [models]. Move it above every table.")
    return settings


class _Loader:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        # Each rule and listed tool, after the place to name in a complaint.
        self.rules: list[tuple[str, str]] = []
        self.warnings: list[str] = []
        # The workspace of the last source that named one.
        self.workspace: Path | None = None
        self._files: set[Path] = set()

    def add_untracked(self, path: Path, read: Callable[[Path], SettingsSource]) -> None:
        self._files.add(path)
        if not os.path.isfile(path):
            return
        if is_tracked(path):
            self.warnings.append(
                f"Ignoring {path}: git tracks it, so whoever can push could change it. "
                f"Untrack it with `git rm --cached {path.name}`."
            )
        else:
            self.add(read(path))

    def add_guards_around(self, folders: list[Path]) -> None:
        """Add the guards of each `.env` in or above `folders`, so that `cd` cannot drop one."""
        for folder in folders:
            for above in (folder, *folder.parents):
                path = above / ".env"
                if path not in self._files and mentions(path, _GUARD_VARIABLES):
                    self.add_untracked(path, _read_guards)

    def add(self, source: SettingsSource) -> None:
        replaced_guards = [line for line in source.replaced if line[0] in _GUARD_VARIABLES]
        for key, value in [*replaced_guards, *source.values.items()]:
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            item = self._field(key, source)
            if item:
                place = f"{key} in {source.place}"
                try:
                    self._take(item, value, place)
                except ValueError as problem:
                    raise UsageError(f"{place} {problem}.") from None

    def _take(self, item: Field[Any], value: Any, place: str) -> None:
        if item.name == "workspace":
            self.workspace = convert(value, Path)
        if item.name in self.values and item.name not in GUARDS:
            return
        # A secret has its own, stricter check below.
        if item.name not in _FREE_TEXT and "secret" not in item.metadata:
            check_pasted_value(value)
        converted = convert(value, item.type)
        if item.type in (RuleTexts, ToolNames):
            self.rules += [(place, text) for text in converted]
        if item.name in GUARDS:
            earlier = self.values.get(item.name, ())
            converted = tuple(dict.fromkeys((*earlier, *converted)))
        if "secret" in item.metadata:
            converted = _clean_secret(converted)
        self.values[item.name] = converted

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


def _read_guards(path: Path) -> SettingsSource:
    source = read_dotenv(path)
    guards = {key: value for key, value in source.values.items() if key in _GUARD_VARIABLES}
    return replace(source, values=guards)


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
