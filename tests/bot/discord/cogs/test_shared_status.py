"""Snapshots and conflicts on status cards, and in the errands that read someone's changes."""

import asyncio
from dataclasses import replace

import pytest

from subagents.errands.git_status import ERRAND, StatusRequest
from subagents.radar.comparison import Comparison
from subagents.radar.marks import ConflictMarker
from subagents.radar.scanner import scanner_of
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


@pytest.mark.parametrize("rival", ["main", "rounding"])
@pytest.mark.parametrize("pushed", [{"app.py": "left"}, {"notes.md": "harmless"}])
async def test_an_unpushed_commit_hides_no_conflict(team, make_repo, workspace, rival, pushed):
    remote = make_repo("../remote", FILES)
    branch(remote, "refunds", pushed, env=by("Left"))
    branch(remote, rival, {"app.py": "right"}, env=by("Right"))
    api = remote.clone(workspace / "api")
    api.git("checkout", "refunds")
    api.commit("Not pushed", {"app.py": "left", "more.py": "x"}, env=by("Left"))

    assert shown(await team.slash("gitstatus")).splitlines()[1] == f"🔴 conflicts with {rival}"


async def test_a_stacked_branch_and_a_snapshot_show_the_conflict_beneath_them(team, origin):
    stacker = origin.laptop("Stacker")
    branch(stacker, "on-top", {"top.py": "x"}, start="origin/rounding", env=by("Right"))
    stacker.git("push", "origin", "on-top"), stacker.git("checkout", "rounding")
    await share(stacker.write({"lib/one.py": "edited"}))
    await mirror_of(team.bot.engine, origin)

    text = shown(await team.slash("gitstatus"))

    assert text.count("🔴 conflicts with Left\n") == 3
    assert text.count("🔴 conflicts with rounding\n") == 1


async def test_details_name_the_changed_files(team, make_repo):
    make_repo("web")
    make_repo("api", FILES).stage({"new_one.py": "x"}).write({"app.py": "y", "@everyone": ""})
    summary = await team.slash("gitstatus")

    api = summary.components[0]["components"][0]["options"][0]["value"]
    details = shown((await team.member.select(summary, [api])).response)

    assert "Staged: new\\_one.py\nChanged: app.py\nUntracked: @\u200beveryone\n" in details


async def test_a_card_does_not_wait_for_a_slow_scan_which_goes_on(
    on_left, new_context, monkeypatch
):
    may_go_on, run = asyncio.Event(), Comparison.run

    async def slowly(*arguments):
        await may_go_on.wait()
        return await run(*arguments)

    monkeypatch.setattr(Comparison, "run", slowly)
    context = await new_context(channel_id="6")

    [status] = (
        await ERRAND.run(context, StatusRequest(patience=0, marks_conflicts=True))
    ).result.repos
    may_go_on.set()

    assert (status.branch, status.conflict_marks) == ("left", None)
    await until(lambda: scanner_of(context.engine).merges)


async def test_a_checkouts_card_is_edited_when_a_late_scan_ends(on_left, team, monkeypatch):
    mark = ConflictMarker.mark

    # Simulated time stands still while the bot is busy, so no wait would run out by itself.
    async def late(self, repository, status, patience, only):
        marked = await mark(self, repository, status, patience, only)
        return marked if patience else replace(status, conflict_marks=None)

    monkeypatch.setattr(ConflictMarker, "mark", late)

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
