"""Which tests an ID chooses. Gofer and its hooks both go by this."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_SEPARATOR = re.compile(r"::|[\[(/.# ]")
_LAST_NAME = re.compile(r"(\w+)(?:[\[(].*)?$")


def ids_that_choose(test: str) -> set[str]:
    """Return a test's ID, and those of its folders, file, class and bare name."""
    last_name = _LAST_NAME.search(test)
    ids = {last_name[0], last_name[1]} if last_name else set()
    for name in (test, test.partition("::")[2]):
        ids.add(name)
        ids.update(name[: separator.start()] for separator in _SEPARATOR.finditer(name))
    return ids


def positions_in_order(tests: Iterable[str], chosen: Sequence[str]) -> list[int]:
    """Return the positions of the tests that `chosen` names, in the order in which it does."""
    rank_of = {test: rank for rank, test in enumerate(chosen)}
    ranked = []
    for position, test in enumerate(tests):
        ranks = [rank_of[name] for name in ids_that_choose(test) if name in rank_of]
        if ranks:
            ranked.append((min(ranks), position))
    return [position for _rank, position in sorted(ranked)]
