"""Replays real commits as searches: the subject is the question, its changed files the answer."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from subagents.base.errors import GoferError
from subagents.base.imports import import_heavy
from subagents.base.text import readable
from subagents.engine import Context
from subagents.errands.file_search.candidates import find_candidates, searchable
from subagents.errands.file_search.ranking import bm25, split_identifiers
from subagents.git.queries import read_objects
from subagents.git.replays import commits_to_replay
from subagents.git.repository import MAX_FILE_BYTES, Repository
from subagents.inputs.selection.queries import select_one

# A commit that changes more is a sweep, which any file answers.
_MOST_CHANGED = 10
_TOP = 5
_BLOBS_AT_ONCE = 50
# More commits are listed than wanted, since those that change no file or too many are skipped.
_LISTED_PER_REPLAY = 5
# A file with a zero byte this near its start counts as binary.
_BINARY_CHECK_BYTES = 8000


@dataclass(frozen=True)
class SearchReplay:
    """One commit, and the files that Gofer and plain BM25 find for its subject."""

    sha: str
    question: str
    changed: list[str]
    # These are the first five files that each method finds.
    gofer: list[str]
    bm25: list[str]


@dataclass(frozen=True)
class Placings:
    """How many commits had a changed file in first place, and among the first five."""

    first: int
    top_five: int


@dataclass(frozen=True)
class SearchEvaluation:
    """How Gofer's search compares with plain BM25 on one repository."""

    repo: str
    commits: int
    gofer: Placings
    bm25: Placings
    replays: list[SearchReplay]


async def evaluate_search(
    context: Context, repo: str | None, most: int, progress: Callable[[SearchReplay], None]
) -> SearchEvaluation:
    """Replay up to `most` commits, and call `progress` after each.

    No model adds terms or picks hits, so this measures the order in which hits are offered.
    """
    repository = await select_one(context, repo)
    baseline = _PlainBm25(context)
    await asyncio.to_thread(import_heavy, "bm25s")
    replays: list[SearchReplay] = []
    for sha, parent, message in await commits_to_replay(repository, most * _LISTED_PER_REPLAY):
        # Only modified and deleted files count, since a search of the parent cannot find new ones.
        options = ("-r", "-z", "--name-only", "--no-renames", "--diff-filter=MD")
        names = (await repository.git("diff-tree", *options, parent, sha)).names
        changed = await searchable(context, replace(repository, revision=parent), names)
        if not 0 < len(changed) <= _MOST_CHANGED:
            continue
        before = await repository.at(parent)
        question = context.redact(message.strip().partition("\n")[0])
        shortlist = await find_candidates(context, [before], question)
        gofers_paths = dict.fromkeys(candidate.hit.path for candidate in shortlist.candidates)
        replays.append(
            SearchReplay(
                sha,
                question,
                changed=[readable(path) for path in changed],
                gofer=[readable(path) for path in list(gofers_paths)[:_TOP]],
                bm25=[readable(path) for path in await baseline.best(before, question)],
            )
        )
        progress(replays[-1])
        if len(replays) == most:
            break
    if not replays:
        raise GoferError(
            f"{repository.name} has no commit that changes 1 to {_MOST_CHANGED} files of its "
            "parent, so there is nothing to replay. If the clone is shallow, run git fetch "
            "--unshallow in it. Otherwise choose another repository."
        )

    def placings(files_of: Callable[[SearchReplay], list[str]]) -> Placings:
        def within(places: int) -> int:
            return sum(
                not set(replay.changed).isdisjoint(files_of(replay)[:places]) for replay in replays
            )

        return Placings(within(1), within(_TOP))

    gofer = placings(lambda replay: replay.gofer)
    plain = placings(lambda replay: replay.bm25)
    return SearchEvaluation(repository.name, len(replays), gofer, plain, replays)


class _PlainBm25:
    """The baseline: bm25s's defaults over each text file's path and content, identifiers split."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._words_by_blob: dict[str, Counter[str]] = {}

    async def best(self, repository: Repository, question: str) -> list[str]:
        """Return the paths of the five files that rank highest for `question`."""
        listing = await repository.git("ls-tree", "-r", "-z", "-l", str(repository.revision))
        blobs = {}
        for entry in listing.names:
            details, _, path = entry.partition("\t")
            mode, _, blob, size = details.split()
            is_regular_file = mode.startswith("100")
            if is_regular_file and size.isdigit() and int(size) <= MAX_FILE_BYTES:
                blobs[path] = blob
        paths = await searchable(self._context, repository, [*blobs])
        blobs = {path: blobs[path] for path in paths}
        unread = list(set(blobs.values()) - self._words_by_blob.keys())
        for start in range(0, len(unread), _BLOBS_AT_ONCE):
            batch = unread[start : start + _BLOBS_AT_ONCE]
            self._count_blob_words(await read_objects(repository.git, batch))
        return await asyncio.to_thread(self._rank, blobs, question)

    def _count_blob_words(self, contents: dict[str, bytes]) -> None:
        """Count and keep the words of each blob. A binary one has none."""
        for blob, data in contents.items():
            text = "" if b"\0" in data[:_BINARY_CHECK_BYTES] else data.decode(errors="replace")
            self._words_by_blob[blob] = Counter(split_identifiers(text))

    def _rank(self, blobs: dict[str, str], question: str) -> list[str]:
        """Return the five best paths for `question`. `blobs` has each path's object id."""
        from bm25s.stopwords import STOPWORDS_EN_PLUS  # type: ignore[import-untyped]

        question_words = [
            word
            for word in dict.fromkeys(split_identifiers(question))
            if word not in STOPWORDS_EN_PLUS
        ]
        paths = [path for path, blob in blobs.items() if self._words_by_blob[blob]]
        if not (question_words and paths):
            return []

        def document(path: str) -> list[str]:
            # Words outside the question only add to a file's length, so one filler for them all
            # gives the same scores.
            words = self._words_by_blob[blobs[path]]
            occurrences = [word for word in question_words for _ in range(words[word])]
            return (
                split_identifiers(path) + occurrences + [" "] * (words.total() - len(occurrences))
            )

        scores = bm25(list(map(document, paths))).get_scores(question_words)
        return [
            paths[index] for index in (-scores).argsort(kind="stable")[:_TOP] if scores[index] > 0
        ]
