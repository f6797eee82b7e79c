"""Choosing tests by their IDs: those that someone types, and a few out of many failures."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, zip_longest

from subagents.base.errors import UsageError
from subagents.base.text import one_line, shorten

# Gofer runs at most this many tests by their names where the whole command would do too.
FEW_TESTS = 50
_MOST_TYPED = 200
_LONGEST_ID = 500
_SEPARATOR = re.compile(r"::|[/.#]")


def is_choosable(test: str) -> bool:
    """Return whether a runner can be given this ID, and would not take it for an option."""
    return 0 < len(test) <= _LONGEST_ID and test.isprintable() and not test.startswith("-")


def typed_tests(typed: Iterable[str]) -> tuple[str, ...]:
    """Return the IDs that a person or an agent has given, or raise UsageError."""
    tests = tuple(dict.fromkeys(test.strip().removeprefix("./").rstrip("/") for test in typed))
    if len(tests) > _MOST_TYPED:
        raise UsageError(f"Choose at most {_MOST_TYPED} tests, or name their files.")
    for test in tests:
        if not is_choosable(test):
            raise UsageError(
                f"'{shorten(one_line(test), 80)}' is not a test's ID. Give it as a failure shows "
                "it, such as tests/test_pay.py::test_rate."
            )
    return tests


def file_of(test: str) -> str:
    """Return the part of a test's ID that names its file, or else its class."""
    return test.partition("::")[0] if "::" in test else test.rpartition(".")[0]


def containers_of(test: str) -> set[str]:
    """Return a test's ID with those of its class, file and folders, whose failure is its own."""
    ends = (separator.start() for separator in _SEPARATOR.finditer(test[:_LONGEST_ID]))
    return {test, *(test[:end] for end in ends)}


def without_parameters(test: str) -> str:
    """Return an ID without its parameters in brackets, which may hold the time or be random."""
    return test.partition("[")[0] if test.endswith("]") else test


def tests_gone(
    before: Sequence[str], after: Sequence[str], name_of: Callable[[str], str]
) -> list[str]:
    """Return the IDs that only `before` has, unless a new one of the same name took their place."""
    remaining = set(after)
    replacements = Counter(map(name_of, remaining.difference(before)))
    gone = []
    for test in before:
        if test not in remaining:
            replacements[name_of(test)] -= 1
            if replacements[name_of(test)] < 0:
                gone.append(test)
    return gone


def few_of(tests: Sequence[str]) -> tuple[str, ...]:
    """Return up to FEW_TESTS of the tests that can be chosen, from as many files as possible."""
    by_file = defaultdict(list)
    for test in filter(is_choosable, tests):
        by_file[file_of(test)].append(test)
    taking_turns = filter(None, chain.from_iterable(zip_longest(*by_file.values())))
    kept = set(list(taking_turns)[:FEW_TESTS])
    return tuple(test for test in tests if test in kept)
