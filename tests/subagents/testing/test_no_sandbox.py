from tests.support.projects import configure
from tests.support.tools import Person, run_with


async def test_nothing_runs_without_a_sandbox_or_an_approval(
    no_sandbox, make_repo, new_context, tmp_path
):
    make_repo("api")
    configure(test=f"touch {tmp_path}/ran")
    context = await new_context()
    async with run_with(context, "one", approver=Person("denied")) as agent:
        assert (await agent.call("run_tests")).status == "denied"
    async with run_with(context, "one", approver=Person()) as agent:
        assert "not run: there is no sandbox" in (await agent.call("run_tests")).text
    assert not (tmp_path / "ran").exists()
