import pytest

from tests.support.agents import take_turn
from tests.support.outside import robot_does


@pytest.fixture(autouse=True)
def api(sandbox, model, make_repo, open_profile):
    return make_repo("api", {"app.py": "old\n", "vault/prices.csv": "42\n"})


@pytest.fixture
def run(new_context):
    """Have the scripted agent take a turn, in a process that has just started."""

    async def take(script, *traits, text="@robot go", key="thread", change=None, **caller):
        robot_does(script, *traits)
        context = await new_context(**caller)
        return await take_turn(change(context) if change else context, key, text)

    return take
