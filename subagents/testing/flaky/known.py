"""The flaky tests that the history knows of, as far as a caller may see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.testing.choosing import file_of
from subagents.testing.history import TestRecord, read_history, short_test_key

_MOST_LEVELS = 20


@dataclass(frozen=True)
class KnownFlakyTest:
    repo: str
    record: TestRecord


def may_see_test(context: Context, repository: Repository, test: str) -> bool:
    """Return whether no rule hides the file, folder or module that a test's ID names.

    The ID may start above the repository, as a Go package or a path on a machine of CI does.
    """
    permissions = context.permissions
    if not permissions.read_guards:
        return True
    prefix = repository.prefix_in(context.settings.workspace)
    place = file_of(test)
    paths = set()
    for names in (place.split("/"), place.split(".")):
        for start, end in combinations(range(min(len(names), _MOST_LEVELS) + 1), 2):
            path = "/".join(names[start:end])
            paths |= {path, f"{path}.py"}
    is_guarded = permissions.guard("read_file")
    return not any(is_guarded(prefix + path) for path in paths)


async def records_of(context: Context, repository: Repository) -> list[TestRecord]:
    """Return the records of a repository's tests that have failed, the flakiest first."""
    history = await context.database.read(lambda session: read_history(session, repository))
    records = sorted(history.records.values(), key=lambda record: record.rank)
    return [record for record in records if may_see_test(context, repository, record.id)]


async def known_flaky_tests(
    context: Context, repositories: Sequence[Repository]
) -> list[KnownFlakyTest]:
    """Return the flaky tests of some repositories, the worst first."""
    known = [
        KnownFlakyTest(repository.name, record)
        for repository in repositories
        for record in await records_of(context, repository)
        if record.is_flaky
    ]
    return sorted(known, key=lambda test: test.record.rank)


async def test_with_key(context: Context, repository: Repository, key: str) -> str:
    """Return the ID of the test that a button means, or raise UsageError."""
    for record in await records_of(context, repository):
        if short_test_key(record.id) == key:
            return record.id
    raise UsageError("That test is no longer in the history. Give its ID to /flaky.")
