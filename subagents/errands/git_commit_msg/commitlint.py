"""Reads a repository's commitlint settings, as far as they are literal. Their code never runs."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from subagents.base.text import listed

_MOST_YAML_ALIASES = 10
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
    "feat",
    "fix",
    "docs",
    "refactor",
    "perf",
    "test",
    "build",
    "ci",
    "chore",
    "style",
    "revert",
)
_NOT_CAPITALISED = [2, "never", ["sentence-case", "start-case", "pascal-case", "upper-case"]]
# These rules hold with no settings. They are those of `config-conventional`, without the ones that
# the repository's history can tell better.
_DEFAULT_RULES: dict[str, Any] = {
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
    """One commitlint rule that is switched on."""

    # This is False for commitlint's "never".
    always: bool
    value: Any

    @property
    def words(self) -> list[str]:
        """Return the cases, types or scopes that the rule names."""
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
        """Return the value of a rule about a length, if it is on and has a whole number."""
        rule = self.get(name)
        return rule.value if rule and type(rule.value) is int and rule.value >= 0 else None

    def demands(self, name: str) -> bool:
        """Return whether the rule is on with "always". Demanding `body-empty` rules out a body."""
        rule = self.get(name)
        return rule is not None and rule.always

    def forbids(self, name: str) -> bool:
        """Return whether the rule is on with "never". Forbidding `body-empty` requires a body."""
        rule = self.get(name)
        return rule is not None and not rule.always


def read_rules(files: Mapping[str, str]) -> LintRules:
    """Return the rules in the first of `CONFIG_FILES` that has settings. `files` has the texts."""
    for name in CONFIG_FILES:
        text = files.get(name)
        # A `package.json` or `package.yaml` counts only if it mentions commitlint.
        if text is None or ("commitlint" not in name and "commitlint" not in text):
            continue
        try:
            if name in _CODE_FILES:
                return _rules_from_code(name, text)
            config = _parse_json_or_yaml(text)
            if name.startswith("package."):
                config = config.get("commitlint")
            if config is not None:
                return _build_rules(str(config.get("extends")), dict(config.get("rules") or {}))
        except (ValueError, TypeError, AttributeError, RecursionError):
            return _build_rules(
                "", {}, f"{name} is not valid commitlint settings; it was not applied."
            )
    return replace(_build_rules("", {}), is_configured=False)


def _rules_from_code(name: str, text: str) -> LintRules:
    """Return the literal rules of a JavaScript or TypeScript file, with a caveat about the rest."""
    from subagents.errands.git_commit_msg.javascript import Computed, exported, is_literal

    config = exported(name, text)
    entries = config if isinstance(config, Computed) else config.get("rules") or {}
    if isinstance(entries, Computed):
        caveat = ""
        if re.search(r"\brules\b", text):
            caveat = f"The rules in {name} are code, so they were not applied."
        return _build_rules(text, {}, caveat)
    literal_rules = {}
    computed_keys = []
    for key, entry in entries.items():
        if isinstance(entry, list) and entry[:1] == [0]:
            # The rule is switched off, so it does not matter whether its value is code.
            literal_rules[key] = [0]
        elif is_literal(entry):
            literal_rules[key] = entry
        else:
            computed_keys.append(key)
    # A spread, such as `...base`, that could not be read may bring in any rule.
    computed_keys += [key for key in config if key.startswith("...")]
    caveat = ""
    if computed_keys:
        rule_names = listed(computed_keys, 150)
        caveat = f"Some rules in {name} are code, so they were not applied: {rule_names}."
    # An imported preset is not named under `extends`, so the whole file is then searched for it.
    has_spread = any(key.startswith("...") for key in computed_keys)
    names_presets = is_literal(config.get("extends")) and not has_spread
    rules = _build_rules(
        str(config.get("extends")) if names_presets else text, literal_rules, caveat
    )
    return replace(
        rules,
        # commitlint refuses a plugin's rule without the plugin.
        own={} if "plugins" in config else literal_rules,
        has_hidden_scopes=rules.has_hidden_scopes or "scope-enum" in computed_keys,
    )


def _parse_json_or_yaml(text: str) -> Any:
    """Parse a settings file. Raises ValueError if it is neither JSON nor harmless YAML."""
    try:
        return json.loads(text)
    except ValueError:
        import yaml

        try:
            # Aliases can make a small file unfold into gigabytes.
            alias_count = sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text))
            if alias_count > _MOST_YAML_ALIASES:
                raise ValueError from None
            return yaml.safe_load(text) or {}
        except yaml.YAMLError:
            raise ValueError from None


def _build_rules(extends: str, own_rules: dict[str, Any], caveat: str = "") -> LintRules:
    """Return the default rules, overlaid with presets and then with the repository's `own_rules`.

    `extends` is any text in which the presets are named.
    """
    entries = dict(_DEFAULT_RULES)
    for preset in re.findall("|".join(_PRESETS), extends):
        entries |= _PRESETS[preset]
    rules = {}
    for name, entry in (entries | own_rules).items():
        # An entry is `[level, "always" or "never", value]`, and may stop short.
        level, when, value = [*entry, None, None, None][:3]
        if level in (1, 2):  # These are a warning and an error. Level 0 is off.
            rules[name] = LintRule(always=when != "never", value=value)
    has_hidden_scopes = bool(re.search(r"-scopes\b|scope-enum", extends))
    return LintRules(rules, caveat, own_rules, has_hidden_scopes, is_configured=True)
