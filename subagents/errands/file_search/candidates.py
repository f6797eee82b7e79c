"""Running a model's search terms, and ordering the hits so that the likeliest fit the budget."""

import asyncio
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.git.grep import Hit, Hits, grep
from subagents.git.repository import Repository
from subagents.inputs.files import Files
from subagents.inputs.sources import read_material
from subagents.secrets.redaction import is_secret_file

_MOST_LINES, _LINES_A_FILE, _MOST_NAMED_FILES = 2000, 40, 5
_DEFINITION = re.compile(
    r"\s*(?:\w+ ){0,3}(?:def|class|function|func|fn|interface|struct|type|enum|const)\b"
    r"|[A-Z][A-Z_0-9]+ ?[=:]"
)
_TEST = re.compile(r"(?:^|[/_.])(?:tests?|specs?|fixtures?)[/_.]")
_GENERATED = re.compile(
    r"(?:\.lock|-lock\.\w+|go\.sum|\.min\.\w+|\.map|\.snap|\.svg)$"
    r"|(?:^|/)(?:vendor|dist|node_modules)/"
)


@dataclass(frozen=True)
class Candidate:
    repository: Repository
    hit: Hit


async def find_lines(context: Context, repository: Repository, terms: Sequence[str]) -> Hits:
    """Lines that hold a term, and the first line of files that are named like one."""

    async def search(*wanted: str, limit: int) -> Hits:
        return await grep(repository, wanted, ignore_case=True, per_file=_LINES_A_FILE, limit=limit)

    found = await search(*terms, limit=_MOST_LINES)
    hits, truncated = list(found.hits), found.truncated
    if truncated and terms[1:]:  # A common term must not crowd out a rare one.
        each = [await search(term, limit=_MOST_LINES // len(terms)) for term in terms]
        hits += [hit for one in each for hit in one.hits]
    hits += await _named_files(context, repository, terms, {hit.path for hit in hits})
    allowed = {
        path for path in {hit.path for hit in hits} if Files.of(context, repository).allows(path)
    }
    return Hits(tuple(hit for hit in dict.fromkeys(hits) if hit.path in allowed), truncated)


async def _named_files(
    context: Context, repository: Repository, terms: Sequence[str], known: set[str]
) -> list[Hit]:
    paths, wanted = await repository.files(), re.compile("|".join(map(re.escape, terms)), re.I)
    named = await asyncio.to_thread(
        lambda: [path for path in paths if wanted.search(path) and path not in known]
    )
    hits = []
    for path in sorted(named, key=len)[:_MOST_NAMED_FILES]:
        with suppress(UsageError):  # It is binary.
            file = (
                None
                if is_secret_file(path)
                else await read_material(Files.of(context, repository), path, 2000)
            )
            if file and file.text.strip():
                blank = len(file.text) - len(file.text.lstrip("\n"))
                hits.append(Hit(path, blank + 1, file.text[blank:].partition("\n")[0]))
    return hits


def likeliest_first(candidates: Sequence[Candidate], terms: Sequence[str]) -> list[Candidate]:
    """Rare terms count most. A file's later hits count less, so that many files get a place."""
    terms = [term.lower() for term in terms]
    held = [{term for term in terms if term in one.hit.text.lower()} for one in candidates]
    lines_with = Counter(term for found in held for term in found)
    weight = {term: math.log(2 + len(candidates) / (1 + lines_with[term])) for term in terms}
    by_file: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, one in enumerate(candidates):
        by_file[one.repository.name, one.hit.path].append(index)

    scores = [0.0] * len(candidates)
    for (_, path), indexes in by_file.items():
        in_file = set().union(*(held[index] for index in indexes))
        shared = sum(weight[t] * (0.3 * (t in in_file) + (t in path.lower())) for t in terms)
        worth = 0.1 if _GENERATED.search(path) else 0.6 if _TEST.search(path) else 1
        for index in indexes:
            bonus = 1.6 if _DEFINITION.match(candidates[index].hit.text) else 1
            scores[index] = (sum(weight[t] for t in terms if t in held[index]) * bonus) + shared
        for place, index in enumerate(sorted(indexes, key=lambda index: -scores[index])):
            scores[index] *= worth / (1 + place / 4)
    return [candidates[i] for i in sorted(range(len(candidates)), key=lambda i: -scores[i])]
