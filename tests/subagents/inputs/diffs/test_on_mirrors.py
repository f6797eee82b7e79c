import pytest

from subagents.inputs.diffs.source import changes_in
from subagents.mirrors.links import link
from tests.support.clones import Origin, share
from tests.support.mirrors import branch, by, mirror_of


@pytest.fixture
def origin(tmp_path):
    return Origin.start(tmp_path)


@pytest.fixture
def left(origin):
    laptop = origin.laptop("Left")
    branch(laptop, "topic", {"pushed.py": "x"}, env=by("Left", days_ago=5))
    laptop.git("push", "origin", "topic"), laptop.git("checkout", "topic")
    return laptop


@pytest.fixture
async def asked(origin, left, new_context):
    """The source, label and files of what Left's errands are about."""
    mirror = await mirror_of((await new_context()).engine, origin)
    context = await new_context(guild_id="5", channel_id="6")
    await link(context, "Left@example.com", context.caller.user_id)

    async def ask(spec=None):
        changes = await changes_in(context, mirror, spec)
        files = await mirror.git("diff", "--name-only", changes.base, changes.head)
        return changes.source, changes.label.partition(" at ")[0], files.text.split()

    return ask


PUSHED = ("range", "topic against main in api", ["pushed.py"])


async def test_staged_comes_first_then_the_working_tree_then_commits(asked, left, set_env):
    set_env(GOFER_SHARE_MACHINE="lap")
    await share(left.stage({"staged.py": "x"}).write({"app.py": "working"}))
    assert await asked() == ("staged", "your staged changes in api, shared from lap", ["staged.py"])
    assert await asked("topic") == PUSHED

    left.git("commit", "-m", "Staged"), await share(left)
    assert await asked() == ("working", "your working tree of api, shared from lap", ["app.py"])

    left.git("checkout", "."), await share(left)
    assert (await asked())[::2] == ("range", ["pushed.py", "staged.py"])


async def test_someone_elses_snapshot_is_never_the_askers(asked, origin, left):
    await share(left)
    await share(origin.laptop("Right").stage({"theirs.py": "x"}))

    assert await asked() == PUSHED


@pytest.mark.parametrize("days", [4, 1])
async def test_a_stale_snapshot_or_one_pushed_over_gives_way(asked, left, monkeypatch, days):
    monkeypatch.setenv("GIT_COMMITTER_DATE", by(days_ago=days)["GIT_COMMITTER_DATE"])
    await share(left.write({"pushed.py": "y"}))
    if days == 1:
        left.commit("Done", env=by("Left")), left.git("push", "origin", "topic")

    assert await asked() == PUSHED
