import json
from dataclasses import replace

import pytest

from subagents.core.approvals import Verdict
from subagents.testing.breaks import report
from tests.support.clones import Origin, share
from tests.support.mirrors import branch, by, mirror_of
from tests.support.projects import configure, propose
from tests.support.repos import contents
from tests.support.tools import run_with

pytestmark = pytest.mark.usefixtures("sandbox")

LIBRARY, RENAMED, CALL = {"lib.sh": "pay() { :; }"}, {"lib.sh": "charge() { :; }"}, {"a.use": "pay"}
TEST = "set -e; . ./lib.sh; for use in *.use; do [ ! -e $use ] || . ./$use; done"


async def with_tests(context):
    return (await report.tested_radar(context, report.BreaksRequest())).result


def test_two_green_branches_that_break_together_and_what_was_left_out(gofer, make_repo):
    api = make_repo("api", LIBRARY | {"notes": "one\n"})
    branch(api, "rename", RENAMED, env=by("Left")), branch(api, "call", CALL, env=by("Right"))
    branch(api, "alone", {"b.use": "false"}), branch(api, "above", {"c": ""}, start="alone")
    branch(api, "mine", {"x": "mine"}), branch(api, "yours", {"x": "yours"})
    branch(api, "late", {"notes": "two\n"}), api.commit("Notes", {"notes": "three\n"})
    before = contents(api.path)

    found = gofer("radar", "--test", "--run", TEST, "--json").json
    again = gofer("radar", "--test", "--run", TEST)

    assert {tuple(one["branches"]): one["authors"] for one in found["breaks"]} == {
        ("alone",): ["Test Author"],
        ("call", "rename"): ["Right", "Left"],
    }
    assert {(*sorted(one["branches"]),): one["reason"] for one in found["uncovered"]} == {
        ("late",): "it conflicts with main",
        ("above",): "it is built on alone, which fails alone",
        ("mine", "yours"): "conflicts keep them in separate groups",
    }
    assert "call (by Right) and rename (by Left) pass alone, and fail together" in again.out
    assert "pay: command not found" in again.out
    assert contents(api.path) == before


def test_what_fails_on_develop_is_not_blamed_on_the_branches_cut_from_it(gofer, make_repo):
    api = make_repo("api", LIBRARY)
    branch(api, "develop", {"b.use": "false"}), branch(api, "a-feature", {"a": ""}, start="develop")
    branch(api, "develop", {"later": ""}, start="develop")

    found = gofer("radar", "--test", "--run", TEST, "--json").json

    assert [one["branches"] for one in found["breaks"]] == [["develop"]]
    assert [one["reason"] for one in found["uncovered"]] == [
        "it is built on develop, which fails alone"
    ]


def test_branches_that_were_tested_apart_get_no_all_clear(gofer, make_repo):
    api = make_repo("api", LIBRARY)
    branch(api, "develop", {"start": ""})
    for name in ("mine", "yours"):
        branch(api, name, {"x": name}, start="develop")

    said = gofer("radar", "--test", "--run", TEST).out

    assert said.startswith("Not everything was tested")
    assert "3 branches and snapshots took part" in said


def test_one_run_when_all_is_well_none_the_next_time_and_a_red_default_stops_it(gofer, make_repo):
    api = make_repo("api", LIBRARY | {".gitattributes": "news merge=union\n", "news": ""})
    for name in "abc":
        branch(api, name, {"news": f"{name}\n"})
    configure(test=TEST), make_repo("web")

    first, second = (gofer("radar", "--test", "--json").json for _ in range(2))
    api.commit("Break it", {"z.use": "false"})
    red = gofer("radar", "--test")

    assert [(it["breaks"], it["runs"], it["tested"]) for it in (first, second)] == [
        ([], 1, 3),
        ([], 0, 3),
    ]
    assert first["uncovered"] == [
        {"repo": "web", "branches": [], "reason": "it has no test command"}
    ]
    assert red.out.startswith("The default branch is red\n") and "fails alone" not in red.out


async def test_shared_work_runs_only_if_its_owner_agreed(tmp_path, new_context):
    origin = Origin.start(tmp_path, LIBRARY)
    configure(test=TEST)
    left, right = origin.laptop("Left").write(RENAMED), origin.laptop("Right").stage(CALL)
    await share(left, may_run=True), await share(right)
    await mirror_of((await new_context()).engine, origin)

    without = await with_tests(await new_context())
    await share(right, may_run=True)
    agreed = await with_tests(await new_context())

    assert (without.breaks, without.uncovered[0].branches) == ((), ("Right",))
    assert [one.branches for one in agreed.breaks] == [("Left", "Right")]


@pytest.mark.parametrize(("is_admin", "broken"), [(True, 1), (False, 0)])
async def test_a_forks_code_runs_only_after_an_admins_yes(on_github, new_context, is_admin, broken):
    configure(test="test ! -e theirs.py")
    propose(on_github, "theirs", fork=True)
    await mirror_of((await new_context()).engine, on_github.url)
    context = await new_context(guild_id="1", channel_id="2")

    async def approver(request):
        return Verdict("allowed", replace(context.caller, is_admin=is_admin))

    found = await with_tests(replace(context, approver=approver))

    assert (len(found.breaks), len(found.uncovered), bool(found.runs)) == (
        broken,
        1 - broken,
        broken,
    )


async def test_an_agent_learns_who_else_changes_its_files(make_repo, new_context, set_env):
    api = make_repo("api", LIBRARY)
    branch(api, "rename", RENAMED | {"hr/pay": "a"}), branch(api, "call", CALL | {"hr/pay": "b"})
    api.write({"lib.sh": "edited"})
    set_env(GOFER_DENY="read_file(api/hr)", GOFER_PROFILE="locked")

    async with run_with(await new_context()) as agent:
        own, planned = await agent.ok("radar"), await agent.ok("radar", paths=["api/a.use", "hr"])
        assert (await agent.call("radar", test=True)).status == "denied"

    sharing = [json.loads(it)["also_changing_your_paths"] for it in (own, planned)]
    assert [(one["name"], one["files"]) for [one] in sharing] == [
        ("rename", ["lib.sh"]),
        ("call", ["a.use"]),
    ]
    assert "hr/pay" not in own and "a guarded file" in own


async def test_an_agents_bisect_asks_first(make_repo, new_context):
    culprit = make_repo("api", LIBRARY | CALL).commit("Rename", RENAMED)
    configure(test=TEST)
    context = await new_context()

    async def allow(request):
        return Verdict("allowed" if TEST in request.detail else "denied")

    async with run_with(context) as agent:
        assert (await agent.call("bisect")).status == "denied"
    async with run_with(context, approver=allow) as agent:
        assert json.loads(await agent.ok("bisect"))["commit"] == culprit


def test_a_branch_that_meets_a_limit_is_not_blamed_and_no_search_runs_lint(
    gofer, make_repo, set_env
):
    api = make_repo("api", LIBRARY)
    branch(api, "busy", {"a.use": "for _ in $(seq 60); do sleep 30 & done; wait"})
    configure(test=TEST, lint="sleep 600")
    set_env(GOFER_TEST_PROCESSES=20)

    found = gofer("radar", "--test", "--json").json

    [halt] = found["halts"]
    assert found["breaks"] == []
    assert (halt["is_confined"], halt["is_default_red"]) == (True, False)
    assert "GOFER_TEST_PROCESSES" in halt["ending"]
