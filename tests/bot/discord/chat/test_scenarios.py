"""Whole runs through the real bot, on both wire formats."""

import re

import pytest

from tests.support.agents import call, in_parallel, is_subagent, script, task
from tests.support.chat import Held, all_done, appears, buttons, from_bot, mention
from tests.support.mirrors import admin_of, mirror_of
from tests.support.repos import Repo
from tests.support.team import until

AREAS = ("auth", "billing", "caching", "deploys", "email")
FIVE = in_parallel(*(task(f"trace {area}") for area in AREAS))


async def test_a_commit_message_asked_for_in_chat(each_model, team, make_repo):
    make_repo("api").stage({"hooks.py": "retry()\n"})
    each_model.will(
        call("sub_agent_git_commit_msg", repo="api"),
        {"type": "fix", "subject": "retry hooks", "body": ""},
        "Use `fix: retry hooks`.",
    )

    await mention(team, "write a commit message for api")

    [answer] = from_bot(team)
    text, steps, footer = answer.content.split("\n")
    assert text == "Use `fix: retry hooks`."
    assert steps.endswith(": completed")
    assert re.fullmatch(r"-# \S+ · [\d.]+ s · \$0\.\d+", footer)
    assert "retry()" in each_model.requests[1].text
    assert "retry hooks" in each_model.requests[2].tool_results[0]
    assert not buttons(answer)


async def test_five_explorers_at_once_are_watched_in_one_message(each_model, team):
    held = Held("Found it.")
    script(each_model, FIVE, held, "All five are traced.")

    with team.without_waiting():
        await mention(team, "trace everything")
        await until(lambda: held.waiting == 5)
        await until(lambda: from_bot(team)[0].content.count("turn 1/15") == 5)
        [status] = from_bot(team)
        held.release()
        await all_done(team)

    assert re.match(r"⏳ \*\*Working\*\* · \d+ s · \$0\.\d+", status.content)
    assert all(f"**Trace {area.title()}** · running" in status.content for area in AREAS)
    assert buttons(status) == ["Stop"]
    [answer] = from_bot(team)
    assert answer.id == status.id
    assert answer.content.startswith("All five are traced.\n-# 5 subagents: 5 completed\n")


async def test_a_subagent_edits_only_once_that_is_allowed(each_model, team, make_repo):
    file = make_repo("api", {"app.py": "x = 1\n"}).path / "app.py"
    edit = call("edit_file", path="api/app.py", old="1", new="2")
    opening = call("task", **task("raise x", "build"))
    script(each_model, opening, lambda request: "Raised." if request.tool_results else edit)

    with team.without_waiting():
        await mention(team, "make x 2")
        question = await appears(team, "Approval needed")
        await appears(team, "turn 1/")
        await appears(team, "**Waiting for approval**")
        assert file.read_text() == "x = 1\n"
        await team.member.click(question, label="Allow")
        await all_done(team)

    assert "-x = 1\n+x = 2\n```" in question.content
    assert file.read_text() == "x = 2\n"
    status, closed, answer = from_bot(team)
    assert status.content.startswith("✅ **Done** · see below\n✅ **Raise X** · completed")
    assert closed.content.startswith("✅ **Allowed** by member")
    assert answer.content.startswith("Done.\n-# Changed api/app.py")
    assert not buttons(status) + buttons(closed)


async def test_a_locked_caller_cannot_write_through_a_subagent(each_model, team, workspace):
    await admin_of(team).slash(team.channel, "settings profile", profile="locked", role=team.role)
    write = call("write_file", path="new.txt", content="x")
    opening = call("task", **task("write it", "general"))
    script(each_model, opening, lambda request: "Refused." if request.tool_results else write)

    await mention(team, "write new.txt")

    asked = [request for request in each_model.requests if is_subagent(request)]
    assert "write_file" not in asked[0].tools
    assert "write_file" in asked[1].tool_results[0]
    assert not (workspace / "new.txt").exists()
    assert not any("Approval" in message.content for message in from_bot(team))


async def test_stop_in_mid_run_ends_every_request(each_model, team):
    held = Held("Too late.")
    script(each_model, FIVE, held)

    with team.without_waiting():
        await mention(team, "trace everything")
        await until(lambda: held.waiting == 5)
        await team.member.click(from_bot(team)[0], label="Stop")
        await all_done(team)
        await until(lambda: held.dropped == 5)

    [ended] = from_bot(team)
    assert ended.content.startswith("⏹️ Stopped by member.\n-# 5 subagents: 5 stopped")
    assert not buttons(ended)
    assert len(each_model.requests) == 6


@pytest.fixture
def busy_server(monkeypatch, set_env):
    """Statuses at their usual pace, and a budget that holds fifty reservations at once."""
    monkeypatch.setattr("subagents.jobs.status.EDIT_SECONDS", 2)
    set_env(GOFER_DAILY_BUDGET=15)


async def test_fifty_conversations_at_once_are_none_lost_or_crossed(model, busy_server, team):
    def tickets(request):
        return " ".join(re.findall(r"ticket-\d+[ab]", request.text))

    everyone_is_in = Held("")

    async def answer(request):
        await everyone_is_in(request)
        return f"I have seen {tickets(request)}"

    model.handler = answer
    channels = [team.channel, *(team.guild.create_text_channel(f"c{n}") for n in range(4))]
    people = [(team.join(f"member{n}"), channels[n % 5]) for n in range(50)]
    await team.env.settle()

    with team.without_waiting():
        for part in "ab":
            for n, (person, channel) in enumerate(people):
                await mention(team, f"ticket-{n}{part}", by=person, channel=channel)
        await until(lambda: everyone_is_in.waiting == 50, 240)
        await until(lambda: len(team.bot.background.jobs.stoppable()) == 100)
        everyone_is_in.release()
        await all_done(team)

    history = {message.id: message for channel in channels for message in channel.history()}
    answers = [
        (history[message.reference.message_id].content.split()[1], message.content.split("\n")[0])
        for channel in channels
        for message in from_bot(team, channel)
    ]
    expected = [(f"ticket-{n}a", f"I have seen ticket-{n}a") for n in range(50)] + [
        (f"ticket-{n}b", f"I have seen ticket-{n}a ticket-{n}a ticket-{n}b") for n in range(50)
    ]
    assert sorted(answers) == sorted(expected)


async def test_a_change_to_a_mirror_comes_back_as_a_patch(model, open_profile, team, tmp_path):
    origin = Repo.create(tmp_path / "api", {"app.py": "x = 1\n"})
    mirror = await mirror_of(team.bot.engine, origin)
    model.will(call("edit_file", path=f"{mirror.name}/app.py", old="1", new="2"), "Raised.")

    sent = await mention(team, "make x 2")

    assert "git apply" in sent.content
    (tmp_path / "x.patch").write_bytes(await sent.attachments[0].read())
    origin.git("apply", str(tmp_path / "x.patch"))
    assert (origin.path / "app.py").read_text() == "x = 2\n"
