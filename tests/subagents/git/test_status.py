import asyncio
import os
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from subagents.errands.git_status import ERRAND, StatusRequest
from subagents.git.command import script
from tests.support.repos import Repo

LINES = "".join(f"line {number}\n" for number in range(20))

has_reftable = pytest.mark.reftable


def counts(status):
    return status.staged, status.unstaged, status.untracked, status.conflicts, status.stashes


def busy(repo):
    """A stash, a staged rename and edit, an edit on top, a binary file and an untracked folder."""
    repo.commit("Añadir más", {"old.txt": LINES, "both.txt": "a\n", "logo.png": b"\0one"})
    repo.write({"both.txt": "stashed\n"}).git("stash", "-q")
    repo.git("mv", "old.txt", "new\n# stash 9.txt")
    repo.stage({"both.txt": "a\nb\n"})
    repo.write({"both.txt": "b\nc\nd\n", "logo.png": b"\0two", "tmp/1": "", "tmp/2": ""})
    return repo


def diverged(repo):
    """`main` and `side` both change the README; `side` has one more commit."""
    repo.git("switch", "-qc", "side")
    repo.commit("Side", {"README.md": "side\n"})
    repo.commit("More", {"more.txt": "more\n"})
    repo.git("switch", "-q", "main")
    repo.commit("First", {"README.md": "first\n"})
    repo.commit("Main", {"README.md": "main\n"})
    return repo


@pytest.mark.parametrize("init", [(), ("--object-format=sha256",)])
async def test_counts_and_lines_are_those_of_git(make_repo, statuses, init):
    api = busy(make_repo("api", init=init))

    status = (await statuses())["api"]

    assert counts(status) == (2, 2, 1, 0, 1)
    assert (status.insertions, status.deletions, status.changed_files) == (3, 1, 3)
    assert status.head == api.git("rev-parse", "HEAD")
    assert [commit.subject for commit in status.commits] == ["Añadir más", "Start"]


async def test_the_users_config_and_locale_change_nothing(make_repo, statuses, set_env, tmp_path):
    api = busy(make_repo("api"))
    expected = await statuses()
    for setting in [
        "color.ui=always",
        "color.status=always",
        "core.pager=false",
        "log.showSignature=true",
        "status.showUntrackedFiles=no",
        "status.short=true",
        "status.renames=false",
        "diff.renames=false",
        "diff.noprefix=true",
        "diff.orderFile=missing",
        "format.pretty=oneline",
        "log.decorate=full",
        "log.date=relative",
        "i18n.logOutputEncoding=latin1",
        "status.aheadBehind=false",
        "core.abbrev=5",
    ]:
        api.git("config", "--global", *setting.split("="))
    set_env(LC_ALL="de_DE.UTF-8", LANGUAGE="de", GIT_DIR=tmp_path, GIT_INDEX_FILE=tmp_path / "x")

    assert await statuses() == expected


async def test_before_the_first_commit(make_repo, statuses):
    make_repo("new", commit=False).stage({"a.txt": "1\n2\n"})

    status = (await statuses())["new"]

    assert (status.branch, status.head, status.commits, status.error) == ("main", None, (), None)
    assert (status.staged, status.insertions) == (1, 2)


async def test_detached_head_has_no_branch_but_a_branch_may_have_that_name(make_repo, statuses):
    make_repo("api").git("switch", "-q", "--detach")
    make_repo("odd").git("switch", "-qc", "(detached)")

    found = await statuses()

    assert (found["api"].branch, found["odd"].branch) == (None, "(detached)")


@pytest.mark.parametrize(
    ("command", "operation", "conflicts"),
    [
        ("merge side", "merge", 1),
        ("rebase side", "rebase", 1),
        ("rebase --apply side", "rebase", 1),
        ("cherry-pick side~1", "cherry-pick", 1),
        ("revert --no-edit HEAD~1", "revert", 1),
        ("am", "am", 0),
        ("bisect start", "bisect", 0),
    ],
)
@pytest.mark.parametrize("init", [(), pytest.param(("--ref-format=reftable",), marks=has_reftable)])
async def test_an_operation_in_progress(make_repo, statuses, init, command, operation, conflicts):
    api = diverged(make_repo("api", init=init))
    patch = api.git("format-patch", "--stdout", "-1", "side~1")
    api.git(*command.split(), check=False, stdin=patch.encode())

    status = (await statuses())["api"]

    assert (status.operation, status.conflicts, status.state) == (operation, conflicts, "blocked")


@has_reftable
async def test_a_branch_named_like_an_operation_is_none(make_repo, statuses):
    make_repo("api", init=["--ref-format=reftable"]).git("branch", "CHERRY_PICK_HEAD")

    assert (await statuses())["api"].state == "clean"


async def test_a_series_paused_between_commits_is_still_a_cherry_pick(make_repo, statuses):
    api = diverged(make_repo("api"))
    api.git("cherry-pick", "main..side", check=False)
    api.commit("Resolved", {"README.md": "both\n"})

    assert (await statuses())["api"].operation == "cherry-pick"


async def test_ahead_behind_and_an_upstream_that_is_gone(make_repo, statuses, workspace):
    origin = make_repo("../origin")
    api = origin.clone(workspace / "api")
    origin.commit("Theirs"), api.commit("One"), api.commit("Two")
    api.git("fetch", "-q")
    os.utime(api.path / ".git/FETCH_HEAD", (1e9, 1e9))

    status = (await statuses())["api"]
    assert (status.upstream, status.ahead, status.behind) == ("origin/main", 2, 1)
    assert status.fetched_at == datetime.fromtimestamp(1e9, UTC)

    api.git("update-ref", "-d", "refs/remotes/origin/main")
    status = (await statuses())["api"]
    assert (status.upstream, status.ahead, status.behind) == ("origin/main", None, None)
    assert status.state == "changed"


async def test_worktrees_bare_and_shallow_clones(make_repo, statuses, workspace):
    api = diverged(make_repo("api"))
    api.clone(workspace / "bare.git", "--bare"), api.clone(workspace / "shallow", "--depth=1")
    api.git("worktree", "add", "-q", "../linked", "side")
    Repo(workspace / "linked").git("merge", "main", check=False)

    found = await statuses()

    assert (found["api"].operation, found["linked"].operation) == (None, "merge")
    assert (found["bare.git"].bare, found["bare.git"].branch) == (True, "main")
    assert found["bare.git"].commits == found["api"].commits
    assert len(found["shallow"].commits) == 1
    assert "shallow" in found["shallow"].notes[0]


async def test_a_changed_submodule_counts_in_its_parent_and_by_itself(make_repo, statuses):
    app = make_repo("app")
    app.git("submodule", "add", "-q", str(make_repo("../lib").path), "lib")
    app.commit("Add lib")
    app.write({"lib/README.md": "edited\n"})

    found = await statuses()

    assert {name: status.unstaged for name, status in found.items()} == {"app": 1, "app/lib": 1}


async def test_any_name_is_read(make_repo, statuses):
    names = ["a b", 'it\'s "x"', "line\nbreak", "-rf", "日本語", "$(id);*", "a:b/c"]
    for name in [*names, os.fsdecode(b"caf\xe9")]:
        make_repo(name).write({name: "new"})

    found = await statuses()

    assert sorted(found) == sorted([*names, "caf\\xe9"])
    assert {status.untracked for status in found.values()} == {1}


async def test_a_stale_lock_is_mentioned_and_left(make_repo, statuses):
    api = make_repo("api").write({".git/index.lock": "", "README.md": "x\n"})

    status = (await statuses())["api"]

    assert status.unstaged == 1
    assert "index.lock" in status.notes[0]
    assert (api.path / ".git/index.lock").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda git: (git / "HEAD").write_text("garbage"),
        lambda git: (git / "index").write_text("garbage"),
        lambda git: (git / "config").write_text("[broken"),
        lambda git: (git / "refs/heads/main").write_text(""),
        lambda git: (git / "refs/heads/main").write_text("1" * 40),
        lambda git: (git / "refs/heads/main").unlink(),
        lambda git: [shutil.rmtree(folder) for folder in git.glob("objects/??")],
        lambda git: (shutil.rmtree(git), git.write_text("gitdir: /nowhere/at/all")),
        lambda git: (shutil.rmtree(git), git.symlink_to(".git")),
    ],
)
async def test_a_damaged_repository_is_an_error_and_hides_no_other(
    make_repo, statuses, tmp_path, damage
):
    make_repo("outer")
    damage(make_repo("outer/inner").path / ".git")
    make_repo("fine")

    found = await statuses()

    broken = found["outer/inner"]
    assert (broken.state, broken.head, broken.staged) == ("error", None, None)
    assert str(tmp_path) not in broken.error
    assert found["fine"].state == "clean"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
async def test_dubious_ownership_names_the_fix(make_repo, statuses):
    api = make_repo("api")
    os.chown(api.path, 12345, 12345)
    assert "safe.directory" in (await statuses())["api"].error

    api.git("config", "--global", "safe.directory", str(api.path))
    assert (await statuses())["api"].state == "clean"


async def test_a_repository_that_hangs_is_given_up_with_no_process_left(
    make_repo, statuses, set_env
):
    index = make_repo("stuck").path / ".git/index"
    index.unlink(), os.mkfifo(index)
    make_repo("fine")
    set_env(GOFER_GIT_TIMEOUT=2)

    found = await statuses()

    assert "no answer in 2 s" in found["stuck"].error
    assert found["fine"].state == "clean"
    # A killed git takes a moment to go. One that lived would read on while a writer is open.
    with pytest.raises(OSError, match=r"No such device|not configured"):
        for _ in range(100):
            os.open(index, os.O_WRONLY | os.O_NONBLOCK)
            await asyncio.sleep(0.1)


async def test_a_running_engine_sees_every_change(make_repo, new_context):
    api = diverged(make_repo("api"))
    context = await new_context()

    async def subjects():
        [status] = (await ERRAND.run(context, StatusRequest())).result.repos
        return [commit.subject for commit in status.commits]

    assert await subjects() == await subjects() == ["Main", "First", "Start"]
    api.commit("Next")
    assert await subjects() == ["Next", "Main", "First"]
    api.git("switch", "-q", "--orphan", "empty")
    assert await subjects() == []


def test_the_script_runs_by_hand(make_repo):
    make_repo("-api").write({"README.md": "one\ntwo\n"})

    printed = subprocess.check_output([script("git-status.sh"), "-api"], text=True)

    assert "# branch.head main\n" in printed
    assert "2 insertions(+), 1 deletion(-)" in printed


@pytest.mark.parametrize(
    "names",
    [["a  b ", "*", ":x", "-rf", "$(id)"], ['"quoted"', "plain"], [f"{n}" for n in range(60)]],
)
async def test_lines_are_counted_in_files_of_any_name_and_number(names, make_repo, statuses):
    api = make_repo("api", dict.fromkeys([*names, "untouched"], "one\n"))
    api.write(dict.fromkeys(names, "one\ntwo\n"))

    status = (await statuses())["api"]

    assert (status.insertions, status.changed_files) == (len(names), len(names))
