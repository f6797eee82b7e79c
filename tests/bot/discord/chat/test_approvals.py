import pytest

from tests.support.agents import call, script
from tests.support.chat import all_done, answer_to, appears, buttons, from_bot, mention
from tests.support.mirrors import admin_of
from tests.support.team import running_team
from tests.support.tracker import Hosted


@pytest.fixture
def note(model, workspace):
    script(model, call("write_file", path="note.txt", content="the plan\n"), None)
    return workspace / "note.txt"


async def test_a_bystander_cannot_answer_but_an_admin_can(note, model, team):
    other, admin = team.join("other"), admin_of(team)
    with team.without_waiting():
        await mention(team, "write it")
        question = await appears(team, "Approval needed")
        refusal = await answer_to(await other.click(question, label="Allow"))
        await admin.click(question, label="Deny")
        await all_done(team)

    assert refusal.ephemeral
    assert "You cannot answer this request" in refusal.content
    assert from_bot(team)[1].content.startswith("⛔ **Denied** by admin")
    assert "Denied by admin" in model.requests[-1].tool_results[0]
    assert not note.exists()


async def test_a_long_command_is_a_file_and_none_of_it_is_cut(model, team):
    command = "echo " + "a" * 3000 + "; touch last"
    script(model, call("bash", command=command), None)
    with team.without_waiting():
        await mention(team, "run it")
        question = await appears(team, "Approval needed")
        attached = await question.attachments[0].read()
        await team.member.click(question, label="Deny")
        await all_done(team)

    assert attached.decode() == command
    assert "Read all of it in `command.txt`" in question.content
    assert "echo" not in question.content


async def test_nobody_answering_denies_and_closes_it(note, set_env):
    set_env(GOFER_APPROVAL_TIMEOUT=1)
    async with running_team() as team:
        await mention(team, "write it")
        closed = from_bot(team)[1]

    assert closed.content.startswith("⌛ **Denied**: nobody answered in time")
    assert not buttons(closed)
    assert not note.exists()


async def test_stop_withdraws_it(note, team):
    with team.without_waiting():
        await mention(team, "write it")
        await appears(team, "Approval needed")
        await team.slash("stop")
        await all_done(team)

    status, closed, answer = from_bot(team)
    assert closed.content.startswith("⏹️ **Withdrawn**")
    assert answer.content.startswith("⏹️ Stopped by member.")
    assert not buttons(status) + buttons(closed)
    assert not note.exists()


async def test_a_request_that_cannot_be_posted_is_denied(note, model, team):
    model.will(call("write_file", path="note.txt", content="x"), "Sorry.")
    team.env.inject_error("POST", "/webhooks/*", status=403, times=None)
    team.env.inject_error("POST", "/channels/*/messages", status=403, times=None)

    answer = await team.slash("ask", prompt="write it")

    assert "nobody to ask" in answer.content
    assert not note.exists()


async def test_a_private_run_asks_privately(note, team):
    with team.without_waiting():
        await team.slash("ask", prompt="write it", private=True)
        question = await appears(team, "Approval needed", viewer=team.member)
        await team.member.click(question, label="Allow")
        await all_done(team)

    assert note.exists()
    assert not from_bot(team, viewer=team.join("other"))


async def test_a_private_run_reaches_other_approvers_without_showing_the_channel(note, team):
    admin, other = admin_of(team), team.join("other")
    await admin.slash(team.channel, "settings approvers", who="admins")
    with team.without_waiting():
        await team.slash("ask", prompt="write it", private=True)
        sealed = await appears(team, "Approval needed", viewer=other)
        refusal = await answer_to(await team.member.click(sealed, label="Review"))
        opened = await answer_to(await admin.click(sealed, label="Review"))
        assert opened.ephemeral
        assert "+the plan" in opened.content
        await admin.click(opened, label="Allow")
        await all_done(team)

    assert "You cannot answer" in refusal.content
    assert note.exists()
    [seen] = from_bot(team, viewer=other)
    assert seen.content == "✅ **Allowed** by admin\n-# For a private run of member"


@pytest.mark.parametrize("line", ["cd {workspace}/api", "home = '{home}'", "```__init__```"])
async def test_the_card_has_the_very_bytes_that_are_written(model, team, workspace, line):
    content = line.format(workspace=workspace, home=team.bot.settings.home) + "\n"
    script(model, call("write_file", path="a.md", content=content), None)
    with team.without_waiting():
        await mention(team, "write it")
        question = await appears(team, "Approval needed")
        attached = [(await file.read()).decode() for file in question.attachments]
        await team.member.click(question, label="Allow")
        await all_done(team)

    assert f"\n+{content}" in "".join([question.content, *attached])
    assert (workspace / "a.md").read_text() == content


async def test_after_a_denial_the_run_says_what_was_not_done(note, team):
    with team.without_waiting():
        await mention(team, "write it")
        await team.member.click(await appears(team, "Approval needed"), label="Deny")
        await all_done(team)

    status, _, answer = from_bot(team)
    assert status.content.startswith("⏹️ **Stopped**")
    assert answer.content.startswith("⛔ **Not approved, so not done:** Write note.txt")


async def test_an_approvers_private_copy_loses_its_buttons_too(note, team):
    admin = admin_of(team)
    await admin.slash(team.channel, "settings approvers", who="admins")
    with team.without_waiting():
        await team.slash("ask", prompt="write it", private=True)
        sealed = await appears(team, "Approval needed", viewer=admin)
        await answer_to(await admin.click(sealed, label="Review"))
        await team.slash("stop")
        await all_done(team)

    shown = [one for one in from_bot(team, viewer=admin) if "Withdrawn" in one.content]
    assert [buttons(message) for message in shown] == [[], []]


async def test_a_servers_tool_is_approved_in_the_channel(model, tmp_path):
    script(model, call("mcp_tracker_closeIssue", text="Bug 7"), None)
    with Hosted().running() as tracker:
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home/gofer.toml").write_text(f'[mcp.tracker]\nurl = "{tracker.url}"')
        async with running_team() as team:
            with team.without_waiting():
                await mention(team, "close bug 7")
                question = await appears(team, "Approval needed")
                assert "Bug 7" in question.content and not tracker.calls
                await team.member.click(question, label="Allow")
                await all_done(team)

    assert tracker.calls == ["closeIssue"]
