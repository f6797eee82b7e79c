import shutil

import pytest

from bot.discord.render.commit_message import edit_form
from subagents.base.errors import UsageError
from tests.support.model_server import Fail
from tests.support.repos import in_conflict
from tests.support.team import shown

DRAFT = {"type": "fix", "subject": "retry __init__ hooks", "body": "They timed out."}
MESSAGE = "fix: retry __init__ hooks\n\nThey timed out."
TOKEN = "ghp_" + "a1B2" * 9
PATCH = f"--- a/hooks.py\n+++ b/hooks.py\n@@ -1 +1 @@\n-give_up()\n+retry('{TOKEN}')\n"


@pytest.fixture
def api(model, make_repo):
    model.handler = lambda request: DRAFT
    return make_repo("api").stage({"hooks.py": "retry()\n"})


async def test_the_status_card_leads_to_a_message_that_a_phone_can_copy(api, team):
    card = await team.slash("gitstatus", repo="api")

    reply = (await team.member.click(card, label="Commit message")).response
    copied = await team.member.click(reply, label="Plain text")

    assert reply.content.startswith(f"```\n{MESSAGE}\n```\n-# Read staged changes in api")
    assert not reply.embeds
    assert (copied.ephemeral, shown(copied.response)) == (True, MESSAGE)
    assert await copied.response.attachments[0].read() == MESSAGE.encode()


async def test_regenerate_asks_again_and_shorter_gives_one_line(api, model, team):
    reply = await team.slash("commitmsg", hint="for Stripe")
    await team.restart()
    model.will(DRAFT | {"subject": "retry late hooks"}, DRAFT | {"subject": "retry hooks"})

    await team.member.click(reply, label="Regenerate")
    assert "fix: retry late hooks\n\nThey" in team.channel.last_message.content
    await team.member.click(team.channel.last_message, label="Shorter")

    assert team.channel.last_message.content.startswith("```\nfix: retry hooks\n```")
    assert "for Stripe" in model.requests[1].text
    assert "fix: retry late hooks" in model.requests[2].text


async def test_an_edit_replaces_the_message_and_is_what_gets_copied(api, model, team):
    asked = await team.member.click(await team.slash("commitmsg"), label="Edit")

    await team.member.submit_modal(asked, {"message": "fix: my own ``` words @everyone"})

    edited = team.channel.last_message
    assert edited.content.count("```") == 2
    assert edited.content.endswith("-# Edited by member")
    copied = await team.member.click(edited, label="Plain text")
    assert copied.response.content == "fix: my own ``` words @everyone"
    assert len(model.requests) == 1


async def test_a_failed_regeneration_keeps_the_message(api, model, team):
    reply = await team.slash("commitmsg")
    model.will(Fail(401))

    clicked = await team.member.click(reply, label="Regenerate")

    assert "was refused" in clicked.followups[0].content
    assert MESSAGE in reply.content


async def test_a_teammates_click_does_not_replace_the_askers_message(api, model, team):
    reply = await team.slash("commitmsg")
    model.will(DRAFT | {"subject": "say it otherwise"})

    clicked = await team.join("teammate").click(reply, label="Regenerate")

    assert clicked.ephemeral and "say it otherwise" in clicked.response.content
    assert MESSAGE in reply.content


async def test_a_button_does_not_wander_to_a_repository_with_a_similar_name(api, team):
    reply = await team.slash("commitmsg")
    shutil.move(api.path, api.path.with_name("apis"))

    clicked = await team.member.click(reply, label="Regenerate")

    assert "no longer here" in clicked.followups[0].content


async def test_an_attached_patch_keeps_its_secret_warning_when_regenerated(model, team):
    model.handler = lambda request: DRAFT
    reply = await team.slash("commitmsg", file=("fix.patch", PATCH.encode("utf-16")))

    await team.member.click(reply, label="Regenerate")

    text = team.channel.last_message.content
    assert "**Secret:** hooks.py:1 seems to add a secret (GitHub token)" in text
    assert "Read fix.patch" in text
    assert "-give_up()" in model.requests[1].text
    assert TOKEN not in text + model.requests[0].text


async def test_read_the_rest_reads_every_line(api, model, team):
    api.stage({"big.py": "".join(f"step_{n} = run({n})\n" for n in range(1500))})
    model.handler = lambda request: DRAFT | {"summary": "Adds steps."}
    reply = await team.slash("commitmsg")
    assert "Not read:" in reply.content

    await team.member.click(reply, custom_id=reply.components[0]["components"][4]["custom_id"])

    assert "Not read:" not in team.channel.last_message.content
    assert any("+step_1499 " in request.text for request in model.requests)


async def test_an_unresolved_conflict_is_named_for_free(model, team, make_repo):
    in_conflict(make_repo("stuck"))

    text = shown(await team.slash("commitmsg", repo="stuck"))

    assert "Nothing to describe yet: 1 unresolved conflict (README.md)." in text
    assert model.requests == []


async def test_the_buttons_keep_the_style(api, team):
    reply = await team.slash("commitmsg", style="history")

    await team.member.click(reply, label="Shorter")

    assert team.channel.last_message.content.startswith("```\nRetry __init__ hooks\n```")


def test_a_message_too_long_for_the_edit_form_is_refused_and_not_cut():
    with pytest.raises(UsageError, match="too long to edit in Discord"):
        edit_form("fix: retry\n\n" + "word " * 800, "memo")
