import random
from itertools import combinations

import pytest

from subagents.testing.breaks.splitting import NoVerdict, Splitter
from tests.support.tallies import CONFINED, Imagined

BRANCHES = [f"b{n:02}" for n in range(20)]


async def split(*breaks, fails=None, beneath=None):
    def merged(commits):
        return {one for tip in commits for one in (tip, *(beneath or {}).get(tip, ()))}

    tester = Imagined(fails or (lambda it: any(set(one) <= merged(it) for one in breaks)))
    splitter = Splitter(tester, "main", {it: set() for it in BRANCHES} | (beneath or {}), {})
    await splitter.search(BRANCHES)
    return sorted(splitter.breaks), tester.runs


async def test_any_pair_among_twenty_takes_twenty_runs_at_most_and_none_takes_one():
    assert await split() == ([], 1)
    for pair in combinations(BRANCHES, 2):
        found, runs = await split(pair)

        assert (found, runs <= 20) == ([pair], True)


@pytest.mark.parametrize(
    "breaks",
    [
        [("b03",), ("b05", "b09")],
        [("b01", "b07"), ("b01", "b12"), ("b07", "b19")],
        [("b02", "b04", "b16")],
    ],
)
async def test_every_smallest_set_is_found(breaks):
    assert (await split(*breaks))[0] == breaks


async def test_a_branch_is_not_blamed_for_the_one_beneath_it():
    assert (await split(("b02",), beneath={"b11": {"b02"}}))[0] == [("b02",)]


async def test_a_red_default_branch_stops_it():
    with pytest.raises(NoVerdict) as stop:
        await split(("main",))

    assert stop.value.is_default_red


async def test_flaky_tests_break_no_pair():
    chance, named = random.Random(1), []
    for _ in range(100):
        try:
            named += (await split(fails=lambda _: chance.random() < 0.2))[0]
        except NoVerdict as stop:
            assert "flaky" in stop.reason

    assert named == []


@pytest.mark.parametrize(
    "fails",
    [
        lambda commits: CONFINED,
        lambda commits: "b03" in commits and CONFINED,
        lambda commits: len(commits) > 1 or CONFINED,
    ],
    ids=["everywhere", "with one branch", "on the default branch alone"],
)
async def test_a_run_that_the_sandbox_stopped_blames_no_branch(fails):
    with pytest.raises(NoVerdict) as stop:
        await split(fails=fails)

    assert not stop.value.is_default_red
    assert "sandbox" in stop.value.reason
    assert stop.value.tally.ending == CONFINED.detail
