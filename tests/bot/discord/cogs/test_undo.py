import pytest

from tests.support.agents import call
from tests.support.chat import buttons, from_bot, mention


@pytest.fixture
def api(make_repo, model, set_env):
    set_env(GOFER_PROFILE="open")
    model.will(call("bash", command="git -C api checkout ./"), "Clean.")
    task = "{name: a, subject: A, worker: w, prompt: Go}"
    pipeline = f"name: tidy\nworkers: {{w: {{type: build}}}}\ntasks: [{task}]"
    files = {"__init__.py": "1", ".gofer/pipelines/tidy.yaml": pipeline}
    return make_repo("api", files).write({"__init__.py": "mine"})


async def test_the_button_outlives_a_restart_and_is_not_for_bystanders(api, team):
    answer = await mention(team, "tidy up")
    await team.restart()

    refusal = await team.join("other").click(answer, label="Undo")
    assert "Only whoever started the run" in refusal.followups[0].content
    assert (api.path / "__init__.py").read_text() == "1"
    await team.member.click(answer, label="Undo")

    assert (api.path / "__init__.py").read_text() == "mine"
    assert "Put back 1 file.**\napi/\\_\\_init\\_\\_.py" in from_bot(team)[-1].content
    assert not buttons(from_bot(team)[0])


async def test_a_pipelines_report_has_it_too(api, team):
    await team.slash("pipeline run", pipeline="api/tidy")

    await team.member.click(from_bot(team)[0], label="Undo")

    assert (api.path / "__init__.py").read_text() == "mine"
