import os
import shutil

import pytest

from subagents.base.errors import Denied, GoferError
from subagents.undo import kept_files
from subagents.undo.restore import undo
from tests.support.tools import Person, run_with

COMMIT = "git -c user.name=a -c user.email=b commit -q"


@pytest.fixture
def api(make_repo, set_env):
    """With work that is staged, unstaged and untracked."""
    set_env(GOFER_PROFILE="open")
    api = make_repo("api", {"a": "1\n", "b": "1\n", "src/c": "1\n", ".gitignore": "*.o\n"})
    (api.path / "src/c").chmod(0o755), (api.path / "link").symlink_to("a")
    api.commit("More"), api.stage({"a": "staged\n"})
    return api.write({"a": "unstaged\n", "notes/new é": "mine\r\n"})


def state(repo):
    files = (path for path in repo.path.rglob("*") if ".git" not in path.parts)
    return (
        repo.git("status", "--porcelain=v2", "--branch"),
        {
            path: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
            for path in files
        },
    )


async def run(context, *commands):
    async with run_with(context) as agent:
        for command in commands:
            if callable(command):
                command()
            else:
                await agent.ok("bash", command=f"cd api && {command}")


@pytest.mark.parametrize(
    "commands",
    [
        ["git checkout ./"],
        ["git checkout -- a b src"],
        ["git reset -q --hard && git clean -fdq"],
        ["rm -r src link notes; echo file > src; mkdir -p link/deep; touch link/deep/x"],
        ["echo 2 > b", "echo 3 > b; chmod 644 src/c"],
        ["git switch -qc fix", f"echo 2 > b && git add -A && {COMMIT} -m Mine"],
        [f"{COMMIT} -am Mine && git checkout -q --detach HEAD~2"],
    ],
    ids=lambda commands: commands[0][:20],
)
async def test_it_puts_back_files_branch_and_what_was_staged(api, new_context, commands):
    before, context = state(api), await new_context()
    await run(context, *commands)
    assert state(api) != before

    result = await undo(await new_context(), confirmed=True)

    assert (state(api), result.left) == (before, {})
    with pytest.raises(GoferError, match="nothing to undo"):
        await undo(context, confirmed=True)


async def test_file_tools_loose_files_and_nested_clones_are_covered(
    api, workspace, make_repo, set_env, new_context
):
    set_env(GOFER_DISCOVERY_DEPTH=1)
    inner = make_repo("api/vendor/lib", {"x": "1"}).write({"x": "mine"})
    api.write({"built.o": "kept", "../loose": "mine"})
    before, context = state(api), await new_context()
    async with run_with(context) as agent:
        await agent.ok("edit_file", path="api/built.o", old="kept", new="edited")
        await agent.ok("write_file", path="api/deep/new", content="x")
        await agent.ok("bash", command="git -C api/vendor/lib checkout x; rm loose api/built.o")
    assert (inner.path / "x").read_text() == "1"

    await undo(context, confirmed=True)

    assert (state(api), (workspace / "loose").read_text()) == (before, "mine")


async def test_what_a_person_has_edited_or_committed_since_stays(api, new_context):
    context = await new_context()
    await run(context, "echo run | tee a b new && git add b")
    api.write({"a": "person\n", "new": "person\n"}).git("commit", "-qm", "Theirs")

    result = await undo(context, confirmed=True)

    assert (result.files, sorted(result.left)) == (["api/b"], ["api/.git", "api/a", "api/new"])
    assert [(api.path / name).read_text() for name in ("a", "b")] == ["person\n", "1\n"]
    assert api.git("log", "-1", "--format=%s") == "Theirs"
    api.write({"a": "run\n"})
    assert (await undo(context, confirmed=True)).files == ["api/a"]
    assert (api.path / "a").read_text() == "unstaged\n"


async def test_an_edit_between_two_commands_is_what_comes_back(api, new_context):
    context = await new_context()

    def person():
        api.write({"b": "person\n", "src/c": "person\n"})

    await run(context, "echo run > b", person, "git checkout b src")
    await undo(context, confirmed=True)

    assert [(api.path / name).read_text() for name in ("b", "src/c")] == ["person\n"] * 2


async def test_runs_are_undone_latest_first_and_one_that_changed_nothing_is_passed_over(
    api, new_context
):
    context = await new_context()
    for command in ("echo 2 > b", "echo 3 > b", "git status && touch a x.o"):
        await run(context, command)

    assert not (await undo(context, confirmed=False)).is_done
    for expected in ("2\n", "1\n"):
        await undo(context, confirmed=True)
        assert (api.path / "b").read_text() == expected


async def test_it_writes_through_no_link_and_takes_no_file_whose_copy_is_gone(
    api, tmp_path, new_context
):
    context = await new_context()
    await run(context, "rm -r src; echo 2 > b")
    (api.path / "src").symlink_to(tmp_path)
    next(context.settings.home.glob("checkpoints/*/before/api/b")).unlink()

    assert sorted((await undo(context, confirmed=True)).left) == ["api/b", "api/src/c"]
    assert ((api.path / "b").read_text(), (tmp_path / "c").exists()) == ("2\n", False)


async def test_only_its_starter_or_an_admin_may_and_not_while_it_runs(api, new_context):
    context = await new_context(guild_id="10")
    async with run_with(context) as agent:
        await agent.ok("write_file", path="api/new", content="x")
        with pytest.raises(GoferError, match="still going"):
            await undo(context, confirmed=True)

    for other in ({"guild_id": "10", "user_id": "2"}, {"guild_id": "11", "is_admin": True}):
        with pytest.raises(Denied):
            await undo(await new_context(**other), confirmed=True)
    admin = await new_context(guild_id="10", user_id="2", is_admin=True)
    assert (await undo(admin, confirmed=True)).files == ["api/new"]


async def test_what_is_too_large_to_keep_cannot_be_changed(api, monkeypatch, new_context):
    monkeypatch.setattr(kept_files, "MAX_COPIED_BYTES", 100)
    api.write({"data": "x" * 101})
    context = await new_context()
    if problem := await context.engine.sandbox.problem():
        pytest.skip(problem)
    async with run_with(context) as agent:
        result = await agent.call("bash", command="echo > api/data")

    assert "too large for a checkpoint: api/data" in result.text
    assert (api.path / "data").stat().st_size == 101


async def test_with_no_room_for_a_checkpoint_nothing_is_written(api, new_context):
    context = await new_context()
    context.settings.home.mkdir()
    (context.settings.home / "checkpoints").write_text("in the way")
    async with run_with(context) as agent:
        for tool, arguments in [
            ("bash", {"command": "rm api/a"}),
            ("write_file", {"path": "api/new", "content": "x"}),
        ]:
            assert "GOFER_HOME" in (await agent.call(tool, **arguments)).text

    assert ((api.path / "a").exists(), (api.path / "new").exists()) == (True, False)


async def test_only_changed_files_are_kept_and_forgetting_takes_them(api, new_context):
    context = await new_context()
    await run(context, "echo 2 > a")
    shutil.rmtree(api.path)
    folder = context.settings.home / "checkpoints"
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["a"]

    await context.engine.retention.forget(context, guild_id=None, user_id="1", confirmed=True)

    assert not list(folder.iterdir())


async def test_ignored_files_come_back_but_not_build_output(api, new_context):
    api.write({".git/info/exclude": "*.db\ndist\n", "dev.db": "rows", "dist/app.js": "built"})
    context = await new_context()
    await run(context, "rm -r dev.db dist; touch other.db")

    result = await undo(context, confirmed=True)

    assert (result.files, result.left) == (["api/other.db", "api/dev.db"], {})
    assert (api.path / "dev.db").read_text() == "rows"


async def test_what_cannot_come_back_is_named_at_once_and_by_undo(api, monkeypatch, new_context):
    monkeypatch.setattr(kept_files, "MAX_COPIED_BYTES", 100)
    monkeypatch.setattr(kept_files, "MOST_LOOSE_FILES", 2)
    api.write({".git/info/exclude": "*.db\n", "big.db": "x" * 101, "a.db": "1", "src/b.db": "1"})
    context = await new_context()
    async with run_with(context) as agent:
        await agent.ok("bash", command="rm api/*.db api/src/b.db")

    result = await undo(context, confirmed=True)

    assert agent.context.span.notices == ["Undo cannot bring back api/big.db, api/src/b.db."]
    assert result.files == ["api/a.db"]
    assert result.left == {
        "api/big.db": "it was too large for the checkpoint",
        "api/src/b.db": "there were too many files outside git to keep them all",
    }


async def test_a_repository_whose_objects_were_deleted_is_named(api, new_context):
    context = await new_context()
    await run(context, "rm -rf b .git/objects")

    assert sorted((await undo(context, confirmed=True)).left) == ["api/.git", "api/b"]


async def test_with_no_sandbox_a_secret_file_comes_back_too(no_sandbox, api, new_context):
    api.write({".git/info/exclude": ".env\n", ".env": "KEY=1\n"})
    context = await new_context()
    async with run_with(context, "talk", approver=Person()) as agent:
        await agent.ok("bash", command="git -C api clean -fdxq")

    assert not list(context.settings.home.glob("checkpoints/*/before/api/.env"))
    await undo(context, confirmed=True)
    assert (api.path / ".env").read_text() == "KEY=1\n"


@pytest.mark.parametrize(
    ("program", "setup", "name"),
    [
        ("git-crypt", ["crypt", "init"], "git-crypt"),
        ("git-lfs", ["lfs", "install", "--local"], "lfs"),
    ],
)
async def test_a_file_under_a_filter_comes_back_as_it_was(api, new_context, program, setup, name):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed.")
    api.git(*setup)
    api.write({".gitattributes": f"vault/* filter={name}\n", "vault/prices": "in clear\n"})
    # As in any checkout that is not brand new, git trusts the file's time and sees no change.
    os.utime(api.path / "vault/prices", (1e9, 1e9))
    api.commit("Vault")
    context = await new_context()
    await run(context, "rm -r vault")

    assert (await undo(context, confirmed=True)).left == {}
    assert (api.path / "vault/prices").read_text() == "in clear\n"


async def test_dropped_stashes_branches_and_tags_come_back(api, new_context):
    for message in ("first", "second"):
        api.write({"b": message}).git("stash", "-qm", message)
    api.git("branch", "gone"), api.git("branch", "moved"), api.git("tag", "v1")
    before = api.git("show-ref"), api.git("stash", "list")
    context = await new_context()
    await run(context, "git stash clear; git branch -D gone; git branch -f moved @~; git tag -d v1")

    result = await undo(context, confirmed=True)

    assert (api.git("show-ref"), api.git("stash", "list")) == before
    assert result.refs[:3] == ["api: branch gone", "api: branch moved", "api: tag v1"]


async def test_a_branch_that_a_person_has_made_anew_stays(api, new_context):
    api.git("branch", "fix")
    context = await new_context()
    await run(context, "git branch -D fix")
    api.git("branch", "fix", "@~")

    assert list((await undo(context, confirmed=True)).left) == ["api: branch fix"]
    assert api.git("rev-parse", "fix") == api.git("rev-parse", "@~")
