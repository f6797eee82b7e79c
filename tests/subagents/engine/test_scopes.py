import pytest

from subagents.base.errors import UsageError
from subagents.core.outcome import run_step
from subagents.inputs.diffs.source import changes_in
from subagents.mirrors.bindings import bind
from tests.support.mirrors import branch, by, mirror_of


def names(context):
    return [repository.name for repository in context.scope.repositories]


async def test_each_place_sees_its_own_mirrors_and_has_its_own_cache(
    engine, make_repo, new_context
):
    make_repo("checkout")
    for name, guild_id in (("shared", None), ("left", "1"), ("right", "2")):
        await mirror_of(engine, make_repo(f"../{name}"), guild_id=guild_id)

    server = await new_context(guild_id="1", channel_id="10")
    direct_message, terminal = await new_context(channel_id="99"), await new_context()

    assert names(server) == ["checkout", "left", "shared"]
    assert names(direct_message) == ["checkout", "shared"]
    assert names(terminal) == ["checkout", "left", "right", "shared"]
    assert len({one.scope.key for one in (server, direct_message, terminal)}) == 3


async def test_a_binding_closes_the_workspace_and_no_other_server(engine, make_repo, new_context):
    make_repo("api"), make_repo("web")
    await bind(engine.database, "1", "10", (await new_context()).scope.repositories[:1])

    thread = await new_context(guild_id="1", channel_id="11", parent_channel_id="10")
    unbound = await new_context(guild_id="1", channel_id="12")

    assert (names(thread), thread.scope.whole_workspace) == (["api"], False)
    assert (names(unbound), unbound.scope.whole_workspace) == ([], False)
    assert names(await new_context(guild_id="2", channel_id="20")) == ["api", "web"]


async def test_a_checkout_that_takes_a_mirrors_name_does_not_take_its_channel(
    engine, origin, make_repo, new_context
):
    mirror = await mirror_of(engine, origin)
    await bind(engine.database, "1", "10", [mirror])
    make_repo("api")

    [seen] = (await new_context(guild_id="1", channel_id="10")).scope.repositories

    assert seen.path == mirror.path
    assert len(set(names(await new_context()))) == 2


async def test_in_the_terminal_the_asker_is_gits_own_user(engine, origin, new_context, tmp_path):
    origin.commit("Map", {".mailmap": "Proper <proper@example.com> <left@example.com>\n"})
    branch(origin, "mine", {"a": "1"}, env=by("Left"))
    mirror, context = await mirror_of(engine, origin), await new_context()
    with pytest.raises(UsageError, match=r"user\.email\. Name a branch \(mine\)"):
        await changes_in(context, mirror, None)

    (tmp_path / "user/.gitconfig").write_text("[user]\nemail = LEFT@example.com\n")

    assert (await changes_in(context, mirror, None)).label == "mine against main in api"


async def test_changes_of_an_unreachable_remote_come_with_a_warning(engine, origin, new_context):
    branch(origin, "fix", {"a": "1"})
    mirror = await mirror_of(engine, origin)
    origin.path.rename(origin.path.with_name("away"))

    outcome = await run_step(
        await new_context(), "test", lambda step: changes_in(step, mirror, "origin/main..fix")
    )

    assert outcome.result.label == "main..fix in api"
    assert outcome.notices[0].startswith("api may be out of date: ")


async def test_forgetting_a_server_deletes_its_mirrors_and_no_others(
    engine, make_repo, new_context
):
    ours = await mirror_of(engine, make_repo("../ours"), guild_id="1")
    shared = await mirror_of(engine, make_repo("../shared"))
    await bind(engine.database, "1", "10", [ours])
    operator = await new_context(is_admin=True)

    await engine.retention.forget(operator, guild_id="1", user_id=None, confirmed=True)

    assert (ours.path.exists(), shared.path.exists()) == (False, True)
    assert names(await new_context(guild_id="1", channel_id="11")) == ["shared"]
