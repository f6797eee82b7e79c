"""The flaky tests that the history knows of, as far as a caller may see them."""

from collections.abc import Sequence
from dataclasses import dataclass

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.testing.history import TestRecord, read_history, short_test_key
from subagents.testing.runners.gofer_hooks.ids import ids_that_choose


@dataclass(frozen=True)
class KnownFlakyTest:
    repo: str
    record: TestRecord


def may_see_test(context: Context, repository: Repository, test: str) -> bool:
    """Return whether no rule hides the file or module with which a test's ID starts."""
    prefix = repository.prefix_in(context.settings.workspace)
    is_guarded = context.permissions.guard("read_file")
    starts = [name for name in ids_that_choose(test) if test.startswith(name)]
    modules = [name.replace(".", "/") for name in starts if "/" not in name]
    paths = [*starts, *modules, *(f"{module}.py" for module in modules)]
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
