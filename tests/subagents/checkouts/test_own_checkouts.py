"""A conversation's own checkout, from its first write to its expiry."""

import asyncio

import pytest

from subagents.base.errors import UsageError
from subagents.checkouts.card_actions import TurnRecord, read_turn_diff, undo_turn
from subagents.checkouts.keeping import CheckoutStore, StillInUse
from subagents.conversations.upkeep.round import expire_at_terminal
from tests.support.mirrors import branch, fetched
from tests.support.projects import COMMIT, configure
from tests.support.repos import Repo, contents
from tests.support.tools import run_with, with_mirror

pytestmark = pytest.mark.usefixtures("open_profile")
IN_A_CHANNEL = {"guild_id": "10", "channel_id": "20"}
SIGNED = "git -c user.name=a -c user.email=a@example.com"


@pytest.fixture
def origin(tmp_path):
    repo = Repo.create(tmp_path / "origin", {"app.py": "port = 1\n", "notes": "a\n"})
    branch(repo, "feature", {"feature.py": "on = 0\n"})
    repo.commit("Later", {"notes": "b\n"})
    return repo


@pytest.fixture
async def context(origin, new_context):
    return await with_mirror(await new_context(), "api", origin)


async def edit(context, conversation, old="1", new="2", path="api/app.py"):
    async with run_with(context, conversation) as agent:
        await agent.ok("edit_file", path=path, old=old, new=new)
    return agent


async def read(context, conversation, path="api/app.py"):
    async with run_with(context, conversation) as agent:
        return (await agent.call("read_file", path=path)).text


def changed(agent):
    return [(one.path, one.added, one.removed) for card in agent.cards for one in card.files]


def record_of(agent):
    return TurnRecord.of("one", "1", "", agent.cards)


async def test_later_turns_and_errands_see_it_after_a_restart_and_other_threads_do_not(
    model, context, new_context
):
    first = await edit(context, "one")
    model.will(COMMIT)

    async with run_with(restarted := await new_context(), "one") as agent:
        assert await agent.ok("grep", pattern="port") == "api/app.py:1: port = 2"
        assert '"staged":1' in await agent.ok("sub_agent_git_status")
        assert "round refunds up" in await agent.ok("sub_agent_git_commit_msg")

    assert "+port = 2" in model.requests[0].text
    assert (changed(first), changed(agent)) == ([("app.py", 1, 1)], [])
    assert first.cards[0].branch.startswith("gofer/fix-refunds-")
    assert await read(restarted, "two") == "1\tport = 1"


async def test_ten_threads_at_once_each_keep_their_own_edit(context):
    await asyncio.gather(*(edit(context, f"t{n}", new=f"8{n}") for n in range(10)))

    assert [await read(context, f"t{n}") for n in range(10)] == [
        f"1\tport = 8{n}" for n in range(10)
    ]


@pytest.mark.parametrize("how", ["work_on", "bash"])
async def test_an_edit_to_a_branch_is_a_patch_of_that_branch(sandbox, context, origin, how):
    async with run_with(context, "one") as agent:
        if how == "bash":
            await agent.ok("bash", command="cd api && git checkout -q origin/feature")
        else:
            await agent.ok("work_on", ref="feature")
        await agent.ok("edit_file", path="api/feature.py", old="0", new="1")

    assert (changed(agent), agent.cards[0].base) == ([("feature.py", 1, 1)], "feature")
    origin.git("checkout", "feature"), origin.git("apply", stdin=agent.patches["api.patch"])
    assert origin.git("status", "--short") == "M feature.py"


async def test_work_on_never_throws_changes_away_and_names_a_wrong_ref(context):
    await edit(context, "one")
    async with run_with(context, "one") as agent:
        assert "not pushed" in (await agent.call("work_on", ref="feature")).text
        assert "from main" in await agent.ok("work_on", ref="origin/main")
    async with run_with(context, "two") as agent:
        for ref in ("nope", "--upload-pack=x", "a:b", "*"):
            assert "has no branch, tag or commit" in (await agent.call("work_on", ref=ref)).text

    assert await read(context, "one") == "1\tport = 2"
    assert len(list((context.settings.home / "work").iterdir())) == 1


async def test_a_turn_that_only_looks_keeps_no_checkout(sandbox, context, origin):
    async with run_with(context, "one") as agent:
        await agent.ok("bash", command="cd api && git show origin/feature && ls")

    assert (agent.cards, list((context.settings.home / "work").iterdir())) == ([], [])
    assert not (await context.scope.repositories[0].git("for-each-ref", "refs/gofer")).text


async def test_it_survives_a_force_push_and_pruning(sandbox, context, origin, new_context):
    async with run_with(context, "one") as agent:
        await agent.ok("work_on", ref="feature")
        await agent.ok("bash", command=f"cd api && echo x >> feature.py && {SIGNED} commit -qam X")
    origin.git("branch", "-D", "feature"), origin.git("commit", "--amend", "-m", "Rewritten")
    Repo((await fetched(context.scope.repositories[0])).path).git("gc", "-q", "--prune=now")

    async with run_with(await new_context(), "one") as agent:
        log = await agent.ok("bash", command="cd api && git fsck && git log --all --format=%s")
        await agent.ok("write_file", path="api/new", content="x\n")

    assert set(log.splitlines()) >= {"X", "Change feature.py", "Rewritten"}
    assert changed(agent) == [("feature.py", 1, 0), ("new", 1, 0)]


async def test_undo_takes_back_one_turn_unless_later_work_builds_on_it(context):
    first = await edit(context, "one")
    second = await edit(context, "one", "b", "c", "api/notes")
    await edit(context, "one", "c", "d", "api/notes")

    assert "+port = 2" in await read_turn_diff(context, record_of(first))
    assert (await undo_turn(context, record_of(first))).files == ["api/app.py"]
    with pytest.raises(Exception, match="Later work builds on that"):
        await undo_turn(context, record_of(second))

    assert await read(context, "one") == "1\tport = 1"
    assert await read(context, "one", "api/notes") == "1\td"


@pytest.mark.parametrize("where", ["api", "."])
async def test_in_a_channel_a_writable_workspace_repository_is_not_edited_in_place(
    sandbox, on_github, workspace, new_context, where
):
    on_github.repo.git("clone", "-q", ".", str(workspace / where))
    mine = Repo(workspace / where).write({"app.py": "mine\n"})
    mine.git("remote", "set-url", "origin", on_github.url)
    configure(write=True)
    home = (await new_context()).settings.home
    (home / "gofer.toml").write_text(f"[repos.{mine.path.resolve().name}]\nwrite = true\n")
    before, context = contents(mine.path), await new_context(**IN_A_CHANNEL)

    assert await read(context, "one", f"{where}/app.py") == "1\tmine"
    async with run_with(context, "one") as agent:
        await agent.ok("edit_file", path=f"{where}/app.py", old="step_1()", new="first()")
        await agent.ok("bash", command=f"cd {where} && head -1 app.py > top")
        await agent.call("bash", command="for any in */; do touch $any/stray; done; rm -f */stray")

    assert changed(agent) == [("app.py", 1, 1), ("top", 1, 0)]
    assert await read(context, "one", f"{where}/top") == "1\tfirst()"
    assert contents(mine.path) == before


async def test_over_the_quota_no_more_is_made_until_the_oldest_expire(
    set_env, context, new_context
):
    set_env(GOFER_CHECKOUT_MEGABYTES=1)
    context = await new_context()
    async with run_with(context, "old") as agent:
        for name in "ab":
            await agent.ok("write_file", path=f"api/{name}", content="x" * 900_000)

    async with run_with(context, "new") as refused:
        result = await refused.call("write_file", path="api/c", content="c")
    await expire_at_terminal(context.engine)

    assert "GOFER_CHECKOUT_MEGABYTES" in result.text
    assert changed(await edit(context, "new")) == [("app.py", 1, 1)]
    assert "There is no" in await read(context, "old", "api/a")


async def test_forgetting_its_owner_deletes_its_files(context):
    await edit(context, "one")

    await context.engine.retention.forget(context, guild_id=None, user_id="1", confirmed=True)

    assert list((context.settings.home / "work").iterdir()) == []


async def test_a_start_without_a_default_branch_says_so(make_repo, new_context):
    make_repo("local")
    context = await new_context()

    async with run_with(context, "one") as agent:
        with pytest.raises(UsageError, match="cannot tell the default branch of local"):
            await agent.context.workbench.check_out(context.scope.repositories[0])


async def test_a_store_that_is_used_again_takes_its_lock_again(context):
    await edit(context, "one")
    store = CheckoutStore(context, "one")
    async with store.borrowed():
        pass

    async with store.borrowed():
        with pytest.raises(StillInUse):
            async with CheckoutStore(context, "one").borrowed():
                pass
