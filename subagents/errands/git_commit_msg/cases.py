"""Letter cases, by commitlint's names for them."""

import re
from collections.abc import Callable

from subagents.errands.git_commit_msg.commitlint import LintRule


def _upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def lower_first(text: str) -> str:
    """`Add` becomes `add`, and `API` becomes `api` rather than `aPI`."""
    word, space, rest = text.partition(" ")
    is_acronym = word[:2].isupper()
    return (word.lower() if is_acronym else word[:1].lower() + word[1:]) + space + rest


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))


def _pascal(text: str) -> str:
    return "".join(word.capitalize() for word in _words(text))


_CASES: dict[str, Callable[[str], str]] = {
    "lowercase": str.lower,
    "uppercase": str.upper,
    "sentencecase": _upper_first,
    "startcase": lambda text: " ".join(map(_upper_first, _words(text))),
    "pascalcase": _pascal,
    "camelcase": lambda text: _pascal(text)[:1].lower() + _pascal(text)[1:],
    "kebabcase": lambda text: "-".join(_words(text)).lower(),
    "snakecase": lambda text: "_".join(_words(text)).lower(),
}


def obeys(text: str, rule: LintRule | None) -> bool:
    # commitlint judges only text that starts with a letter that has cases, and skips quotations.
    if rule is None or text[:1].lower() == text[:1].upper():
        return True
    text = re.sub(r"`.*?`|\".*?\"|'.*?'", "", text).strip()
    changes = _changes(rule)
    return not changes or any(change(text) == text for change in changes) == rule.always


def in_case(text: str, rule: LintRule | None) -> str:
    """`text` as the rule wants it, changed as little as possible."""
    if rule is None:
        return text
    changes = _changes(rule) if rule.always else [str.lower]
    candidates = (text, lower_first(text), _upper_first(text), *(make(text) for make in changes))
    return next((candidate for candidate in candidates if obeys(candidate, rule)), text)


def _changes(rule: LintRule) -> list[Callable[[str], str]]:
    names = (name.replace("-", "").lower() for name in rule.words)
    return [_CASES[name] for name in names if name in _CASES]
