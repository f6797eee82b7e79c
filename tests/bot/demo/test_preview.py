import time

import discord


async def act(tab, seen, kind, **details):
    """Whether the page's request was taken, having seen that revision."""
    envelope = {
        "protocol_version": 3,
        "request_id": "request",
        "sequence": tab.last_sequence + 1,
        "generation": tab.generation,
        "bot_generation": tab.snapshot["botGeneration"],
        "published_revision": seen,
    }
    return not (await tab.preview._action(tab.id, envelope | {"kind": kind} | details))["rejected"]


def with_button(name):
    return discord.ui.View().add_item(discord.ui.Button(label=name, custom_id=f"test-{name}"))


async def test_a_late_click_counts_unless_another_button_has_taken_its_place(tab):
    view = with_button("Stop")
    view.children[0].callback = lambda interaction: interaction.response.defer()
    sent = await tab.preview.env.bot.get_channel(tab.channel_id).send("Working", view=view)
    seen = tab.preview._get_page(tab.id).revision
    button = tab.snapshot["messages"][str(sent.id)]["components"][0]["components"][0]
    click = {"target_id": str(sent.id), "control_key": button["control_key"]}

    await sent.edit(content="Still working")
    assert await act(tab, seen, "click", **click)
    await sent.edit(view=with_button("Undo"))
    assert not await act(tab, seen, "click", **click)


async def test_the_clock_moves_while_nothing_happens(tab, monkeypatch):
    sent = await tab.preview.env.bot.get_channel(tab.channel_id).send("<t:1700000000:R>")
    before = tab.preview._get_page(tab.id).snapshot

    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 60)
    after = tab.preview._get_page(tab.id).snapshot

    assert after["profile"]["presentationTime"] > before["profile"]["presentationTime"]
    assert after["messages"][str(sent.id)] != before["messages"][str(sent.id)]


async def test_a_value_out_of_range_is_explained_in_the_channel(tab):
    assert not await act(tab, tab.revision, "send_message", content="/usage days: -1")

    [notice] = tab.preview._get_page(tab.id).snapshot["messages"].values()
    assert "days" in notice["content"]


def contents(tab):
    messages = tab.preview._get_page(tab.id).snapshot["messages"].values()
    return [message["content"] for message in messages]


async def test_every_example_that_help_shows_is_accepted(tab):
    commands = tab.preview.env.bot.tree.get_commands(type=discord.AppCommandType.chat_input)
    examples = [command.extras["example"] for command in commands]

    # Preparing an action checks it and runs nothing, so no example clones or calls a model.
    for example in examples:
        tab.preview._prepare_action(tab, "send_message", {"content": example})

    assert any(example.startswith("/schedule") for example in examples)
    assert contents(tab) == []


async def test_a_bare_group_lists_its_commands(tab):
    assert await act(tab, tab.revision, "send_message", content="/memory")
    assert "`/memory delete`\n-# Delete a note." in contents(tab)[-1]

    assert await act(tab, tab.revision, "send_message", content=" /Settings ")
    assert "`/settings budget`" in contents(tab)[-1]
