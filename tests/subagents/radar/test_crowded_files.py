"""What the radar says of a file that too many branches change for every pair to be tried."""

import json

import pytest

from bot.phrases.radar import whole_report
from subagents.base.serial import to_json
from subagents.radar import groups
from subagents.radar.report import radar
from subagents.radar.scanner import scanner_of
from tests.support.changelogs import changelog_branches
from tests.support.clones import edited
from tests.support.mirrors import branch
from tests.support.tools import run_with

ENTRY = "Partly checked: CHANGELOG.md in api: 50 branches change it, too many to try every pair; "


@pytest.fixture
def api(make_repo):
    return make_repo("api", {"CHANGELOG.md": "# Changes\n", "app.py": "start\n"})


@pytest.fixture
def scan(new_context):
    async def run():
        context = await new_context()
        return (await radar(context, None)).result, scanner_of(context.engine).merges

    return run


@pytest.mark.parametrize("base", ["main", "develop"])
async def test_a_changelog_has_one_entry_and_hides_no_conflict_in_another_file(api, scan, base):
    branch(api, "develop", {"next.py": "next\n"})
    changelog_branches(api, 50, base=base, also={7: {"app.py": "7\n"}, 30: {"app.py": "30\n"}})

    report, merges = await scan()

    [conflict] = report.listed_conflicts
    assert {conflict.a, conflict.b} == {"b007", "b030"}
    assert conflict.conflicts == ("CHANGELOG.md", "app.py")
    assert (len(report.conflicts), merges, report.compared, report.complete) == (50, 50, 51, False)
    lines = whole_report(report, with_clean=False)
    assert lines[0].startswith("1 conflict · more where many branches change one file · 1 not")
    assert lines[4] == ENTRY + "it conflicts in 50 of 50 pairs tried"
    [entry] = to_json(report)["unchecked"]
    assert entry["branches"] == [f"b{number:03}" for number in range(50)]


async def test_every_branch_is_still_tried_with_the_default_branch(api, scan):
    changelog_branches(api, 50)
    api.commit("Release", {"CHANGELOG.md": "# Changes\n- Released\n"})

    report, _ = await scan()

    assert sum(conflict.is_with_default for conflict in report.conflicts) == 50
    assert whole_report(report, with_clean=True)[:3] == [
        "Conflicts where many branches change one file · 1 not checked",
        "",
        ENTRY
        + "it conflicts in 49 of 49 pairs tried, and between the default branch and 50 branches",
    ]


async def test_a_clean_sample_is_neither_a_conflict_nor_an_all_clear(api, scan):
    api.commit("Keep both sides", {".gitattributes": "CHANGELOG.md merge=union\n"})
    changelog_branches(api, 101)

    report, _ = await scan()

    assert (report.conflicts, report.complete) == ([], False)
    assert whole_report(report, with_clean=True)[:3] == [
        "1 not checked · the rest has no conflicts",
        "",
        ENTRY.replace("50", "101") + "it conflicts in 0 of 100 pairs tried",
    ]


async def test_a_busy_file_that_mostly_merges_is_tried_in_every_pair(api, scan, monkeypatch):
    monkeypatch.setattr(groups, "MOST_VERSIONS", 5)
    api.commit("Grow", {"app.py": edited()})
    also = {number: {"app.py": edited(**{f"at{3 * number + 1}": "new"})} for number in range(8)}
    changelog_branches(api, 12, also=also | {10: {"app.py": edited(at4="other")}})

    report, _ = await scan()

    assert [{each.a, each.b} for each in report.listed_conflicts] == [{"b001", "b010"}]
    assert [gap.name for gap in report.unchecked] == ["CHANGELOG.md"]


async def test_an_agent_gets_one_entry_for_the_changelog(api, new_context):
    changelog_branches(api, 50, also={7: {"app.py": "7\n"}, 30: {"app.py": "30\n"}})

    async with run_with(await new_context(), "one") as agent:
        answer = json.loads(await agent.ok("radar", paths=["CHANGELOG.md", "app.py"]))

    others = sorted((each["name"], *each["files"]) for each in answer["also_changing_your_paths"])
    assert others == [("50 branches", "CHANGELOG.md"), ("b007", "app.py"), ("b030", "app.py")]
    assert [{each["a"], each["b"]} for each in answer["overlaps"]] == [{"b007", "b030"}]
    assert [each["name"] for each in answer["unchecked"]] == ["CHANGELOG.md"]
    assert answer["complete"] is False


async def test_one_branchs_card_tries_it_with_every_other(api, new_context):
    changelog_branches(api, 50)
    context = await new_context()
    [repository] = context.scope.repositories

    findings = (await scanner_of(context.engine).scan(repository, only="b007")).findings

    assert (len(findings.conflicts), findings.unchecked) == (49, ())
