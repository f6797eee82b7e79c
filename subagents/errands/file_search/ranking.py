"""Ordering files by BM25 over their text, paths and definitions, and then their lines."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from subagents.errands.file_search.words import split
from subagents.git.grep import Hit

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
_MOST_TIMES = 100
_MOST_LINES = 5000
# What a word counts for in a file's text, its path, its name and its definitions.
_FIELD_WEIGHTS = (1.0, 1.0, 0.3, 0.4)


@dataclass(frozen=True)
class CountedFile:
    path: str
    # How often the whole file holds each word.
    counts: Mapping[str, int]
    lines: int
    hits: Sequence[Hit]


def worth_of(path: str) -> float:
    """What people look for is seldom generated, and more often code than its tests or prose."""
    if _GENERATED.search(path):
        return 0.2
    return 0.8 if _TEST.search(path) or _PROSE.search(path) else 1


def bm25(documents: list[list[str]], b: float = 0.75) -> Any:
    from bm25s import BM25  # type: ignore[import-untyped]

    # It turns its own debugging on, which would fill the bot's log.
    logging.getLogger("bm25s").setLevel(logging.WARNING)
    index = BM25(b=b)
    # It cannot index a corpus with no word in it.
    index.index([document or [" "] for document in documents], show_progress=False)
    return index


def score_files(documents: Sequence[CountedFile], rarity: Mapping[str, float]) -> list[float]:
    """`rarity` is from all files: among these, which were chosen for them, no word is rare."""
    scores = [0.0] * len(documents)
    fields = zip(*(_fields(one, list(rarity)) for one in documents), strict=True)
    for field, weight in zip(fields, _FIELD_WEIGHTS, strict=False):
        index = bm25(list(field), b=0.5)
        for word in rarity.keys() & index.vocab_dict.keys():
            found = index.get_scores([word])
            for at, share in enumerate((found / found.max()).tolist()):
                scores[at] += weight * rarity[word] * share
    return [score * _worth(one) for score, one in zip(scores, documents, strict=True)]


def score_lines(hits: Sequence[Hit], rarity: Mapping[str, float]) -> Iterator[tuple[float, Hit]]:
    """One file's hits, the best as 1. The others fall off, so that many files get a place."""

    def score(hit: Hit) -> float:
        text = hit.text.lower()
        held = sum(weight for word, weight in rarity.items() if word in text)
        return (held or 1) * (1.6 if _DEFINITION.match(hit.text[:300]) else 1)

    scored = sorted(((score(hit), hit) for hit in hits), key=lambda pair: -pair[0])
    for place, (own, hit) in enumerate(scored):
        yield (1 + own / scored[0][0]) / 2 / (1 + place / 3), hit


def _fields(document: CountedFile, words: list[str]) -> list[list[str]]:
    def parts(text: str) -> list[str]:
        """Its split identifiers, each as the word that it is a form of."""
        whole = [word for word in words if not word.isalpha() and word in text.lower()]
        return whole + [
            next((it for it in words if part == it or (it[2:] and it in part)), part)
            for part in split(text)
        ]

    text = [word for word, times in document.counts.items() for _ in range(min(times, _MOST_TIMES))]
    starts = (hit.text[:300] for hit in document.hits)
    defined = "\n".join(line for line in starts if _DEFINITION.match(line))
    name = document.path.rpartition("/")[2]
    # The rest of the file was not read, but BM25 has to know how long it is.
    rest = [" "] * min(document.lines, _MOST_LINES)
    name = name.rpartition(".")[0] or name
    return [text + rest, parts(document.path), parts(name), parts(defined) + rest]


def _worth(document: CountedFile) -> float:
    long = sum(len(hit.text) > _MINIFIED_WIDTH for hit in document.hits)
    return 0.2 if long * 2 > len(document.hits) else worth_of(document.path)
