"""Finds the lines to offer a model, the likeliest first.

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
from subagents.errands.file_search.ranking import (
    CountedFile,
    score_files,
    score_lines,
    split_identifiers,
    words_for,
    worth_of,
)
from subagents.git.grep import GrepHit, count_lines, count_words, grep, pattern_for_words
from subagents.git.repository import Repository
from subagents.git.secret_files import without_secret_files
from subagents.inputs.files import Files
from subagents.inputs.sources import read_each_repository

_MOST_FILES = 80
_LINES_A_FILE = 150
# This is BM25's k1: a word that a file holds this many times earns half of its greatest score.
_SATURATION = 1.5


@dataclass(frozen=True)
class Candidate:
    """A line that holds a search word, and its repository."""

    repository: Repository
    hit: GrepHit


@dataclass(frozen=True)
class Shortlist:
    """The lines that a search found, the likeliest first, and the words that it looked for."""

    candidates: list[Candidate]
    words: list[str]
    # The repositories that git could read.
    searched: list[Repository]
    # How many files hold a word, but did not have their lines read.
    other_files: int


@dataclass(frozen=True)
class _WordCounts:
    """Where the search words occur in one repository, which has `files` searchable files."""

    files: int
    # Both are keyed by word: how often each file holds it, and the files with it in their path.
    counts: dict[str, dict[str, int]]
    named: dict[str, list[str]]


async def find_candidates(
    context: Context, repositories: Sequence[Repository], question: str, terms: Sequence[str] = ()
) -> Shortlist:
    """Search the repositories for the words of `question` and `terms`, and rank the hits."""
    await asyncio.to_thread(import_heavy, "bm25s")
    words = words_for(question, terms)
    # A word of two letters is in nearly every file, so it is looked for only in paths, unless it is
    # one of the `terms`.
    grep_words = [word for word in words if len(word.encode()) > 2 or word in map(str.lower, terms)]
    surveyed = await read_each_repository(
        context,
        repositories,
        lambda repository: _count_words_in(context, repository, words, grep_words),
    )
    surveys = dict(surveyed)
    rarity = _word_rarity(words, list(surveys.values()))
    chosen, matching_files = await asyncio.to_thread(_most_promising_files, surveys, rarity)
    grep_words.sort(key=lambda word: -rarity[word])
    hit_files = await read_each_repository(
        context,
        list(surveys),
        lambda repository: _read_hits(
            repository, chosen[repository], surveys[repository], grep_words
        ),
    )
    if not hit_files:
        # No repository could be read, and `read_each_repository` gave each reason as a notice.
        raise GitError(" ".join(context.span.notices))
    candidates = await asyncio.to_thread(_likeliest_first, hit_files, rarity)
    searched = [repository for repository, _ in hit_files]
    return Shortlist(candidates, words, searched, other_files=max(0, matching_files - _MOST_FILES))


async def searchable(context: Context, repository: Repository, paths: list[str]) -> list[str]:
    """Return the paths that the caller may read. Other files must not even be counted."""
    is_guarded = context.permissions.guard("read_file")
    prefix = Files.of(context, repository).prefix
    allowed = await asyncio.to_thread(
        lambda: [path for path in paths if not is_guarded(readable(prefix + path))]
    )
    return await without_secret_files(repository, allowed)


async def _count_words_in(
    context: Context, repository: Repository, words: list[str], grep_words: list[str]
) -> _WordCounts:
    """Count `grep_words` in each searchable file's text, and look for all `words` in its path."""

    def match_paths(searchable_paths: list[str]) -> tuple[set[str], dict[str, list[str]]]:
        """Return the searchable paths, and for each word those of them that hold it."""
        paths = {path: path.lower() for path in searchable_paths}
        named = {word: [path for path, lower in paths.items() if word in lower] for word in words}
        # A word that is too short to grep for must be a whole word of the path.
        for word in set(words) - set(grep_words):
            named[word] = [path for path in named[word] if word in split_identifiers(path)]
        return set(paths), named

    async def list_and_match_paths() -> tuple[set[str], dict[str, list[str]]]:
        paths = await searchable(context, repository, await repository.files())
        return await asyncio.to_thread(match_paths, paths)

    (paths, named), counts = await together(
        list_and_match_paths(), count_words(repository, grep_words)
    )

    def counts_in_searchable_files() -> dict[str, dict[str, int]]:
        return {
            word: {path: times for path, times in counts.get(word, {}).items() if path in paths}
            for word in words
        }

    return _WordCounts(len(paths), await asyncio.to_thread(counts_in_searchable_files), named)


def _word_rarity(words: list[str], surveys: list[_WordCounts]) -> dict[str, float]:
    """Return each word's inverse document frequency, as BM25 defines it."""
    file_count = sum(survey.files for survey in surveys)
    rarity = {}
    for word in words:
        files_with_word = sum(
            max(len(survey.counts[word]), len(survey.named[word])) for survey in surveys
        )
        rarity[word] = math.log(1 + (file_count - files_with_word + 0.5) / (files_with_word + 0.5))
    return rarity


def _most_promising_files(
    surveys: dict[Repository, _WordCounts], rarity: dict[str, float]
) -> tuple[dict[Repository, list[str]], int]:
    """Return the files with the most of the rarest words, and how many files hold any word."""
    finalists = []
    matching_files = 0
    for repository, survey in surveys.items():
        scores: dict[str, float] = defaultdict(float)
        for word, weight in rarity.items():
            for path, times in survey.counts[word].items():
                # As in BM25, each further occurrence of a word adds less.
                scores[path] += weight * times / (times + _SATURATION)
            for path in survey.named[word]:
                scores[path] += weight / 2
        matching_files += len(scores)
        finalists += [(-score, path, repository) for score, path in _best_by_worth(scores)]
    finalists.sort(key=lambda finalist: finalist[:2])
    chosen = defaultdict(list)
    for _, path, repository in finalists[:_MOST_FILES]:
        chosen[repository].append(path)
    return chosen, matching_files


def _best_by_worth(scores: dict[str, float]) -> list[tuple[float, str]]:
    """Return the best files with their scores, once tests, prose and generated files count less.

    There are at most `_MOST_FILES`, in no useful order.
    """
    heap: list[tuple[float, str]] = []
    for path in sorted(scores, key=scores.__getitem__, reverse=True):
        entry = (scores[path] * worth_of(path), path)
        if len(heap) < _MOST_FILES:
            heapq.heappush(heap, entry)
        # The heap's first entry is the worst of the files that are in so far.
        elif scores[path] > heap[0][0]:
            heapq.heappushpop(heap, entry)
        else:
            # A file's worth never raises its score, so no later file can get in.
            break
    return heap


async def _read_hits(
    repository: Repository, paths: list[str], survey: _WordCounts, rarest_first: list[str]
) -> list[CountedFile]:
    """Return each file with its lines that hold a word.

    A file that has a word only in its path gets its first line.
    """
    if not paths:
        return []
    counts = {
        path: {word: files[path] for word, files in survey.counts.items() if path in files}
        for path in paths
    }
    crowded_paths = [path for path in paths if sum(counts[path].values()) > _LINES_A_FILE]
    # A file with more hits than are read gets a second search, for its rarer words only, so that
    # common words do not crowd those out.
    words_in_crowded = [
        word for word in rarest_first if any(word in counts[path] for path in crowded_paths)
    ]

    async def grep_lines(pattern: str, files: list[str], per_file: int) -> tuple[GrepHit, ...]:
        if not files:
            return ()
        result = await grep(
            repository,
            [pattern],
            regex=True,
            ignore_case=True,
            paths=_literal_pathspecs(files),
            per_file=per_file,
            limit=per_file * len(files),
        )
        return result.hits

    matched_in_text = [path for path in paths if counts[path]]
    matched_in_path = [path for path in paths if not counts[path]]
    rarest_half = words_in_crowded[: max(1, len(words_in_crowded) // 2)]
    searches = together(
        grep_lines(pattern_for_words(rarest_first), matched_in_text, per_file=_LINES_A_FILE),
        grep_lines(pattern_for_words(rarest_half), crowded_paths, per_file=_LINES_A_FILE // 3),
        grep_lines("[^[:space:]]", matched_in_path, per_file=1),
    )
    results, sizes = await together(searches, count_lines(repository, _literal_pathspecs(paths)))
    hits: dict[str, dict[int, GrepHit]] = defaultdict(dict)
    for search_hits in results:
        for hit in search_hits:
            hits[hit.path][hit.line] = hit
    return [
        CountedFile(path, counts[path], sizes.get(path, 0), [*hits[path].values()])
        for path in paths
        if hits[path]
    ]


def _literal_pathspecs(paths: list[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]


def _likeliest_first(
    hit_files: list[tuple[Repository, list[CountedFile]]], rarity: dict[str, float]
) -> list[Candidate]:
    """Return every hit, ordered by its file's score times its own score within that file."""
    files = [(repository, file) for repository, counted in hit_files for file in counted]
    scores = score_files([file for _, file in files], rarity)
    lines = [
        (score * share, Candidate(repository, hit))
        for score, (repository, file) in zip(scores, files, strict=True)
        for share, hit in score_lines(file.hits, rarity)
    ]
    return [candidate for _, candidate in sorted(lines, key=lambda pair: -pair[0])]
