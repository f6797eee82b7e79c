import pytest

from tests.support.agents import take_turn
from tests.support.outside import robot_does
from tests.support.repos import Repo


@pytest.fixture(autouse=True)
def api(sandbox, model, make_repo, workspace, open_profile):
    origin = make_repo("../origin", {"app.py": "old\n", "vault/prices.csv": "42\n"})
    origin.git("clone", "-q", ".", str(workspace / "api"))
    return Repo(workspace / "api")


@pytest.fixture
def run(new_context):
    """Have the scripted agent take a turn, in a process that has just started."""

    async def take(script, *traits, text="@robot go", key="thread", change=None, **caller):
        robot_does(script, *traits)
        context = await new_context(**caller)
        return await take_turn(change(context) if change else context, key, text)

    return take
