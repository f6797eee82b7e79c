import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.testing.bisect.search import Bisection
from tests.support.tallies import CONFINED, Imagined


def line(length):
    return {str(n): [str(n - 1)] * (n > 0) for n in range(length)}


def held(graph, commit):
    found, waiting = set(), [commit]
    while waiting:
        if (one := waiting.pop()) not in found:
            found.add(one), waiting.extend(graph[one])
    return found


async def search(graph, code, *, good="0", width=2):
    async def read_range(bad, good):
        wanted = held(graph, bad) - held(graph, *good)
        return {commit: parents for commit, parents in graph.items() if commit in wanted}

    earlier = [list(graph)[-1]]
    while graph[earlier[-1]]:
        earlier.append(graph[earlier[-1]][0])
    tester = Imagined(lambda commits: code(commits[0]), width)
    bisection = Bisection(tester, read_range)
    return await bisection.run(earlier[0], good, earlier[1:]), bisection, tester


async def test_any_of_200_commits_is_found_and_confirmed_in_nine_rounds_on_two_cores():
    for culprit in range(1, 201):
        found, _, tester = await search(line(201), lambda it, at=culprit: int(it) >= at)

        assert (found.commit, tester.rounds <= 9) == (str(culprit), True)


@given(st.randoms(use_true_random=False), st.integers(1, 4), st.sampled_from(["0", None]))
def test_the_culprit_is_found_among_merges(chance, width, good):
    graph = {"0": []}
    for number in range(1, chance.randint(2, 40)):
        graph[str(number)] = chance.sample(list(graph), min(len(graph), chance.randint(1, 2)))
    culprit = chance.choice(sorted(held(graph, list(graph)[-1]) - {"0"}))

    run = search(graph, lambda it: culprit in held(graph, it), good=good, width=width)

    assert asyncio.run(run)[0].commit == culprit


@pytest.mark.parametrize("good", ["0", None])
async def test_a_test_that_fails_one_time_in_five_gets_nobody_named(good):
    chance, graph = random.Random(5), line(201)

    ends = [await search(graph, lambda _: chance.random() < 0.2, good=good) for _ in range(500)]

    verdicts = [found.verdict for found, *_ in ends]
    assert (verdicts.count("culprit"), verdicts.count("flaky") > 250) == (0, True)


async def test_commits_that_cannot_be_tested_are_passed_by_or_left_as_the_range():
    def code(culprit):
        return lambda it: 125 if 20 <= int(it) < 60 else int(it) >= culprit

    beside, _, tester = await search(line(100), code(70))
    among, bisection, _ = await search(line(100), code(30))

    assert (beside.commit, tester.runs < 25) == ("70", True)
    assert (among.verdict, among.commit) == ("inconclusive", None)
    assert bisection.suspects.left == [str(n) for n in range(60, 19, -1)]


@pytest.mark.parametrize("good", ["0", None])
async def test_a_failure_as_old_as_the_range_is_nobodys(good):
    found, *_ = await search(line(30), lambda _: 1, good=good)

    assert (found.verdict, "also fail on 0" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize("good", ["0", None])
@pytest.mark.parametrize("confined", [range(21), range(10, 21), range(10), [9], [10]])
async def test_a_commit_that_the_sandbox_stopped_is_no_evidence_and_the_cause_is_said(
    confined, good
):
    def code(commit):
        return CONFINED if int(commit) in confined else int(commit) >= 10

    found, _, _ = await search(line(21), code, good=good)

    assert (found.verdict, found.commit) == ("inconclusive", None)
    assert "Gofer's sandbox" in found.reason
    assert CONFINED.detail in found.reason + found.tally.ending


async def test_a_culprit_is_still_found_past_a_commit_that_the_sandbox_stopped():
    found, _, _ = await search(line(21), lambda it: CONFINED if it == "0" else int(it) >= 10)

    assert found.commit == "10"
