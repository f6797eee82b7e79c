import pytest

from subagents.errands.git_status import ERRAND, StatusRequest


@pytest.fixture
def statuses(new_context):
    """Reads the whole workspace, and gives each repository's status by name."""

    async def read():
        outcome = await ERRAND.run(await new_context(), StatusRequest())
        return {status.name: status for status in outcome.result.repos}

    return read
