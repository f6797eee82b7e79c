"""Checks and changes letter case, by commitlint's names for the cases."""

import re
from collections.abc import Callable

from subagents.errands.git_commit_msg.commitlint import LintRule


def _upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def lower_first(text: str) -> str:
    """Return `text` with a small first letter. `API` becomes `api` rather than `aPI`."""
    word, space, rest = text.partition(" ")
    is_acronym = word[:2].isupper()
    return (word.lower() if is_acronym else word[:1].lower() + word[1:]) + space + rest


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))


def _pascal_case(text: str) -> str:
    return "".join(word.capitalize() for word in _split_words(text))


_CASES: dict[str, Callable[[str], str]] = {
    "lowercase": str.lower,
    "uppercase": str.upper,
    "sentencecase": _upper_first,
    "startcase": lambda text: " ".join(map(_upper_first, _split_words(text))),
    "pascalcase": _pascal_case,
    "camelcase": lambda text: _pascal_case(text)[:1].lower() + _pascal_case(text)[1:],
    "kebabcase": lambda text: "-".join(_split_words(text)).lower(),
    "snakecase": lambda text: "_".join(_split_words(text)).lower(),
}


def obeys(text: str, rule: LintRule | None) -> bool:
    """Return whether `text` passes a commitlint rule about case. Without a rule it does."""
    # commitlint judges only text that starts with a letter that has cases, and skips quotations.
    starts_without_case = text[:1].lower() == text[:1].upper()
    if rule is None or starts_without_case:
        return True
    text = re.sub(r"`.*?`|\".*?\"|'.*?'", "", text).strip()
    converters = _case_converters(rule)
    if not converters:
        return True
    is_in_named_case = any(convert(text) == text for convert in converters)
    # An "always" rule demands one of the cases that it names, and a "never" rule forbids them all.
    return is_in_named_case == rule.always


def in_case(text: str, rule: LintRule | None) -> str:
    """Return `text` in the case that the rule wants, changed as little as possible.

    The text stays as it is without a rule, or if no change satisfies the rule.
    """
    if rule is None:
        return text
    converters = _case_converters(rule) if rule.always else [str.lower]
    candidates = (
        text,
        lower_first(text),
        _upper_first(text),
        *(convert(text) for convert in converters),
    )
    return next((candidate for candidate in candidates if obeys(candidate, rule)), text)


def _case_converters(rule: LintRule) -> list[Callable[[str], str]]:
    """Return a function for each case that the rule names, which puts a text in that case."""
    names = (name.replace("-", "").lower() for name in rule.words)
    return [_CASES[name] for name in names if name in _CASES]
