"""Chooses the words to search for, and ranks files and lines by them.

Files are ranked by BM25 over their text, paths and definitions.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from subagents.git.grep import GrepHit

_DEFINITION = re.compile(
    r"\s*(?:[\w()]+ ){0,3}(?:def|class|function|func|fn|interface|struct|type|enum|const|trait)\b"
    r"|\s*(?:public|private|protected) |[A-Z][A-Z_0-9]+ ?[=:]|[a-z][\w *]*[ *]\w+\(.*[^;]$"
)
_TEST = re.compile(r"(?:^|[/_.])(?:tests?|specs?|fixtures?|testdata|mocks?)[/_.]|Tests?\.\w+$")
_PROSE = re.compile(r"\.(?:mdx?|rst|txt|po|html|json)$")
_GENERATED = re.compile(
    r"(?:\.lock|-lock\.\w+|go\.sum|\.min\.\w+|\.map|\.snap|\.svg)$"
    r"|(?:^|/)(?:vendor|dist|node_modules)/"
)
_MINIFIED_WIDTH = 1000
_MOST_OCCURRENCES = 100
_MOST_LINES = 5000
# Only this much of a line's start is matched against `_DEFINITION`.
_DEFINITION_WIDTH = 300
# A score is multiplied by these.
_DEFINITION_FACTOR = 1.6
_TEST_OR_PROSE_FACTOR = 0.8
_GENERATED_FACTOR = 0.2
# What a word counts for in a file's text, its path, its name and its definitions.
_FIELD_WEIGHTS = (1.0, 1.0, 0.3, 0.4)

_IDENTIFIER_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_NAME = re.compile(r"\w[\w.-]*\w")
_WORD_ENDING = re.compile(r"(?<=\w{4})(?:ing|ed|ies|es|ions?|e|y)$|(?<=\w\w[^s])s$")
_MOST_WORDS = 24


@dataclass(frozen=True)
class CountedFile:
    """A file that holds search words: their counts, its length in lines, and the lines found."""

    path: str
    # How often the whole file holds each word.
    counts: Mapping[str, int]
    lines: int
    hits: Sequence[GrepHit]


def worth_of(path: str) -> float:
    """Return a factor of at most 1 for a file's score, by its path.

    What people look for is seldom generated, and more often code than its tests or prose.
    """
    if _GENERATED.search(path):
        return _GENERATED_FACTOR
    return _TEST_OR_PROSE_FACTOR if _TEST.search(path) or _PROSE.search(path) else 1


def bm25(documents: list[list[str]], b: float = 0.75) -> Any:
    """Return a bm25s index of the documents.

    `b` is how much a document's length counts against it.
    """
    from bm25s import BM25  # type: ignore[import-untyped]

    # bm25s turns its own debugging on, which would fill the bot's log.
    logging.getLogger("bm25s").setLevel(logging.WARNING)
    index = BM25(b=b)
    # bm25s cannot index a corpus with no word in it.
    index.index([document or [" "] for document in documents], show_progress=False)
    return index


def score_files(documents: Sequence[CountedFile], rarity: Mapping[str, float]) -> list[float]:
    """Return a score for each file, summed over its text, path, name and definitions.

    `rarity` has each word's weight, measured over all searchable files. It cannot be measured over
    `documents`, which were chosen for holding the words.
    """
    scores = [0.0] * len(documents)
    fields = zip(*(_bm25_fields(file, list(rarity)) for file in documents), strict=True)
    for field, weight in zip(fields, _FIELD_WEIGHTS, strict=False):
        index = bm25(list(field), b=0.5)
        for word in rarity.keys() & index.vocab_dict.keys():
            word_scores = index.get_scores([word])
            # Dividing by the best score cancels the rarity that bm25s measured over `documents`.
            for position, share in enumerate((word_scores / word_scores.max()).tolist()):
                scores[position] += weight * rarity[word] * share
    return [score * _file_worth(file) for score, file in zip(scores, documents, strict=True)]


def score_lines(
    hits: Sequence[GrepHit], rarity: Mapping[str, float]
) -> Iterator[tuple[float, GrepHit]]:
    """Yield one file's hits with their scores, the best first with a score of 1.

    The later scores fall off, so that many files get a place.
    """

    def score(hit: GrepHit) -> float:
        text = hit.text.lower()
        rarity_sum = sum(weight for word, weight in rarity.items() if word in text)
        return (rarity_sum or 1) * (
            _DEFINITION_FACTOR if _DEFINITION.match(hit.text[:_DEFINITION_WIDTH]) else 1
        )

    scored = sorted(((score(hit), hit) for hit in hits), key=lambda pair: -pair[0])
    for place, (hit_score, hit) in enumerate(scored):
        share_of_best = hit_score / scored[0][0]
        # A hit scores from 1/2 to 1 by its words. Its place then halves that by the fourth hit.
        yield (1 + share_of_best) / 2 / (1 + place / 3), hit


def _bm25_fields(file: CountedFile, words: list[str]) -> list[list[str]]:
    """Return the tokens of a file's text, path, name and definitions, in that order."""
    text = []
    for word, times in file.counts.items():
        text += [word] * min(times, _MOST_OCCURRENCES)
    line_starts = (hit.text[:_DEFINITION_WIDTH] for hit in file.hits)
    definitions = "\n".join(line for line in line_starts if _DEFINITION.match(line))
    name = file.path.rpartition("/")[2]
    name = name.rpartition(".")[0] or name
    # The rest of the file was not read, but BM25 has to know how long it is.
    filler = [" "] * min(file.lines, _MOST_LINES)
    return [
        text + filler,
        _tokenize(file.path, words),
        _tokenize(name, words),
        _tokenize(definitions, words) + filler,
    ]


def _tokenize(text: str, words: list[str]) -> list[str]:
    """Split the identifiers in `text`. A part that is a form of a search word becomes that word."""
    # Splitting would lose a search word that has digits or punctuation.
    tokens = [word for word in words if not word.isalpha() and word in text.lower()]
    for part in split_identifiers(text):
        matching = (word for word in words if part == word or (len(word) > 2 and word in part))
        tokens.append(next(matching, part))
    return tokens


def _file_worth(file: CountedFile) -> float:
    """Return the factor for a file's score, which is lowest if its lines look minified."""
    long_lines = sum(len(hit.text) > _MINIFIED_WIDTH for hit in file.hits)
    looks_minified = long_lines * 2 > len(file.hits)
    return _GENERATED_FACTOR if looks_minified else worth_of(file.path)


def split_identifiers(text: str) -> list[str]:
    """Return the words in identifiers: parse, http and header for `parseHTTPHeader`."""
    return [part.lower() for part in _IDENTIFIER_PART.findall(text) if len(part) > 1]


def stem(word: str) -> str:
    """Return the start that a word's forms share, so that a literal search finds them all."""
    return _WORD_ENDING.sub("", word)


def words_for(question: str, terms: Sequence[str]) -> list[str]:
    """Return the words to search for, in lower case.

    They are each term whole, the stems of the terms' and the question's words, and the question's
    identifiers.
    """
    from bm25s.stopwords import STOPWORDS_EN_PLUS  # type: ignore[import-untyped]

    words = split_identifiers(" ".join([*terms, question]))
    stems = [stem(word) for word in words if word not in STOPWORDS_EN_PLUS]
    identifiers = [
        name.lower() for name in _NAME.findall(question) if len(split_identifiers(name)) > 1
    ]
    # A term that is one plain word is found by its stem, and must not count twice.
    whole_terms = [term.lower() for term in terms if stem(term.lower()) not in stems]
    return list(dict.fromkeys([*whole_terms, *stems, *identifiers]))[:_MOST_WORDS]
