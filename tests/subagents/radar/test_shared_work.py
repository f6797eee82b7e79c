"""The radar on snapshots, as a mirror fetches them."""

import pytest

from subagents.radar.report import radar
from tests.support.clones import Origin, edited, share
from tests.support.mirrors import branch, by, mirror_of


@pytest.fixture
def origin(tmp_path):
    return Origin.start(tmp_path)


@pytest.fixture
def left(origin):
    return origin.laptop("Left")


@pytest.fixture
def right(origin):
    return origin.laptop("Right")


@pytest.fixture
async def context(origin, new_context):
    await mirror_of((await new_context()).engine, origin)
    return await new_context()


async def conflicts(context):
    report = (await radar(context, None)).result
    return sorted(sorted((one.a, one.b)) for one in report.conflicts)


def edit(laptop, **lines):
    return laptop.write({"app.py": edited(**lines)})


async def test_uncommitted_edits_conflict_with_each_other_and_with_branches(context, left, right):
    branch(left, "pushed", {"app.py": edited(at30="pushed")}), left.git("push", "origin", "pushed")
    await share(edit(left, at3="left"))
    await share(edit(right, at3="right", at30="right"))

    assert await conflicts(context) == [["Left", "Right"], ["Right", "pushed"]]


async def test_two_people_on_one_branch_collide_though_they_share_its_commits(context, left, right):
    branch(left, "topic", {"app.py": edited(at3="topic")}, env=by("Left"))
    left.git("push", "origin", "topic"), right.git("fetch")
    for laptop in (left, right):
        laptop.git("checkout", "topic")
        await share(edit(laptop, at3=laptop.path.name))
    assert await conflicts(context) == [["Left", "Right"]]

    left.commit("Done", env=by("Left")), left.git("push", "origin", "topic")
    await share(left)
    assert await conflicts(context) == [["Right", "topic"]]


async def test_a_rewrite_of_ones_own_branch_is_no_conflict(context, left):
    branch(left, "topic", {"app.py": edited(at3="first")}, env=by("Left"))
    left.git("push", "origin", "topic"), left.git("checkout", "topic")
    edit(left, at3="second").git("commit", "-a", "--amend", "-m", "Again")
    await share(left)

    assert await conflicts(context) == []


async def test_a_snapshot_does_not_repeat_its_branchs_conflicts(context, left):
    branch(left, "topic", {"app.py": edited(at3="topic")}, env=by("Left"))
    branch(left, "other", {"app.py": edited(at3="other")})
    left.commit("Move on", {"app.py": edited(at3="main")})
    left.git("push", "--all"), left.git("checkout", "topic")
    await share(left.write({"lib/one.py": "more\n"}))

    assert await conflicts(context) == [["main", "other"], ["main", "topic"], ["other", "topic"]]


async def test_a_machine_left_on_a_squash_merged_branch_raises_no_alarm(context, left):
    branch(left, "topic", {"app.py": edited(at3="topic")})
    left.git("merge", "--squash", "topic"), left.commit("Squash")
    left.commit("Later", {"app.py": edited(at3="later")})
    left.git("push"), left.git("checkout", "topic")
    await share(left)

    assert await conflicts(context) == []


async def test_one_persons_machines_are_told_apart(context, origin, left, right, set_env):
    for machine in ("desk", "lap"):
        set_env(GOFER_SHARE_MACHINE=machine)
        await share(edit(left, at3=machine))
    await share(edit(right, at3="right"))

    assert await conflicts(context) == [["Left (desk)", "Right"], ["Left (lap)", "Right"]]


async def test_it_says_whose_work_it_cannot_see(context, origin, left, right, monkeypatch):
    branch(left, "deps", {"lock": "1"}, env=by("dependabot[bot]"))
    branch(left, "docs", {"guide.md": "1"}, env=by("Writer")), left.git("push", "--all")
    await share(edit(left, at3="left").stage({".env": "A=b"}))
    await share(origin.laptop("Open"))
    monkeypatch.setenv("GIT_COMMITTER_DATE", by(days_ago=4)["GIT_COMMITTER_DATE"])
    await share(edit(right, at3="right"))

    report = (await radar(context, None)).result

    assert report.overlaps == ()
    assert [(one.person, one.reason) for one in report.unseen] == [
        ("Left", "1 file left out of the snapshot"),
        ("Right", "stale snapshot"),
        ("Test Author", "pushed work only"),
        ("Writer", "pushed work only"),
    ]


async def test_a_plain_stash_counts_and_other_things_under_the_prefix_do_not(context, left, right):
    stash = edit(left, at3="left").git("stash", "create")
    blob = left.git("rev-parse", "main:app.py")
    refs = {"someone/pc": stash, "blob/pc": blob, "root/pc": "main", "no-machine": stash}
    left.git("push", "origin", *(f"{sha}:refs/gofer/wip/{name}" for name, sha in refs.items()))
    await share(edit(right, at3="right"))

    assert await conflicts(context) == [["Right", "someone"]]
