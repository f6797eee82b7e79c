"""What the radar says of branches, checked on real repositories."""

import asyncio
import json
import os
import random
import tempfile
from itertools import combinations

import pytest

from subagents.base.errors import GitError
from subagents.radar import scanner
from subagents.radar.report import radar
from subagents.radar.scanner import scanner_of
from subagents.radar.scratch import open_trial_repository
from tests.support.clones import FILES, LINES, branch_by_command, edited, stamps
from tests.support.mirrors import branch, by
from tests.support.repos import contents


@pytest.fixture
def api(make_repo):
    return make_repo("api", FILES)


@pytest.fixture
def report(new_context):
    async def run():
        return (await radar(await new_context(), None)).result

    return run


@pytest.fixture
def overlaps(report):
    """The files touched and in conflict, by the two names in order."""

    async def run():
        found = await report()
        assert found.unchecked == ()
        return {
            " ".join(sorted((one.a, one.b))): (list(one.files), list(one.conflicts))
            for one in found.overlaps
        }

    return run


def app(**lines):
    return {"app.py": edited(**lines)}


CLASH, TOUCH = (["app.py"], ["app.py"]), (["app.py"], [])


async def test_touching_a_file_is_told_from_conflicting_in_it(api, overlaps):
    branch(api, "left", app(at3="left"))
    branch(api, "right", app(at3="right"))
    branch(api, "far", app(at30="far"))
    branch(api, "elsewhere", {"new.py": "x"})

    assert await overlaps() == {"left right": CLASH, "far left": TOUCH, "far right": TOUCH}


@pytest.mark.parametrize(
    ("command", "left", "right", "conflicts"),
    [
        ("rm -q app.py", {}, app(at3="right"), ["app.py"]),
        ("mv app.py main.py", {}, app(at3="right"), []),
        ("mv app.py main.py", {"main.py": edited(at3="left")}, app(at3="right"), ["main.py"]),
        ("mv lib core", {}, {"lib/new.py": "x"}, ["core/new.py"]),
        ("status", {"notes": "a file"}, {"notes/a.md": "in a folder"}, ["notes"]),
        ("status", {"logo.png": b"\0left"}, {"logo.png": b"\0right"}, ["logo.png"]),
        ("status", {"a\nb \udce9": "left"}, {"a\nb \udce9": "right"}, ["a\nb \\xe9"]),
    ],
    ids=["deleted", "renamed", "renamed and edited", "folder", "file or folder", "binary", "name"],
)
async def test_every_kind_of_clash_counts(api, overlaps, command, left, right, conflicts):
    branch_by_command(api, "left", command, left)
    branch(api, "right", right)

    assert (await overlaps())["left right"][1] == conflicts


async def test_a_folder_split_in_two_conflicts_with_a_file_added_to_it(api, overlaps):
    moved = {"a/one.py": FILES["lib/one.py"], "b/two.py": FILES["lib/two.py"]}
    branch_by_command(api, "left", "rm -qr lib", moved)
    branch(api, "right", {"lib/new.py": "x"})

    assert await overlaps() == {"left right": (["lib"], ["lib"])}


async def test_a_conflict_with_the_default_branch_is_reported_once(api, overlaps):
    branch(api, "old", app(at3="old"))
    api.commit("Move on", app(at3="main"))
    branch(api, "fresh", app(at3="main", at30="fresh"))
    branch(api, "other", {"new.py": "x"})

    assert await overlaps() == {"main old": CLASH, "fresh old": TOUCH}


async def test_a_conflict_that_the_default_branch_has_reverted_is_nobodys(api, overlaps):
    branch(api, "old", app(at3="old"))
    api.commit("Try", app(at3="main"))
    branch(api, "fresh", app(at3="main", at30="fresh"))
    api.git("revert", "--no-edit", "HEAD")

    assert (await overlaps())["fresh old"] == TOUCH


async def test_an_old_and_a_fresh_branch_that_agree_do_not_conflict(api, overlaps):
    branch(api, "old", app(at3="agreed"))
    api.commit("Move on", app(at3="main"))
    branch(api, "fresh", app(at3="agreed"))

    assert await overlaps() == {"main old": CLASH, "fresh old": TOUCH}


async def test_an_old_branch_still_has_conflicts_of_its_own(api, overlaps):
    branch(api, "old", app(at3="old", at30="old"))
    api.commit("Move on", app(at3="main"))
    branch(api, "fresh", app(at3="main", at30="fresh"))

    assert await overlaps() == {"main old": CLASH, "fresh old": CLASH}


async def test_a_file_is_followed_through_a_rename_on_the_default_branch(api, overlaps):
    branch(api, "old", app(at3="old"))
    api.git("mv", "app.py", "main.py"), api.commit("Rename")
    branch(api, "fresh", {"main.py": edited(at3="fresh")})

    assert (await overlaps())["fresh old"] == (["main.py"], ["main.py"])


async def test_merged_squashed_stale_and_stacked_branches_raise_no_alarm(api, overlaps):
    branch(api, "stale", app(at3="stale"), env=by(days_ago=90))
    branch(api, "squashed", app(at3="one"), app(at3="two"))
    api.git("merge", "--squash", "squashed"), api.commit("Squash")
    branch(api, "merged", app(at3="merged"))
    api.git("merge", "--no-ff", "merged")
    branch(api, "parent", app(at3="parent"))
    branch(api, "child", app(at3="child"), start="parent")
    assert await overlaps() == {}

    branch(api, "parent", app(at3="parent, after review"), start="parent")
    assert await overlaps() == {"child parent": CLASH}


async def test_a_stack_conflicts_once_unless_its_top_adds_to_the_conflict(api, overlaps):
    branch(api, "parent", app(at3="parent"))
    branch(api, "quiet", {"new.py": "x"}, start="parent")
    branch(api, "loud", app(at3="loud"), start="parent")
    branch(api, "other", app(at3="other"))

    assert await overlaps() == {"other parent": CLASH, "loud other": CLASH}


async def test_the_default_branchs_attributes_decide_and_no_driver_runs(api, report, tmp_path):
    branch(api, "left", app(at3="left") | {"lib/one.py": "left\n"})
    branch(api, "right", app(at3="right") | {"lib/one.py": "right\n"}, env=by(days_ago=1))
    assert [one.conflicts for one in (await report()).overlaps] == [("app.py", "lib/one.py")]

    api.commit("Rules", {".gitattributes": "app.py merge=union\none.py merge=own\n"})
    # Git merges as text where the driver is not defined.
    assert [one.conflicts for one in (await report()).overlaps] == [("lib/one.py",)]

    api.git("config", "merge.own.driver", f"touch {tmp_path}/ran")
    found = await report()

    [gap] = found.unchecked
    assert (gap.name, gap.files) == ("left with right", ("lib/one.py",))
    assert "custom merge driver" in gap.reason
    assert (found.overlaps, found.complete, found.compared) == ((), False, 2)
    assert not (tmp_path / "ran").exists()


async def test_a_driver_does_not_hide_a_conflict_that_it_would_not_decide(api, overlaps):
    api.git("config", "merge.own.driver", "true")
    api.commit("Rules", {".gitattributes": "*.py merge=own\n"})
    branch_by_command(api, "left", "rm -q app.py"), branch(api, "right", app(at3="right"))

    assert await overlaps() == {"left right": CLASH}


async def test_attributes_count_in_their_own_folder_at_any_depth(api, overlaps):
    logs = ("CHANGES", "docs/CHANGES")
    api.commit("Logs", dict.fromkeys(logs, "") | {"docs/.gitattributes": "CHANGES merge=union\n"})
    for name in ("left", "right"):
        branch(api, name, dict.fromkeys(logs, f"{name}\n"))
    api.commit("Log", {"docs/CHANGES": "main\n"})

    assert await overlaps() == {
        "left right": (list(logs), ["CHANGES"]),
        "left main": (["docs/CHANGES"], []),
        "main right": (["docs/CHANGES"], []),
    }


async def test_a_branchs_own_attributes_count_and_either_order_can_conflict(api, overlaps):
    union = {".gitattributes": "app.py merge=union\n"}
    branch(api, "left", app(at3="left") | union), branch(api, "right", app(at3="right") | union)
    branch(api, "plain", app(at3="plain"))

    conflicts = [pair for pair, (_, files) in (await overlaps()).items() if files]

    assert sorted(conflicts) == ["left plain", "plain right"]


async def test_attributes_under_a_name_that_git_would_not_check_out_are_not_written(
    api, overlaps, tmp_path, monkeypatch
):
    branch(api, "left", app(at3="left")), branch(api, "right", app(at3="right"))
    blob = api.git("hash-object", "-w", "--stdin", stdin=b"* merge=union\n")
    entry = f"100644 blob {blob}\t.gitattributes"
    for _ in range(2):
        entry = f"040000 tree {api.git('mktree', stdin=entry.encode())}\t.."
    tree = api.git("mktree", stdin=f"{api.git('ls-tree', 'main')}\n{entry}".encode())
    api.git("update-ref", "HEAD", api.git("commit-tree", "-p", "main", "-m", "Odd", tree))
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))

    assert await overlaps() == {"left right": CLASH}
    assert list((tmp_path / "temp").iterdir()) == []


async def test_two_branches_of_develop_conflict_as_two_of_main_do(api, overlaps):
    branch(api, "develop", app(at20="develop"))
    branch(api, "feat-a", app(at20="develop", at3="a"), start="develop")
    branch(api, "feat-b", app(at20="develop", at3="b"), start="develop")
    branch(api, "feat-c", {"new.py": "x"}, start="develop")

    assert await overlaps() == {"feat-a feat-b": CLASH}


async def test_a_conflict_with_develop_is_not_blamed_on_its_fresher_branches(api, overlaps):
    branch(api, "develop", {"start.py": "x"})
    branch(api, "old", app(at3="old"), start="develop")
    branch(api, "develop", app(at3="develop"), start="develop")
    branch(api, "same-file", app(at3="develop", at30="fresh"), start="develop")
    branch(api, "other-file", {"new.py": "x"}, start="develop")
    branch(api, "develop", {"later.py": "x"}, start="develop")

    assert await overlaps() == {"develop old": CLASH, "old same-file": TOUCH}


async def test_a_hotfix_that_conflicts_with_develop_is_not_blamed_on_its_branches(api, overlaps):
    branch(api, "develop", app(at3="develop"))
    branch(api, "feature", {"new.py": "x"}, start="develop")
    branch(api, "develop", app(at3="later"), start="develop")
    api.commit("Hotfix", app(at3="hotfix"))

    assert await overlaps() == {"develop main": CLASH}


async def test_a_branch_that_was_squashed_into_develop_has_landed(api, overlaps):
    branch(api, "develop", {"start.py": "x"})
    branch(api, "done", app(at3="one"), app(at3="two"), start="develop")
    branch(api, "develop", app(at3="two"), app(at3="later"), start="develop")

    assert await overlaps() == {}


@pytest.mark.parametrize("other", ["main", "right"])
async def test_a_conflict_that_only_a_second_merge_base_shows_is_found(api, report, other):
    one, two = branch(api, "one", app(at3="one")), branch(api, "two", {"lib/one.py": "two\n"})
    for name, first, second in (("left", one, two), (other, two, one)):
        api.git("checkout", "-qB", name, first), api.git("merge", "--no-edit", second)
    api.commit("Edit", app(at3="edited") | {"lib/one.py": "edited\n"})
    branch(api, "left", FILES | {"new.py": "x"}, start="left")
    api.git("branch", "-D", "one", "two")

    assert [one.conflicts for one in (await report()).conflicts] == [("app.py", "lib/one.py")]


async def test_submodule_moves_are_judged_by_its_commits_or_not_at_all(
    api, make_repo, report, overlaps
):
    library = make_repo("../library")
    start = library.git("rev-parse", "HEAD")
    moves = {"aside": branch(library, "aside", {"b": ""})}
    moves |= {name: library.commit(name) for name in ("near", "far")}
    api.git("submodule", "add", "-q", library.path, "vendor")
    api.git("-C", "vendor", "checkout", "-q", start), api.commit("Add it")
    for name, commit in moves.items():
        api.git("checkout", "-qb", name, "main"), api.git("-C", "vendor", "checkout", "-q", commit)
        api.commit(name)
    api.git("checkout", "-q", "main"), api.git("submodule", "deinit", "-f", "vendor")

    found = await report()
    assert (found.overlaps, [one.files for one in found.unchecked]) == ((), [("vendor",)] * 3)

    api.git("submodule", "update", "-q", "--init")
    clash = (["vendor"], ["vendor"])
    assert await overlaps() == {
        "aside far": clash,
        "aside near": clash,
        "far near": (["vendor"], []),
    }
    api.git("checkout", "-q", "near")
    assert "CONFLICT" not in api.git("merge", "far")


async def test_verdicts_that_were_altered_on_disk_are_not_used(api, overlaps, tmp_path):
    branch(api, "left", app(at3="left")), api.commit("Move on", app(at3="main"))
    await overlaps()
    [cache] = (tmp_path / "home/radar").iterdir()
    checksum, verdicts = cache.read_text().splitlines()
    wrong = dict.fromkeys(json.loads(verdicts), ((), (), ()))
    cache.write_text(f"{checksum}\n{json.dumps(wrong)}")

    assert await overlaps() == {"left main": CLASH}


@pytest.mark.parametrize("kind", ["checkout", "bare", "clone", "sha256", "worktree"])
async def test_any_repository_works_and_none_is_changed(
    kind, make_repo, workspace, overlaps, tmp_path, monkeypatch
):
    place = workspace / 'a "b":c'
    init = ["--object-format=sha256"] if kind == "sha256" else []
    source = make_repo(place if kind in ("checkout", "sha256") else "../source", FILES, init=init)
    branch(source, "left", app(at3="left")), branch(source, "right", app(at3="right"))
    if kind == "worktree":
        source.git("worktree", "add", "--detach", place)
    elif kind in ("bare", "clone"):
        source.clone(place, *["--bare"] * (kind == "bare"))
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    before = contents(workspace), contents(source.path), stamps(workspace)

    assert await overlaps() == {"left right": CLASH}
    assert (contents(workspace), contents(source.path), stamps(workspace)) == before
    assert list((tmp_path / "temp").iterdir()) == []


async def test_what_cannot_be_merged_is_named_and_spoils_nothing_else(api, report):
    branch(api, "left", app(at3="left")), branch(api, "right", app(at3="right"))
    api.git("checkout", "-q", "--orphan", "pages"), api.commit("Site", app(at3="site"))
    api.git("checkout", "-q", "main")

    found = await report()

    assert [sorted((one.a, one.b)) for one in found.conflicts] == [["left", "right"]]
    assert [(one.name, one.reason[:17]) for one in found.unchecked] == [
        ("pages", "shares no history")
    ]


async def test_a_shallow_clone_says_that_it_cannot_tell(make_repo, workspace, report):
    source = make_repo("../source", FILES)
    branch(source, "left", app(at3="left")), source.commit("More", app(at3="main"))
    source.clone(workspace / "api", "--depth=1", "--no-single-branch")

    [unchecked] = (await report()).unchecked

    assert "shallow" in unchecked.reason


async def test_a_lost_object_is_never_a_clean_merge(api, new_context):
    for name in ("left", "right", "damaged"):
        branch(api, name, app(at3=name))
    blob = api.git("rev-parse", "damaged:app.py")
    context = await new_context()
    await radar(context, None)
    branch(api, "new", app(at3="new"))
    await context.engine.branches.read(context.scope.repositories[0])
    os.remove(api.path / ".git/objects" / blob[:2] / blob[2:])

    found = (await radar(context, None)).result

    assert "damaged" in [one.name for one in found.unchecked]
    assert len(found.conflicts) == 5


async def test_branches_past_the_limit_are_named(api, report, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_LINES", 1)
    branch(api, "older", app(at3="a"), env=by(days_ago=1)), branch(api, "newer", app(at3="b"))

    assert [one.name for one in (await report()).unchecked] == ["older"]


async def test_only_pairs_that_meet_are_merged_and_only_once(
    api, new_context, tmp_path, monkeypatch
):
    async def merges():
        context = await new_context()
        await radar(context, None)
        return scanner_of(context.engine).merges

    for number in range(4):
        branch(api, f"shared-{number}", app(at3=f"{number}"))
        branch(api, f"alone-{number}", {f"lib/{number}.py": f"{number}"})
    assert await merges() == 6
    assert await merges() == 0

    branch(api, "shared-0", app(at3="again"), start="shared-0")
    assert await merges() == 3
    api.commit("Unrelated", {"other.py": "x"})
    assert await merges() == 0

    [cache] = (tmp_path / "home/radar").iterdir()
    cache.write_text('{"cut short": [')
    assert await merges() == 6
    monkeypatch.setattr("subagents.radar.verdicts.VERDICT_FORMAT", 0)
    assert await merges() == 6


@pytest.mark.parametrize("seed", range(2))
async def test_random_branches_get_the_verdicts_of_a_real_merge(api, report, seed):
    chance, names = random.Random(seed), [f"b{number}" for number in range(9)]
    for name in names:
        command = chance.choice(
            ["status", "status", f"mv lib {name}", f"mv app.py {name}.py", "rm -q lib/one.py"]
        )
        path = chance.choice(["app.py", "lib/one.py", f"lib/{name}.py", "new", f"new/{name}"])
        text = edited(FILES.get(path, LINES), **{f"at{chance.choice([3, 4, 30])}": name})
        branch_by_command(api, name, command, {path: text, f"own/{name}": name})

    def conflicts(one, other):
        api.git("checkout", "-qf", "--detach", one)
        return "CONFLICT" in api.git("merge", "--no-commit", other, check=False)

    found = {frozenset((one.a, one.b)) for one in (await report()).conflicts}

    assert found == {frozenset(pair) for pair in combinations(names, 2) if conflicts(*pair)}
    assert 0 < len(found) < 36


async def test_only_its_own_failed_writes_are_blamed_on_tmpdir(
    api, new_context, monkeypatch, tmp_path
):
    [repository] = (await new_context()).scope.repositories
    arguments = (repository, api.git("rev-parse", "HEAD"), asyncio.Semaphore())

    with pytest.raises(FileNotFoundError):
        async with open_trial_repository(*arguments):
            (tmp_path / "missing").read_text()

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(GitError, match="TMPDIR"):
        async with open_trial_repository(*arguments):
            pass
