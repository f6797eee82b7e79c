"""Finding the lines to offer a model, the likeliest first.

There is no index to keep, guard or expire: one `git grep` counts the words in every file, and only
the most promising files have their lines read and ranked.
"""

import asyncio
import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from subagents.base.concurrency import together
from subagents.base.errors import GitError
from subagents.base.imports import import_heavy
from subagents.base.text import readable
from subagents.engine import Context
from subagents.errands.file_search.ranking import CountedFile, score_files, score_lines, worth_of
from subagents.errands.file_search.words import split, words_for
from subagents.git.grep import Hit, any_of, count_lines, count_words, grep
from subagents.git.repository import Repository
from subagents.inputs.files import Files
from subagents.inputs.sources import in_each
from subagents.secrets.redaction import is_secret_file

_MOST_FILES = 80
_LINES_A_FILE = 150


@dataclass(frozen=True)
class Candidate:
    repository: Repository
    hit: Hit


@dataclass(frozen=True)
class Shortlist:
    candidates: list[Candidate]
    words: list[str]
    # The repositories that git could read.
    searched: list[Repository]
    # Files that hold a word, but whose lines were not read.
    other_files: int


@dataclass(frozen=True)
class _Survey:
    files: int
    # By word: how often each file holds it, and the files with it in their path.
    counts: dict[str, dict[str, int]]
    named: dict[str, list[str]]


async def find_candidates(
    context: Context, repositories: Sequence[Repository], question: str, terms: Sequence[str] = ()
) -> Shortlist:
    await asyncio.to_thread(import_heavy, "bm25s")
    words = words_for(question, terms)
    # Two letters are in nearly every file, so they are looked for only in paths, unless asked for.
    sought = [word for word in words if len(word.encode()) > 2 or word in map(str.lower, terms)]
    surveyed = await in_each(
        context, repositories, lambda one: _survey(context, one, words, sought)
    )
    surveys = dict(surveyed)
    rarity = _rarity(words, list(surveys.values()))
    chosen, total = await asyncio.to_thread(_most_promising, surveys, rarity)
    sought.sort(key=lambda word: -rarity[word])
    read = await in_each(
        context, list(surveys), lambda one: _read(one, chosen[one], surveys[one], sought)
    )
    if not read:
        raise GitError(" ".join(context.span.notices))
    candidates = await asyncio.to_thread(_likeliest_first, read, rarity)
    return Shortlist(candidates, words, [one for one, _ in read], max(0, total - _MOST_FILES))


def searchable(context: Context, repository: Repository, paths: list[str]) -> list[str]:
    """What the caller may not read must not even be counted."""
    is_guarded = context.permissions.guard("read_file")
    prefix = Files.of(context, repository).prefix
    return [it for it in paths if not (is_secret_file(it) or is_guarded(readable(prefix + it)))]


async def _survey(
    context: Context, repository: Repository, words: list[str], sought: list[str]
) -> _Survey:
    def named_files(listed: list[str]) -> tuple[set[str], dict[str, list[str]]]:
        paths = {path: path.lower() for path in searchable(context, repository, listed)}
        named = {word: [path for path, low in paths.items() if word in low] for word in words}
        for word in set(words) - set(sought):
            named[word] = [path for path in named[word] if word in split(path)]
        return set(paths), named

    async def listing() -> tuple[set[str], dict[str, list[str]]]:
        return await asyncio.to_thread(named_files, await repository.files())

    def allowed(word: str) -> dict[str, int]:
        return {path: times for path, times in counts.get(word, {}).items() if path in paths}

    (paths, named), counts = await together(listing(), count_words(repository, sought))
    return _Survey(
        len(paths), await asyncio.to_thread(lambda: {it: allowed(it) for it in words}), named
    )


def _rarity(words: list[str], surveys: list[_Survey]) -> dict[str, float]:
    """BM25's inverse document frequency."""
    files = sum(one.files for one in surveys)
    held = {
        word: sum(max(len(one.counts[word]), len(one.named[word])) for one in surveys)
        for word in words
    }
    return {word: math.log(1 + (files - n + 0.5) / (n + 0.5)) for word, n in held.items()}


def _most_promising(
    surveys: dict[Repository, _Survey], rarity: dict[str, float]
) -> tuple[dict[Repository, list[str]], int]:
    """The files with the most of the rarest words, and the number of those with any."""
    rough = []
    total = 0
    for repository, survey in surveys.items():
        scores: dict[str, float] = defaultdict(float)
        for word, weight in rarity.items():
            for path, times in survey.counts[word].items():
                scores[path] += weight * times / (times + 1.5)
            for path in survey.named[word]:
                scores[path] += weight / 2
        total += len(scores)
        best: list[tuple[float, str]] = []
        for path in sorted(scores, key=scores.__getitem__, reverse=True):
            if len(best) == _MOST_FILES and scores[path] <= best[0][0]:
                break
            add = heapq.heappush if len(best) < _MOST_FILES else heapq.heappushpop
            add(best, (scores[path] * worth_of(path), path))
        rough += [(score, path, repository) for score, path in best]
    chosen = defaultdict(list)
    for _, path, repository in sorted(rough, key=lambda it: (-it[0], it[1]))[:_MOST_FILES]:
        chosen[repository].append(path)
    return chosen, total


async def _read(
    repository: Repository, paths: list[str], survey: _Survey, rarest_first: list[str]
) -> list[CountedFile]:
    """The lines that hold a word; of a file that is only named like one, its first."""
    if not paths:
        return []
    counts = {
        path: {word: files[path] for word, files in survey.counts.items() if path in files}
        for path in paths
    }
    crowded = [path for path in paths if sum(counts[path].values()) > _LINES_A_FILE]
    # In a long file, common words must not crowd out the rare ones.
    rare = [word for word in rarest_first if any(word in counts[path] for path in crowded)]

    async def lines(pattern: str, files: list[str], most: int) -> tuple[Hit, ...]:
        if not files:
            return ()
        found = await grep(
            repository,
            [pattern],
            regex=True,
            ignore_case=True,
            paths=_literally(files),
            per_file=most,
            limit=most * len(files),
        )
        return found.hits

    reading = together(
        lines(any_of(rarest_first), [path for path in paths if counts[path]], _LINES_A_FILE),
        lines(any_of(rare[: len(rare) // 2 or 1]), crowded, _LINES_A_FILE // 3),
        lines("[^[:space:]]", [path for path in paths if not counts[path]], 1),
    )
    found, sizes = await together(reading, count_lines(repository, _literally(paths)))
    hits: dict[str, dict[int, Hit]] = defaultdict(dict)
    for hit in (hit for some in found for hit in some):
        hits[hit.path][hit.line] = hit
    return [
        CountedFile(path, counts[path], sizes.get(path, 0), [*hits[path].values()])
        for path in paths
        if hits[path]
    ]


def _literally(paths: list[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]


def _likeliest_first(
    read: list[tuple[Repository, list[CountedFile]]], rarity: dict[str, float]
) -> list[Candidate]:
    files = [(repository, one) for repository, documents in read for one in documents]
    scores = score_files([one for _, one in files], rarity)
    lines = [
        (score * share, Candidate(repository, hit))
        for score, (repository, document) in zip(scores, files, strict=True)
        for share, hit in score_lines(document.hits, rarity)
    ]
    return [candidate for _, candidate in sorted(lines, key=lambda pair: -pair[0])]
