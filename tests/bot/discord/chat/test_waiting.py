"""The simulator holds the loop's timers back while an agent works, as it does in the demo."""

from tests.support.chat import mention
from tests.support.model_server import Fail, Say
from tests.support.team import running_team


async def test_an_overloaded_provider_is_asked_again(model, team):
    model.will(Fail(529), "Here it is.")

    assert (await mention(team, "hello")).content.startswith("Here it is.")


async def test_a_slow_subagent_runs_out_of_time(model, set_env):
    set_env(GOFER_SUBAGENT_TIMEOUT=0.5)
    model.handler = lambda request: Say("Too late.", delay=600)
    async with running_team() as team:
        answer = await mention(team, "@explore look around")

    assert "The agent ran out of time at 0.5 s" in answer.content
