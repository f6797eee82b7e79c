"""The words to search for: a model's terms and a question's own, with identifiers split."""

import re
from collections.abc import Sequence

_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_NAME = re.compile(r"\w[\w.-]*\w")
_ENDING = re.compile(r"(?<=\w{4})(?:ing|ed|ies|es|ions?|e|y)$|(?<=\w\w[^s])s$")
_MOST_WORDS = 24


def split(text: str) -> list[str]:
    """`parseHTTPHeader` and `parse_http_header` are both parse, http, header."""
    return [part.lower() for part in _PART.findall(text) if len(part) > 1]


def stem(word: str) -> str:
    """A start that its other forms share, so that a literal search finds them all."""
    return _ENDING.sub("", word)


def words_for(question: str, terms: Sequence[str]) -> list[str]:
    """In lower case: each term whole, then the parts of the terms and of the question."""
    from bm25s.stopwords import STOPWORDS_EN_PLUS  # type: ignore[import-untyped]

    parts = [stem(it) for it in split(" ".join([*terms, question])) if it not in STOPWORDS_EN_PLUS]
    names = [name.lower() for name in _NAME.findall(question) if len(split(name)) > 1]
    # A term that is one plain word is found by its stem, and must not count twice.
    whole = [it.lower() for it in terms if stem(it.lower()) not in parts]
    return list(dict.fromkeys([*whole, *parts, *names]))[:_MOST_WORDS]
