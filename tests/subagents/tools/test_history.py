"""Asking a repository's history who changed what, with no shell and nobody to approve."""

import base64
import random

import pytest

from subagents.mirrors.links import link
from tests.support.mirrors import branch, by
from tests.support.repos import Repo
from tests.support.tools import run_with, with_mirror

PAGE = "https://github.com/acme/api"


def story(repo):
    repo.commit("Add refunds (#7)", {"pay.py": "one\ntwo\nRETRIES = 3\n"}, env=by("Élodie", 40))
    repo.git("mv", "pay.py", "refund.py"), repo.commit("Rename it", env=by("Dan", 20))
    branch(repo, "fix", {"refund.py": "one\ntwo\nRETRIES = 5\n"}, env=by("An", 2))
    repo.git("merge", "--no-ff", "-m", "Merge pull request #9 from acme/fix", "fix")
    branch(repo, "next", {"next.py": "soon\n"})
    return repo


@pytest.fixture
def api(make_repo):
    repo = story(make_repo("api"))
    repo.git("remote", "add", "origin", f"{PAGE}.git")
    return repo


def subjects(log):
    return [line.partition(": ")[2] for line in log.split("\n") if line[0] not in " ["]


@pytest.mark.parametrize("kind", ["checkout", "bare", "mirror", "own"])
async def test_history_reads_alike_wherever_the_repository_is(
    kind, make_repo, workspace, set_env, new_context
):
    set_env(GOFER_PROFILE="open" if kind == "own" else "locked")
    repo = story(make_repo("api" if kind == "checkout" else "../origin"))
    if kind == "bare":
        repo.clone(workspace / "api", "--bare")
    context = await new_context()
    if kind in ("mirror", "own"):
        context = await with_mirror(context, "api", repo)
    fix = repo.git("rev-parse", "fix")[:10]

    async with run_with(context) as hands:
        if kind == "own":
            await hands.ok("write_file", path="api/new.py", content="mine\n")
            assert "+mine" in await hands.ok("git_diff")
            assert "1\tuncommitted\tmine" in await hands.ok("git_blame", path="api/new.py")
        log = await hands.ok("git_log", path="api/refund.py")
        blame = await hands.ok("git_blame", path="api/refund.py", start=3, end=3)
        shown = await hands.ok("git_show", rev=fix)
        between = await hands.ok("git_diff", base="origin/main", head="next")
        alone = await hands.ok("git_diff", head="next")
        old = await hands.ok("git_blame", path="api/pay.py", rev="main~2")

    assert subjects(log) == ["Change refund.py", "Rename it", "Add refunds (#7)"]
    assert blame.startswith(f"3\t{fix}\tRETRIES = 5\n\n{fix} ") and "pull request #9" in blame
    assert "An: Change refund.py" in shown and "-RETRIES = 3\n3 +RETRIES = 5" in shown
    assert "+soon" in between and "+soon" in alone and "RETRIES = 3" in old


async def test_a_commit_comes_with_its_pull_request_and_a_link(api, new_context):
    async with run_with(await new_context()) as hands:
        log = await hands.ok("git_log", text="RETRIES = 5")

    link = f"{PAGE}/commit/{api.git('rev-parse', 'fix')}"
    assert log.split("\n")[1:] == [f"  pull request #9 {PAGE}/pull/9 · {link}", "  api/refund.py"]


async def test_the_log_goes_by_author_date_and_branch_in_every_repository(
    api, make_repo, new_context
):
    make_repo("web").commit("Restyle", env=by("An", 1)), make_repo("empty", commit=False)
    context = await new_context(guild_id="1", channel_id="2")
    day = api.git("log", "-1", "--format=%cs", "main~1")
    questions = [
        ({"author": "éLODIE"}, ["Add refunds (#7)"]),
        ({"author": "me", "since": "last week"}, ["Restyle", "Change refund.py"]),
        ({"author": "member"}, ["Restyle", "Change refund.py"]),
        ({"since": day, "until": day}, ["Rename it"]),
        ({"since": "2 years ago", "until": "1 month ago"}, ["Add refunds (#7)"]),
        ({"repo": "api", "rev": "main..next"}, ["Change next.py"]),
        ({"rev": "all", "text": "soon"}, ["Change next.py"]),
    ]

    async with run_with(context) as hands:
        assert "/link tells me" in (await hands.call("git_log", author="me")).text
        await link(context, "an@example.com", "1")
        for question, answer in questions:
            assert subjects(await hands.ok("git_log", **question)) == answer, question


async def test_bad_input_is_an_error_and_never_an_option(api, tmp_path, new_context):
    written = tmp_path / "written"
    calls = [
        ("git_log", {"since": "the other day"}, "as a date"),
        ("git_log", {"since": "2026-13-40"}, "as a date"),
        ("git_log", {"since": "2090-01-01"}, "after today"),
        ("git_log", {"rev": f"--output={written}"}, "no branch, tag or commit"),
        ("git_log", {"path": ":(glob)**/*.py"}, "No commit has"),
        ("git_log", {"path": "api/*.py"}, "No commit has"),
        ("git_log", {"path": "../elsewhere"}, "outside the workspace"),
        ("git_show", {"rev": f"--output={written}"}, "no branch, tag or commit"),
        ("git_diff", {"head": f"--output={written}"}, "no branch, tag or commit"),
        ("git_diff", {"base": "next", "head": "main"}, "Swap base and head"),
        ("git_blame", {"path": "api/gone.py"}, "no file api/gone.py"),
        ("git_blame", {"path": "api/loose.py"}, "never been committed"),
        ("git_blame", {"path": "api/refund.py", "start": 9}, "only 3 lines"),
        ("git_blame", {"path": "api/.git/config"}, "stay out of .git"),
    ]
    api.write({"loose.py": "x\n"})

    async with run_with(await new_context()) as hands:
        for tool, arguments, words in calls:
            result = await hands.call(tool, **arguments)
            assert result.status != "ok" and words in result.text, (arguments, result)
        for name in ("author", "text"):
            assert await hands.ok("git_log", **{name: "--all"}) == "No commit matches."

    assert not written.exists()


async def test_guarded_and_secret_files_stay_out_under_every_name(make_repo, set_env, new_context):
    set_env(GOFER_DENY="read_file(api/hr)", GOFER_ASK="read_file(api/legal)")
    api = make_repo("api")
    files = {"pay.csv": "ann,hidden-1\n", ".env": "hidden_2=x\n", "legal/case": "hidden-3\n"}
    added = api.commit("Add", files | {"hr/old": "a\nb\nc\nd\ne\nf\nhidden-4\n", "ok": "fine\n"})
    api.git("mv", "pay.csv", "wages.csv"), api.commit("Rename")
    api.git("mv", "wages.csv", "hr/"), api.git("mv", "hr/old", "public")
    api.commit("Move", {"public": "a\nb\nc\nd\ne\nf\n"})
    api.write({"hr/wages.csv": "hidden-5\n", "new.key": "hidden-6\n"})
    (api.path / "link").symlink_to("hr/wages.csv")
    objects = [api.git("rev-parse", name) for name in ("HEAD:hr/wages.csv", "HEAD:hr")]
    paths = ("hr/wages.csv", "ok/../hr", ".env", "legal/case", "pay.csv", "link")

    async with run_with(await new_context()) as hands:
        read = [
            await hands.ok("git_show", rev=added),
            await hands.ok("git_show"),
            await hands.ok("git_show", path="api/public"),
            await hands.ok("git_diff"),
            await hands.ok("git_diff", base="HEAD~3", head="HEAD~1"),
            await hands.ok("git_log", path="api/public"),
            await hands.ok("git_blame", path="api/public"),
        ]
        assert await hands.ok("git_log", text="hidden") == "No commit matches."
        for tool in ("git_log", "git_show", "git_blame", "git_diff"):
            for path in paths:
                assert (await hands.call(tool, path=f"api/{path}")).status == "denied", path
        for rev in ("HEAD:hr/wages.csv", ":.env", "HEAD^{tree}", *objects):
            assert (await hands.call("git_show", rev=rev)).status == "error", rev
            assert (await hands.call("git_diff", head=rev)).status == "error", rev

    assert "+fine" in read[0]
    assert [text for text in read if any(it in text for it in ("hidden", "hr/", ".csv"))] == []


@pytest.mark.parametrize("guarded", ["hr/pay.csv", ".env"])
async def test_a_guarded_file_stays_out_under_the_names_that_other_branches_give_it(
    make_repo, set_env, new_context, guarded
):
    set_env(GOFER_DENY="read_file(api/hr)")
    api = make_repo("api")
    api.commit("Add", {guarded: "hidden-1\n", "ok": "fine\n"})
    api.git("switch", "-c", "side")
    api.git("mv", guarded, "one"), api.git("mv", "ok", "good"), api.commit("Move")
    api.git("mv", "one", "two"), api.commit("Move again")
    api.commit("Edit", {"two": "hidden-2\n"})
    api.git("switch", "-")

    async with run_with(await new_context()) as hands:
        for path, rev in [("one", "side~2"), ("two", "side")]:
            assert (await hands.call("git_blame", path=f"api/{path}", rev=rev)).status == "denied"
        assert "hidden" not in await hands.ok("git_show", rev="side")
        assert "hidden" not in await hands.ok("git_diff", base="HEAD", head="side")
        assert await hands.ok("git_log", text="hidden", rev="all") == "No commit matches."
        assert "fine" in await hands.ok("git_blame", path="api/good", rev="side")


async def test_nothing_that_the_repository_configures_is_run(api, tmp_path, new_context):
    mark, outside = tmp_path / "ran", tmp_path / "outside"
    outside.write_text("not a commit\n")
    api.commit("Attributes", {".gitattributes": "* diff=x filter=x\n"})
    for key in ("diff.x.textconv", "diff.x.command", "diff.external", "filter.x.clean"):
        api.git("config", key, f"touch {mark}; cat")
    api.git("config", "blame.ignoreRevsFile", str(outside))
    api.git("config", "log.follow", "true")
    api.write({"refund.py": "changed\n"})

    async with run_with(await new_context()) as hands:
        assert "Change refund.py" in await hands.ok("git_log", text="= 5", path="api/refund.py")
        assert "uncommitted" in await hands.ok("git_blame", path="api/refund.py")
        assert "+changed" in await hands.ok("git_diff")
        assert "+RETRIES = 5" in await hands.ok("git_show", rev="fix")

    assert not mark.exists()


async def test_long_output_says_how_to_narrow_it(workspace, new_context):
    lines = "".join(f"line {number} of many\n" for number in range(5000))
    Repo.create(workspace).commit("Grow", {"big.txt": lines, "small.txt": "tiny\n"})

    async with run_with(await new_context()) as hands:
        whole, part = [await hands.ok("git_show", path=path) for path in ("", "small.txt")]
        blame = await hands.ok("git_blame", path="big.txt")
        log = await hands.ok("git_log", limit=1)

    assert len(whole) < 40_000 and whole.endswith("Narrow it with path]")
    assert "+tiny" in part and "big.txt" not in part
    assert "[4,800 more lines: go on with start 201]" in blame
    assert subjects(log) == ["Grow"] and "narrow it by path" in log


@pytest.mark.parametrize("place", [12, 26])
async def test_a_hunk_that_starts_inside_a_private_key_hides_it(make_repo, new_context, place):
    body = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(26)]
    lines = ["-----BEGIN PRIVATE KEY-----", *body[1:], "-----END PRIVATE KEY-----", ""]
    api = make_repo("api", {"key.txt": "\n".join(lines)})
    lines.insert(place + 1, body[0] if place < 26 else "DEBUG = False")
    api.commit("Change", {"key.txt": "\n".join(lines)})

    async with run_with(await new_context()) as agent:
        shown = await agent.ok("git_show")

    assert "[redacted]" in shown and not any(line in shown for line in body)


async def test_the_start_of_a_shallow_clone_is_marked(make_repo, workspace, new_context):
    origin = make_repo("../origin", {"a.py": "x = 1\n"})
    origin.commit("Other", {"z": ""}), origin.clone(workspace / "api", "--depth=1")

    async with run_with(await new_context()) as agent:
        assert "shallow clone starts here" in await agent.ok("git_blame", path="api/a.py")


async def test_a_guarded_file_that_was_deleted_keeps_its_old_name_guarded(
    make_repo, set_env, new_context
):
    set_env(GOFER_DENY="read_file(api/hr)")
    api = make_repo("api", {"pay.txt": "Wages\n", "hr/keep": ""})
    api.git("mv", "pay.txt", "hr"), api.commit("Move"), api.git("rm", "hr/pay.txt")
    api.commit("Drop")

    async with run_with(await new_context()) as agent:
        assert "Wages" not in await agent.ok("git_show", rev="HEAD~2")


async def test_a_call_that_names_two_repositories_is_refused(make_repo, new_context):
    make_repo("api")
    make_repo("web")

    async with run_with(await new_context()) as agent:
        result = await agent.call("git_show", repo="api, web", rev="HEAD")

    assert result.status == "error"
    assert "one repository at a time" in result.text
