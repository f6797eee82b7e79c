"""Replaying real commits as searches: the subject is the question, its changed files the answer."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from subagents.base.errors import GoferError
from subagents.base.imports import import_heavy
from subagents.base.text import readable
from subagents.engine import Context
from subagents.errands.file_search.candidates import find_candidates, searchable
from subagents.errands.file_search.ranking import bm25
from subagents.errands.file_search.words import split
from subagents.git.queries import read_objects
from subagents.git.replays import commits_to_replay
from subagents.git.repository import MAX_FILE_BYTES, Repository
from subagents.inputs.selection.queries import select_one

# A commit that changes more is a sweep, which any file answers.
_MOST_CHANGED = 10
_TOP = 5
_BLOBS_AT_ONCE = 50


@dataclass(frozen=True)
class SearchReplay:
    sha: str
    question: str
    changed: list[str]
    # The first five files of each.
    gofer: list[str]
    bm25: list[str]


@dataclass(frozen=True)
class Placings:
    """The commits that had a changed file first, and among the first five."""

    first: int
    top_five: int


@dataclass(frozen=True)
class SearchEvaluation:
    repo: str
    commits: int
    gofer: Placings
    bm25: Placings
    replays: list[SearchReplay]


async def evaluate_search(
    context: Context, repo: str | None, most: int, progress: Callable[[SearchReplay], None]
) -> SearchEvaluation:
    """No model adds terms or picks hits, so this measures the order in which they are offered."""
    repository = await select_one(context, repo)
    baseline = _PlainBm25(context)
    await asyncio.to_thread(import_heavy, "bm25s")
    replays: list[SearchReplay] = []
    for sha, parent, message in await commits_to_replay(repository, most * 5):
        options = ("-r", "-z", "--name-only", "--no-renames", "--diff-filter=MD")
        names = (await repository.git("diff-tree", *options, parent, sha)).names
        changed = searchable(context, repository, names)
        if not 0 < len(changed) <= _MOST_CHANGED:
            continue
        before = await repository.at(parent)
        question = context.redact(message.strip().partition("\n")[0])
        found = await find_candidates(context, [before], question)
        ours = list(dict.fromkeys(one.hit.path for one in found.candidates))[:_TOP]
        paths = (changed, ours, await baseline.best(before, question))
        replays.append(SearchReplay(sha, question, *([*map(readable, it)] for it in paths)))
        progress(replays[-1])
        if len(replays) == most:
            break
    if not replays:
        raise GoferError(
            f"{repository.name} has no commit that changes 1 to {_MOST_CHANGED} files of its "
            "parent. Deepen it, or choose another."
        )

    def placings(files_of: Callable[[SearchReplay], list[str]]) -> Placings:
        def within(places: int) -> int:
            return sum(not set(one.changed).isdisjoint(files_of(one)[:places]) for one in replays)

        return Placings(within(1), within(_TOP))

    gofer = placings(lambda one: one.gofer)
    plain = placings(lambda one: one.bm25)
    return SearchEvaluation(repository.name, len(replays), gofer, plain, replays)


class _PlainBm25:
    """Every text file's path and whole content, with identifiers split, under bm25s's defaults."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._words: dict[str, Counter[str]] = {}

    async def best(self, repository: Repository, question: str) -> list[str]:
        listing = await repository.git("ls-tree", "-r", "-z", "-l", str(repository.revision))
        blobs = {}
        for entry in listing.names:
            about, _, path = entry.partition("\t")
            mode, _, blob, size = about.split()
            if mode.startswith("100") and size.isdigit() and int(size) <= MAX_FILE_BYTES:
                blobs[path] = blob
        blobs = {path: blobs[path] for path in searchable(self._context, repository, [*blobs])}
        unread = list(set(blobs.values()) - self._words.keys())
        for at in range(0, len(unread), _BLOBS_AT_ONCE):
            self._learn(await read_objects(repository.git, unread[at : at + _BLOBS_AT_ONCE]))
        return await asyncio.to_thread(self._rank, blobs, question)

    def _learn(self, contents: dict[str, bytes]) -> None:
        for blob, data in contents.items():
            text = "" if b"\0" in data[:8000] else data.decode(errors="replace")
            self._words[blob] = Counter(split(text))

    def _rank(self, blobs: dict[str, str], question: str) -> list[str]:
        from bm25s.stopwords import STOPWORDS_EN_PLUS  # type: ignore[import-untyped]

        asked = [word for word in dict.fromkeys(split(question)) if word not in STOPWORDS_EN_PLUS]
        paths = [path for path, blob in blobs.items() if self._words[blob]]
        if not (asked and paths):
            return []

        def document(path: str) -> list[str]:
            # Other words only add to its length, so one filler for them all gives the same scores.
            words = self._words[blobs[path]]
            held = [word for word in asked for _ in range(words[word])]
            return split(path) + held + [" "] * (words.total() - len(held))

        scores = bm25(list(map(document, paths))).get_scores(asked)
        return [paths[at] for at in (-scores).argsort(kind="stable")[:_TOP] if scores[at] > 0]
