"""A repository's commitlint settings, as far as they are literal. Code never runs."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from subagents.base.text import listed

_DATA_FILES = (
    "package.json",
    "package.yaml",
    *(
        f"{stem}{ending}"
        for stem in (".commitlintrc", ".config/commitlintrc")
        for ending in ("", ".json", ".yaml", ".yml")
    ),
)
_CODE_FILES = tuple(
    f"{stem}.{ending}"
    for stem in (".commitlintrc", "commitlint.config")
    for ending in ("js", "cjs", "mjs", "ts", "cts", "mts")
)
CONFIG_FILES = (*_DATA_FILES, *_CODE_FILES)

TYPES = (
    *("feat", "fix", "docs", "refactor", "perf", "test"),
    *("build", "ci", "chore", "style", "revert"),
)
_NOT_CAPITALISED = [2, "never", ["sentence-case", "start-case", "pascal-case", "upper-case"]]
# What holds with no settings. It is `config-conventional`, less what history can tell better.
_USUAL: dict[str, Any] = {
    "header-max-length": [2, "always", 100],
    "body-max-line-length": [2, "always", 100],
    "subject-full-stop": [2, "never", "."],
}
_PRESETS: dict[str, dict[str, Any]] = {
    "config-conventional": {"type-enum": [2, "always", TYPES], "subject-case": _NOT_CAPITALISED},
    "config-angular": {
        "type-enum": [2, "always", [name for name in TYPES if name != "chore"]],
        "subject-case": _NOT_CAPITALISED,
        "scope-case": [2, "always", "lower-case"],
        "header-max-length": [2, "always", 72],
        "subject-exclamation-mark": [2, "never"],
    },
}


@dataclass(frozen=True)
class LintRule:
    # False for commitlint's "never".
    always: bool
    value: Any

    @property
    def words(self) -> list[str]:
        """The value of a rule that names cases, types or scopes."""
        value = self.value
        if isinstance(value, dict):
            value = value.get("scopes") or value.get("cases")
        items = value if isinstance(value, list | tuple) else [value]
        return [str(item) for item in items if isinstance(item, str | int) and item != ""]


@dataclass(frozen=True)
class LintRules:
    """The rules that are switched on. A warning is followed like an error."""

    by_name: Mapping[str, LintRule] = field(default_factory=dict)
    # Why the repository's own settings were not followed in full, if so.
    caveat: str = ""
    # The repository's own rules, as it wrote them.
    own: Mapping[str, Any] = field(default_factory=dict)
    # Whether code decides the scopes, as `config-lerna-scopes` does.
    has_hidden_scopes: bool = False
    # Whether the repository has settings at all.
    is_configured: bool = False

    def get(self, name: str) -> LintRule | None:
        return self.by_name.get(name)

    def number(self, name: str) -> int | None:
        rule = self.get(name)
        return rule.value if rule and type(rule.value) is int and rule.value >= 0 else None

    def demands(self, name: str) -> bool:
        rule = self.get(name)
        return rule is not None and rule.always

    def forbids(self, name: str) -> bool:
        rule = self.get(name)
        return rule is not None and not rule.always


def read_rules(files: Mapping[str, str]) -> LintRules:
    """From the texts of those `CONFIG_FILES` that exist. The first with settings decides."""
    for name in (name for name in CONFIG_FILES if "commitlint" in files.get(name, "") + name):
        if name not in files:
            continue
        text = files[name]
        try:
            if name in _CODE_FILES:
                return _literal_rules(name, text)
            config = _parse(text)
            config = config.get("commitlint") if name.startswith("package.") else config
            if config is not None:
                return _rules(str(config.get("extends")), dict(config.get("rules") or {}))
        except (ValueError, TypeError, AttributeError, RecursionError):
            return _rules("", {}, f"{name} is not valid commitlint settings; it was not applied.")
    return replace(_rules("", {}), is_configured=False)


def _literal_rules(name: str, text: str) -> LintRules:
    from subagents.errands.git_commit_msg.javascript import Computed, exported, is_literal

    config = exported(name, text)
    entries = config if isinstance(config, Computed) else config.get("rules") or {}
    if isinstance(entries, Computed):
        is_more = re.search(r"\brules\b", text)
        caveat = f"The rules in {name} are code, so they were not applied." if is_more else ""
        return _rules(text, {}, caveat)
    # A rule that is switched off is so whatever its value.
    entries = {
        key: [0] if isinstance(it, list) and it[:1] == [0] else it for key, it in entries.items()
    }
    own = {key: entry for key, entry in entries.items() if is_literal(entry)}
    spread = [key for key in config if key.startswith("...")]
    computed = [*(key for key in entries if key not in own), *spread]
    names = listed(computed, 150)
    caveat = f"Some rules in {name} are code, so they were not applied: {names}." * bool(computed)
    # Where a preset is imported, its name is elsewhere in the file.
    is_named = is_literal(config.get("extends")) and not any(it[:3] == "..." for it in computed)
    rules = _rules(str(config.get("extends")) if is_named else text, own, caveat)
    return replace(
        rules,
        # commitlint refuses a plugin's rule without the plugin.
        own={} if "plugins" in config else own,
        has_hidden_scopes=rules.has_hidden_scopes or "scope-enum" in computed,
    )


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        import yaml

        try:
            # Aliases can make a small file unfold into gigabytes.
            if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) > 10:
                raise ValueError from None
            return yaml.safe_load(text) or {}
        except yaml.YAMLError:
            raise ValueError from None


def _rules(extends: str, own: dict[str, Any], caveat: str = "") -> LintRules:
    entries = dict(_USUAL)
    for preset in re.findall("|".join(_PRESETS), extends):
        entries |= _PRESETS[preset]
    rules = {}
    for name, entry in (entries | own).items():
        level, when, value = [*entry, None, None, None][:3]
        if level in (1, 2):
            rules[name] = LintRule(when != "never", value)
    has_hidden_scopes = bool(re.search(r"-scopes\b|scope-enum", extends))
    return LintRules(rules, caveat, own, has_hidden_scopes, is_configured=True)
