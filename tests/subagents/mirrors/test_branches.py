import random

import pytest

from subagents.git import branches as module
from tests.support.mirrors import branch, by, fetched, mirror_of


async def listed(engine, origin):
    return await engine.branches.read(await mirror_of(engine, origin))


def names(branches):
    return [one.name for one in branches.active]


async def test_merged_squashed_and_rebased_branches_are_hidden(engine, origin):
    branch(origin, "merged", {"m": "1"})
    branch(origin, "squashed", {"s": "1\n"}, {"s": "2\n", "logo.bin": b"\0\1"})
    branch(origin, "rebased", {"r": "1"}, {"r2": "2"})
    branch(origin, "open", {"o": "1"}, {"o": "2"}, env=by("Left"))
    branch(origin, "forgotten", {"f": "1"}, env=by(days_ago=31))
    origin.git("merge", "-q", "--no-ff", "merged")
    origin.git("merge", "-q", "--squash", "squashed")
    origin.commit("Squash")
    origin.git("cherry-pick", "rebased~", "rebased")
    origin.commit("Edit what was squashed", {"s": "3\n"})

    branches = await listed(engine, origin)

    [active] = branches.active
    assert (active.name, active.commit.author, active.ahead, active.behind) == (
        "open",
        "Left",
        2,
        6,
    )
    assert (branches.default, branches.merged, branches.inactive) == ("main", 3, 1)


async def test_work_after_a_squash_brings_the_branch_back(engine, origin):
    branch(origin, "topic", {"a": "1\n"}, {"b": "1\n"})
    origin.git("merge", "-q", "--squash", "topic")
    origin.commit("Squash")
    branch(origin, "topic", {"c": "1\n"}, start="topic")

    assert names(await listed(engine, origin)) == ["topic"]


async def test_a_change_made_again_after_its_revert_is_not_merged(engine, origin):
    branch(origin, "older", {"other": "1"}, env=by(days_ago=1))
    origin.commit("Add", {"a": "1\n"})
    origin.git("revert", "--no-edit", "HEAD")
    branch(origin, "again", {"a": "1\n"})

    assert names(await listed(engine, origin)) == ["again", "older"]


async def test_another_binary_file_of_the_same_name_is_not_a_squash(engine, origin):
    branch(origin, "logo", {"logo.bin": b"\0left"})
    origin.commit("Logo", {"logo.bin": b"\0right"})

    assert names(await listed(engine, origin)) == ["logo"]


async def test_an_unrelated_branch_has_no_distance(engine, origin):
    origin.git("checkout", "-q", "--orphan", "pages")
    origin.commit("Publish")
    origin.git("checkout", "-q", "main")

    [pages] = (await listed(engine, origin)).active

    assert (pages.ahead, pages.behind, pages.base) == (1, None, None)


@pytest.mark.parametrize("seed", range(4))
async def test_distances_agree_with_git_on_tangled_histories(engine, origin, seed):
    chance, stream = random.Random(seed), ""
    for mark in range(1, 61):
        ref = "main" if mark == 60 else f"b{mark}"
        parents = chance.sample(
            range(max(1, mark - 12), mark), min(mark - 1, chance.choice((1, 2)))
        )
        stream += (
            f"commit refs/heads/{ref}\nmark :{mark}\ncommitter a <a@example.com> now\ndata 0\n"
        )
        stream += "".join(
            f"{word} :{p}\n" for word, p in zip(("from", "merge"), parents, strict=False)
        )
        stream += f"M 644 inline f{mark}\ndata 2\nx\n\n"
    origin.git("fast-import", "--force", "--date-format=now", stdin=stream.encode())

    branches = await listed(engine, origin)

    unmerged = origin.git("branch", "--no-merged", "main", "--format=%(refname:short)").split()
    assert sorted(names(branches)) == sorted(unmerged) != []
    for one in branches.active:
        counts = origin.git("rev-list", "--left-right", "--count", f"{one.name}...main")
        assert counts == f"{one.ahead}\t{one.behind}"
        assert one.base in origin.git("merge-base", "--all", one.name, "main").split()


async def test_a_push_recomputes_only_its_branch(engine, origin, monkeypatch):
    for name in "abc":
        branch(origin, name, {name: "1"})
    mirror, reader = await mirror_of(engine, origin), engine.branches
    await reader.read(mirror)
    walked, walk = [], module.read_branch_history
    monkeypatch.setattr(module, "read_branch_history", lambda *a: walked.append(a[2]) or walk(*a))

    tip = branch(origin, "b", {"b": "2"}, start="b")
    after = await reader.read(await fetched(mirror))

    assert walked == [[tip]]
    assert {one.name: one.ahead for one in after.active} == {"a": 1, "b": 2, "c": 1}


async def test_a_checkout_lists_its_own_branches_and_its_remotes(new_context, origin, workspace):
    branch(origin, "theirs", {"t": "1"}, env=by(days_ago=2))
    branch(origin, "shared", {"s": "1"}, env=by(days_ago=1))
    clone = origin.clone(workspace / "api")
    clone.git("branch", "shared", "origin/shared")
    branch(clone, "mine", {"m": "1"})
    context = await new_context()

    branches = await context.engine.branches.read(context.scope.repositories[0])

    assert (branches.default, names(branches)) == (
        "origin/main",
        ["mine", "shared", "origin/theirs"],
    )
