from pathlib import Path

import pytest

from bot.discord.cogs import issues
from bot.discord.render.issues import draft_form
from subagents.base.errors import UsageError
from subagents.tools.forge.issues import IssueDraft
from tests.support.chat import open_thread
from tests.support.forge import refusal
from tests.support.mirrors import admin_of, mirror_of
from tests.support.team import running_team, shown

TRACEBACK = """@reviewer look:
Traceback (most recent call last):
  File "app.py", line 3, in refund
KeyError: 'user_id' with password = "Zx81!kq0Lm22"
"""


async def draft_of(team, message, channel=None):
    return (
        await team.member.context_menu(channel or team.channel, "File as issue", message)
    ).response


async def test_a_traceback_is_drafted_edited_and_filed_once(project, writing, team):
    project.issue("KeyError: 'user_id' in refunds"), project.issue("The logo is blurred")
    await mirror_of(team.bot.engine, project.url)
    message = await team.member.send(team.channel, TRACEBACK)

    draft = await draft_of(team, message)
    assert (draft.ephemeral, "Likely duplicates" in shown(draft)) == (True, True)
    assert ("logo" in shown(draft), "Zx81" in shown(draft)) == (False, False)
    form = await team.member.click(draft, label="Edit")
    await team.member.submit_modal(form, {"title": "Refunds crash", "body": "Ask @reviewer."})
    assert project.issues_by_gofer() == []
    draft = team.channel.history(viewer=team.member)[-1]
    await team.restart()
    answers = [(await team.member.click(draft, label="File it")).response for _ in range(2)]

    [(title, body)] = project.issues_by_gofer()
    seen_by_readers, mark = body.rsplit("\n\n", 1)
    assert f"{title}\n\n{seen_by_readers}" in shown(draft)
    assert (mark.startswith("<!-- gofer:"), "gofer:" in shown(draft)) == (True, False)
    assert (title, body.startswith("Ask @\u200breviewer.")) == ("Refunds crash", True)
    assert f"from [Discord]({message.jump_url})" in body
    assert [shown(one).splitlines()[0] for one in answers] == [
        "✅ Posted.",
        "☑️ That is posted already.",
    ]


async def test_a_model_words_a_thread_and_the_message_is_quoted(on_github, writing, model, set_env):
    set_env(GOFER_MESSAGE_CONTENT="true")
    model.will({"title": "Refunds crash for guests", "body": "Guests have no id."})
    async with running_team() as team:
        await mirror_of(team.bot.engine, on_github.url)
        opening = await team.member.send(team.channel, TRACEBACK)
        thread = await open_thread(team, opening)
        last = await team.join("other").send(thread, "Only for guests.")

        await team.member.click(await draft_of(team, last, thread), label="File it")

    [(title, body)] = on_github.issues_by_gofer()
    assert ("KeyError" in model.requests[0].text, "Zx81" in model.requests[0].text) == (True, False)
    assert title == "Refunds crash for guests"
    assert body.startswith("Guests have no id.\n\n```\nOnly for guests.\n```")


async def test_a_failure_keeps_the_draft_for_another_try(on_github, forge, writing, team):
    await mirror_of(team.bot.engine, on_github.url)
    draft = await draft_of(team, await team.member.send(team.channel, "Login is slow"))
    answers = []
    for reply in (refusal(403, "Resource not accessible"), refusal(503, "Down"), None):
        forge.interfere = lambda request, reply=reply: request.body and reply
        answers.append(shown((await team.member.click(draft, label="File it")).response))

    assert "write Pull requests and Issues" in answers[0]
    assert ("not answering" in answers[1], "The draft is kept" in answers[1]) == (True, True)
    assert [title for title, _ in on_github.issues_by_gofer()] == ["Login is slow"]


async def test_the_click_is_not_enough_where_only_admins_approve(on_github, writing, set_env):
    set_env(GOFER_APPROVAL_TIMEOUT=0.6)
    async with running_team() as team:
        await mirror_of(team.bot.engine, on_github.url)
        await admin_of(team).slash(team.channel, "settings approvers", who="admins")
        draft = await draft_of(team, await team.member.send(team.channel, "Login is slow"))

        answer = await team.member.click(draft, label="File it")

        assert "nobody approved it" in shown(answer.response)
    assert on_github.issues_by_gofer() == []


async def test_among_several_repositories_only_those_with_writing_on_are_offered(forge, tmp_path):
    Path(tmp_path, "home").mkdir()
    tables = f'[repos.api]\nwrite = true\n[repos."{forge.url}/acme/web"]\nwrite = true\n'
    Path(tmp_path, "home/gofer.toml").write_text(tables)
    async with running_team() as team:
        for name in ("api", "docs", "web"):
            await mirror_of(team.bot.engine, forge.host(f"acme/{name}").url)
        menu = await draft_of(team, await team.member.send(team.channel, "Login is slow"))
        options = menu.components[0]["components"][0]["options"]

        await team.member.select(menu, [options[1]["value"]])

        assert [option["label"] for option in options] == ["api", "web"]
        assert "issue in web" in shown(team.channel.history(viewer=team.member)[-1])


async def test_a_menu_that_cannot_hold_every_repository_says_so(team, monkeypatch):
    async def many_repositories(context):
        return [f"repo-{number}" for number in range(26)]

    monkeypatch.setattr(issues, "_repositories_for_issues", many_repositories)

    menu = await draft_of(team, await team.member.send(team.channel, "Login is slow"))

    assert "only the first 25 of 26 repositories" in shown(menu)


def test_a_draft_too_long_for_the_edit_form_is_refused_and_not_cut():
    with pytest.raises(UsageError, match="too long to edit in Discord"):
        draft_form(IssueDraft("Login is slow", "word " * 801), "memo")
