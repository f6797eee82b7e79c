"""A stand-up counts what landed in its period, whatever the commits' dates."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from subagents.team.standup.report import standup
from tests.support.mirrors import branch, by, mirror_of


@pytest.fixture
def origin(make_repo):
    repo = make_repo("../api", commit=False)
    repo.commit("Long ago", {"app.py": ""}, env=by(days_ago=20))
    return repo


async def landed(new_context, since):
    facts = (await standup(await new_context(), None, since)).result.facts
    return [one.commit.subject for person in facts.people for one in person.landed]


def yesterday():
    return datetime.now(UTC) - timedelta(days=1)


@pytest.mark.parametrize("kind", ["mirror", "clone", "the only copy"])
async def test_an_old_commit_that_is_fast_forwarded_today_has_landed_today(
    origin, workspace, new_context, kind
):
    if kind == "mirror":
        await mirror_of((await new_context()).engine, origin)
    elif kind == "clone":
        origin.clone(workspace / "api")
    else:
        origin.path = origin.path.rename(workspace / "api")
    branch(origin, "slow", {"slow.py": ""}, env=by(days_ago=7))
    assert await landed(new_context, yesterday()) == []

    origin.git("merge", "--ff-only", "slow")

    assert await landed(new_context, yesterday()) == ["Change slow.py"]


async def test_a_commit_from_a_clock_that_runs_ahead_lands_once(origin, new_context):
    origin.commit("From the future", {"a": ""}, env=by(days_ago=-3))
    await mirror_of((await new_context()).engine, origin)

    assert await landed(new_context, datetime.fromtimestamp(time.time() + 2, UTC)) == []


async def test_a_first_fetch_after_months_does_not_make_it_all_land_today(
    origin, workspace, new_context
):
    origin.git("clone", "-q", ".", str(workspace / "api"), env=by(days_ago=19))
    origin.commit("Last week", {"a": ""}, env=by(days_ago=7))
    origin.commit("Today", {"b": ""})

    assert await landed(new_context, yesterday()) == ["Today"]
