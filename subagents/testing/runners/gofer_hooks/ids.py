"""Which tests an ID chooses. Gofer and its hooks both go by this."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

# Only this much of an ID is cut into its starts. A parameter can make one very long.
_LONGEST = 500
_SEPARATOR = re.compile(r"::|[\[(/.# ]")
_LAST_NAME = re.compile(r"\b(\w+)(?:[\[(].*)?$")


def ids_that_choose(test: str) -> set[str]:
    """Return a test's ID, and those of its folders, file, class and bare name."""
    last_name = _LAST_NAME.search(test[:_LONGEST])
    ids = {last_name[0], last_name[1]} if last_name else set()
    for name in (test, test.partition("::")[2]):
        ids.add(name)
        ids.update(name[: separator.start()] for separator in _SEPARATOR.finditer(name[:_LONGEST]))
    if "::" not in test:  # A module, such as tests.test_pay, can be given by its path.
        paths = [name.replace(".", "/") for name in ids if test.startswith(name)]
        ids.update(paths, (f"{path}.py" for path in paths))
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
