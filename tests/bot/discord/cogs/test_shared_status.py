"""Snapshots and conflicts on status cards, and in the errands that read someone's changes."""

import asyncio
from dataclasses import replace

import pytest

from subagents.errands.git_status import ERRAND, StatusRequest
from subagents.team.radar.comparison import Comparison
from subagents.team.radar.marks import Marker
from subagents.team.radar.scanner import scanner_of
from tests.support.clones import FILES, Origin, edited, share
from tests.support.mirrors import branch, by, mirror_of
from tests.support.team import shown, until

DRAFT = {"type": "fix", "scope": "", "subject": "reword line 3", "body": ""}


@pytest.fixture
async def origin(tmp_path):
    origin = Origin.start(tmp_path)
    left, right = origin.laptop("Left"), origin.laptop("Right")
    branch(right, "rounding", {"app.py": edited(at3="right")}, env=by("Right"))
    right.git("push", "origin", "rounding")
    left.git("checkout", "-b", "refunds"), left.commit("Start refunds", {"refunds.py": "x\n"})
    await share(left.stage({"app.py": edited(at3="staged")}).write({"refunds.py": "working\n"}))
    return origin


async def test_a_card_shows_shared_work_and_marks_both_sides_of_a_conflict(team, origin):
    await mirror_of(team.bot.engine, origin)

    lines = shown(await team.slash("gitstatus")).splitlines()

    who, what = lines[lines.index("**Shared work**") + 1 :][:2]
    assert who.startswith("**Left** · refunds · shared <t:")
    assert what == "2 files: app.py, refunds.py · 1 unpushed commit · 🔴 conflicts with rounding"
    assert lines[-2].endswith(" · 🔴 conflicts with Left")


async def test_the_summary_says_who_shares_where(team, origin, make_repo):
    await mirror_of(team.bot.engine, origin), make_repo("web")

    assert "👥 Shared work: api (Left)" in shown(await team.slash("gitstatus"))


@pytest.fixture
def on_left(make_repo):
    api = make_repo("api", FILES)
    branch(api, "left", {"app.py": "left"}), branch(api, "right", {"app.py": "right"})
    api.git("checkout", "left")


async def test_a_card_does_not_wait_for_a_slow_scan_which_goes_on(
    on_left, new_context, monkeypatch
):
    may_go_on, run = asyncio.Event(), Comparison.run

    async def slowly(*arguments):
        await may_go_on.wait()
        return await run(*arguments)

    monkeypatch.setattr(Comparison, "run", slowly)
    context = await new_context(channel_id="6")

    [status] = (await ERRAND.run(context, StatusRequest(patience=0))).result.repos
    may_go_on.set()

    assert (status.branch, status.conflict_marks) == ("left", None)
    await until(lambda: scanner_of(context.engine).merges)


async def test_a_checkouts_card_is_edited_when_a_late_scan_ends(on_left, team, monkeypatch):
    mark = Marker.mark

    # Simulated time stands still while the bot is busy, so no wait would run out by itself.
    async def late(self, repository, status, patience):
        marked = await mark(self, repository, status, patience)
        return marked if patience else replace(status, conflict_marks=None)

    monkeypatch.setattr(Marker, "mark", late)

    await team.slash("gitstatus")

    first, second = (str(one.json) for one in team.env.http_requests if one.method == "PATCH")
    assert ("not known yet" in first, "conflicts with" in first) == (True, False)
    assert ("not known yet" in second, "🔴 conflicts with right" in second) == (False, True)


@pytest.mark.parametrize(
    ("command", "answer"),
    [("commitmsg", DRAFT), ("review", {"findings": []})],
)
async def test_errands_read_the_askers_own_staged_changes(model, team, origin, command, answer):
    await mirror_of(team.bot.engine, origin)
    await team.slash("link", identity="left@example.com")
    model.will(answer)

    text = shown(await team.slash(command))

    assert "your staged changes in api, shared from" in text
    assert "+staged" in model.requests[0].text
    assert "+working" not in model.requests[0].text
