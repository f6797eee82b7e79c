import pytest

from tests.support.mirrors import mirror_of
from tests.support.projects import COMMIT
from tests.support.tools import Person, run_with


@pytest.fixture
def turn(model, new_context):
    """Calls tools in one conversation, each time in a new process. Gives the last result."""
    model.handler = lambda request: COMMIT

    async def take(*calls):
        async with run_with(await new_context(), "one", approver=take.person) as take.agent:
            for tool, arguments in calls[:-1]:
                await take.agent.ok(tool, **arguments)
            return (await take.agent.call(calls[-1][0], **calls[-1][1])).text

    take.person = Person()
    return take


@pytest.fixture
async def mirrored(project, new_context):
    await mirror_of((await new_context()).engine, project.url)
    return project


@pytest.fixture
async def github(on_github, new_context):
    await mirror_of((await new_context()).engine, on_github.url)
    return on_github


@pytest.fixture
def mine(on_github, workspace):
    """A person's checkout, which the terminal edits in place."""
    clone = on_github.repo.clone(workspace / "api")
    clone.git("remote", "set-url", "origin", on_github.url)
    return clone
