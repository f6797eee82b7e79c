"""The loader that merges the sources of settings, strongest first, into one `Settings`."""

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
from subagents.settings.sources import (
    SettingsSource,
    is_tracked,
    mentions_variable,
    read_dotenv,
    read_toml,
)
from subagents.settings.tool_names import check_tool_name
from subagents.settings.values import convert

_FIELDS = {field.name: field for field in fields(Settings) if "derived" not in field.metadata}
# These settings are prose, in which any character may be meant.
_FREE_TEXT = ("summary_prompt", "share_machine")
# How alike a key must be to a known one to be suggested. A variable without `GOFER_` may be another
# program's, so it must be more alike.
_LIKENESS_PERCENT = 60
_UNPREFIXED_LIKENESS_PERCENT = 90


def variable_of(name: str) -> str:
    """Return the name of the environment variable that sets the field `name`."""
    return name.upper() if "unprefixed" in _FIELDS[name].metadata else f"GOFER_{name.upper()}"


def field_name_of(key: str) -> str:
    """Return the name of the field that a key at the top of `gofer.toml` would set."""
    return key.lower().replace("-", "_").removeprefix("gofer_")


_VARIABLES = {variable_of(name): field for name, field in _FIELDS.items()}
_GUARD_VARIABLES = tuple(map(variable_of, GUARDS))


def load_settings(**flags: Any) -> Settings:
    """Read flags, the environment, `./.env`, `.env` in the home folder, then `gofer.toml`.

    The first source that has a setting wins, except that all of them add to the `GUARDS`.
    """
    loader = _Loader()
    values = loader.values  # The loader adds to this same dict with each source.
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
    loader.add_guards_around(folder)
    loader.add_guards_around(values["workspace"])
    if loader.workspace:
        loader.add_guards_around(loader.workspace)
    if ("github_app_id" in given) != ("github_app_key" in given):
        loader.warnings.append("A GitHub App needs both GITHUB_APP_ID and GITHUB_APP_KEY.")
    settings = Settings(
        **values, given=given, warnings=tuple(loader.warnings), named_workspace=loader.workspace
    )
    # The rules are checked last, because they may name the tools of servers from any source.
    _check_tool_names(loader.rules, settings)
    for name in GUARDS:
        # In TOML, a key below `[models]` belongs to that table, where a guard would do nothing.
        if name in settings.models:
            raise UsageError(f"gofer.toml has {name} under [models]. Move it above every table.")
    return settings


def _check_tool_names(rules: list[tuple[str, str]], settings: Settings) -> None:
    """Raise UsageError, naming the rule's place, if a rule is about a tool that does not exist."""
    for place, text in rules:
        try:
            check_tool_name(parse_rule(text).tool, settings.mcp)
        except ValueError as problem:
            raise UsageError(f"{place} {problem}.") from None


class _Loader:
    """The values, rules and warnings collected from the sources that were added so far."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        # Each entry is the place to name in a message, and a rule or tool that was written there.
        self.rules: list[tuple[str, str]] = []
        self.warnings: list[str] = []
        # The workspace of the last source that named one.
        self.workspace: Path | None = None
        self._files: set[Path] = set()

    def add_untracked(self, path: Path, read: Callable[[Path], SettingsSource]) -> None:
        """Add the file at `path` if it exists. If git tracks it, warn and ignore it."""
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

    def add_guards_around(self, folder: Path) -> None:
        """Add the guards of each `.env` in or above `folder`, so that `cd` cannot drop one."""
        for ancestor in (folder, *folder.parents):
            path = ancestor / ".env"
            if path not in self._files and mentions_variable(path, _GUARD_VARIABLES):
                self.add_untracked(path, _read_guards)

    def add(self, source: SettingsSource) -> None:
        """Add the values of a source that is weaker than all those added before."""
        # A guard that a `.env` sets twice counts both times, while other settings keep the last.
        replaced_guards = [
            (key, value) for key, value in source.replaced if key in _GUARD_VARIABLES
        ]
        for key, value in [*replaced_guards, *source.values.items()]:
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            field = self._find_field(key, source)
            if field:
                place = f"{key} in {source.place}"
                try:
                    self._store(field, value, place)
                except ValueError as problem:
                    raise UsageError(f"{place} {problem}.") from None

    def _store(self, field: Field[Any], value: Any, place: str) -> None:
        """Convert and keep a value, unless a stronger source has set it. Guards add up."""
        if field.name == "workspace":
            # This is kept even if a stronger source has set one: see `Settings.named_workspace`.
            self.workspace = convert(value, Path)
        if field.name in self.values and field.name not in GUARDS:
            return
        # A secret has its own, stricter check below.
        if field.name not in _FREE_TEXT and "secret" not in field.metadata:
            check_pasted_value(value)
        converted = convert(value, field.type)
        if field.type in (RuleTexts, ToolNames):
            self.rules += [(place, text) for text in converted]
        if field.name in GUARDS:
            earlier = self.values.get(field.name, ())
            converted = tuple(dict.fromkeys((*earlier, *converted)))
        if "secret" in field.metadata and "has_spaces" not in field.metadata:
            converted = _clean_secret(converted)
        self.values[field.name] = converted

    def _find_field(self, key: str, source: SettingsSource) -> Field[Any] | None:
        """Return the field that `key` sets, or None for a variable that is not Gofer's.

        An unknown key in `gofer.toml` raises UsageError. An unknown variable can only cause a
        warning, because the environment and `.env` are shared with other programs.
        """
        if source.uses_variables:
            if key not in _VARIABLES:
                self._warn_if_misspelt(key, source)
            return _VARIABLES.get(key)
        name = field_name_of(key)
        if name not in _FIELDS:
            suggestion = _did_you_mean(name, _FIELDS, least=_LIKENESS_PERCENT)
            advice = suggestion or "See docs/settings.md for the keys."
            raise UsageError(f"{source.place} has an unknown key, {key}. {advice}")
        return _FIELDS[name]

    def _warn_if_misspelt(self, variable: str, source: SettingsSource) -> None:
        """Warn of an unknown `GOFER_` variable, or of one in a file that is nearly Gofer's."""
        warning = f"Ignoring {variable} in {source.place}."
        if variable.startswith("GOFER_"):
            advice = _did_you_mean(variable, _VARIABLES, least=_LIKENESS_PERCENT)
            self.warnings.append(f"{warning} {advice}".strip())
        elif source.place != "the environment":
            advice = _did_you_mean(variable, _VARIABLES, least=_UNPREFIXED_LIKENESS_PERCENT)
            if advice:
                self.warnings.append(f"{warning} {advice}")


def _read_guards(path: Path) -> SettingsSource:
    """Read only the settings that take permissions away from a `.env` file."""
    source = read_dotenv(path)
    guards = {key: value for key, value in source.values.items() if key in _GUARD_VARIABLES}
    return replace(source, values=guards)


def _did_you_mean(key: str, known: dict[str, Any], *, least: int) -> str:
    """Suggest the known key nearest to `key`, or nothing if none is `least` percent alike."""
    matches = nearest(key, known, least=least)
    return f"Did you mean {matches[0]}?" if matches else ""


def _clean_secret(value: str) -> str:
    """Strip the quotes and the `Bot` or `Bearer` that get copied with a key, and check the rest."""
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
