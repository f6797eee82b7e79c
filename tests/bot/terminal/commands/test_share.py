import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bot.terminal.app import run
from tests.support.clones import LINES, Origin, edited, stamps
from tests.support.repos import contents, needs

REF = "refs/gofer/wip/left@example.com/laptop"
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def origin(tmp_path):
    return Origin.start(tmp_path)


@pytest.fixture
def left(origin, monkeypatch, set_env):
    set_env(GOFER_SHARE_MACHINE="Laptop")
    clone = origin.laptop("Left")
    monkeypatch.chdir(clone.path / "lib")
    return clone


def shared_files(origin, revision=REF):
    return origin.git("ls-tree", "-r", "--name-only", revision).splitlines()


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_a_snapshot_holds_commits_index_and_working_tree_like_a_stash(gofer, origin, left):
    left.git("checkout", "-q", "-b", "refunds")
    head = left.commit("Unpushed", {"new.py": "committed\n"})
    left.stage({"new.py": "staged\n"}).write({"new.py": "working\n"})
    (left.path / "app.py").unlink()

    ran = gofer("share", "--yes")

    assert ran.out == f"Shared refunds (2 changed files, 1 unpushed commit) on origin as {REF}\n"
    assert origin.git("rev-parse", f"{REF}^1") == head
    assert origin.git("show", f"{REF}^2:new.py", f"{REF}:new.py") == "staged\nworking"
    assert "app.py" not in shared_files(origin)
    assert origin.git("branch", "--format=%(refname:short)") == "main"
    origin.git("fsck", "--strict")


def test_first_use_warns_and_asks_and_later_uses_do_not(gofer, origin, left):
    left.write({"app.py": "mine\n"})

    declined, unattended = gofer("share", stdin="n\n"), gofer("share")

    assert (declined.code, unattended.code, origin.snapshots()) == (1, 2, [])
    assert "Anyone who can read that remote" in declined.err
    assert "may keep deleted objects" in declined.err
    assert "file     app.py" in declined.err
    assert "--yes" in unattended.err
    assert gofer("share", stdin=" Y\r\n").code == 0
    assert (gofer("share").err, origin.snapshots()) == ("", [REF])


def test_consent_does_not_carry_over_to_another_remote(gofer, origin, left, tmp_path):
    gofer("share", "--yes")
    other = Origin.start(tmp_path / "elsewhere")
    left.git("remote", "set-url", "origin", str(other.path))

    assert (gofer("share").code, other.snapshots()) == (2, [])


def test_dry_run_lists_what_would_leave_and_sends_nothing(gofer, origin, left):
    left.commit("Add refunds", {"refunds.py": "x\n"})
    left.write({"app.py": "mine\n", "notes.txt": "x"}).git("rm", "-q", "lib/two.py")
    before = contents(origin.path)

    assert gofer("share", "--dry-run").out.splitlines()[1:] == [
        "  commit   Add refunds",
        "  file     app.py",
        "  file     refunds.py",
        "  deleted  lib/two.py",
        "Not sent: 1 untracked file; see --untracked.",
    ]
    assert contents(origin.path) == before
    assert gofer("share").code == 2


def test_stop_deletes_the_ref_and_the_consent(gofer, origin, left):
    gofer("share", "--yes")

    assert gofer("share", "--stop").out == "Deleted your snapshot on origin.\n"
    assert origin.snapshots() == []
    assert gofer("share", "--stop").out == "You have no snapshot on origin.\n"
    assert gofer("share").code == 2


@pytest.mark.parametrize("index", ["--index-version=4", "--split-index"])
def test_nothing_in_the_repository_changes_even_with_a_stale_index(gofer, left, index):
    left.write({"app.py": "stashed\n"}).git("stash")
    left.git("config", "core.splitIndex", str(index == "--split-index"))
    left.git("config", "--add", "remote.origin.fetch", "+refs/gofer/wip/*:refs/gofer/wip/*")
    left.stage({"app.py": "staged\n"}).git("update-index", index)
    left.write({"lib/one.py": "working\n", "new.txt": "new\n"})
    os.utime(left.path / "lib/two.py", (1, 1))
    before = contents(left.path), stamps(left.path)

    assert gofer("share", "--yes", "--untracked").code == 0
    assert (contents(left.path), stamps(left.path)) == before


def test_a_conflicted_rebase_is_shared_and_left_alone(gofer, origin, left):
    left.commit("Theirs", {"app.py": edited(at3="theirs")})
    left.git("checkout", "-q", "-b", "topic", "HEAD^")
    left.commit("Mine", {"app.py": edited(at3="mine")})
    left.git("rebase", "main", check=False)
    before = contents(left.path)

    assert gofer("share", "--yes").out.startswith("Shared topic")
    assert "<<<<<<<" in origin.git("show", f"{REF}:app.py")
    assert contents(left.path) == before


def test_an_edit_in_the_instant_of_staging_is_not_missed(gofer, origin, left):
    left.git("config", "core.trustctime", "false")
    file = left.path / "app.py"
    file.write_text("aaaa\n"), os.utime(file, (1000, 1000)), left.stage()
    file.write_text("bbbb\n"), os.utime(file, (1000, 1000))
    os.utime(left.path / ".git/index", (1000, 1000))

    gofer("share", "--yes")

    assert origin.git("show", f"{REF}:app.py") == "bbbb"


def test_untracked_files_need_the_flag_and_ignored_ones_never_leave(gofer, origin, left):
    left.write({".gitignore": "*.log\n", ":notes.txt": "new", "a.log": "quiet", "b.log": "forced"})
    left.git("add", "-f", "b.log")

    gofer("share", "--yes")
    assert ":notes.txt" not in shared_files(origin)
    ran = gofer("share", "--untracked")

    assert ":notes.txt" in shared_files(origin)
    assert "Left out: b.log (ignored by git)" in ran.out
    assert not origin.holds("quiet")
    assert not origin.holds("forced")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_with_a_secret_stays_as_the_remote_has_it(gofer, origin, left, encoding):
    left.write({"app.py": f"key = '{TOKEN}'\n".encode(encoding), "lib/one.py": "fine\n"})

    ran = gofer("share", "--yes")

    assert "Left out: app.py (secret: GitHub token)" in ran.out
    assert origin.git("diff", "--name-only", "main", REF) == "lib/one.py"
    assert TOKEN not in ran.out + ran.err


def test_a_file_with_a_secrets_name_leaves_only_if_tracked_and_harmless(gofer, origin, left):
    left.stage({".npmrc": "fund=false\n", ".env.ci": "PORT=1\n"})
    left.write({".env.ci": "DB_PASS=plum\n", ".env.local": "PORT=2\n"})

    gofer("share", "--yes")

    assert origin.git("show", f"{REF}:.npmrc") == "fund=false"
    assert not origin.holds("plum") and not origin.holds("PORT=2")


def test_a_secret_in_the_index_alone_does_not_leave(gofer, origin, left):
    left.stage({"app.py": TOKEN, ".env": "PLAIN=looking"}).write({"app.py": "cleaned up\n"})

    ran = gofer("share", "--yes")

    assert "Left out: .env (named like a file of secrets)" in ran.out
    assert origin.git("show", f"{REF}:app.py") == "cleaned up"
    assert not origin.holds(TOKEN)
    assert not origin.holds("PLAIN=looking")


@pytest.mark.parametrize("where", ["file", "removed file", "message", "merge"])
def test_unpushed_commits_with_a_secret_stay_and_their_other_work_goes(gofer, origin, left, where):
    if where == "merge":
        left.git("checkout", "-q", "-b", "side"), left.commit("Side", {"side.py": "x"})
        left.git("checkout", "-q", "main")
        left.git("merge", "--no-ff", "--no-commit", "side")
    left.commit(*((TOKEN, {}) if where == "message" else ("Oops", {"key.py": TOKEN})))
    if where == "removed file":
        left.git("rm", "-q", "key.py")
    left.commit("Work", {"work.py": "good\n"})

    ran = gofer("share", "--yes")

    assert "unpushed commits, for a file left out" in ran.out
    assert not origin.holds(TOKEN)
    assert origin.git("show", f"{REF}^1:work.py") == "good"
    assert origin.git("rev-parse", f"{REF}^1^") == origin.git("rev-parse", "main")


def test_a_secret_that_was_taken_off_the_remote_is_not_pushed_back(gofer, origin, left):
    start = origin.git("rev-parse", "main")
    left.commit("Oops", {"key.py": TOKEN}), left.git("push", "-q")
    rewritten = origin.git("commit-tree", "-p", start, "-m", "Rewritten", f"{start}^{{tree}}")
    origin.git("update-ref", "refs/heads/main", rewritten), origin.git("gc", "-q", "--prune=now")
    before = contents(left.path)

    assert gofer("share", "--yes").code == 0
    assert not origin.holds(TOKEN)
    assert origin.git("merge-base", "main", REF) == start
    assert contents(left.path) == before


def test_large_files_are_left_out_and_named(gofer, origin, left, set_env):
    set_env(GOFER_SHARE_FILE_MEGABYTES=0.001)
    left.commit("Data", {"committed.bin": "c" * 1001})
    left.stage({"staged.bin": "s" * 1001}).write({"app.py": "w" * 1001, "lib/one.py": "k" * 1000})

    ran = gofer("share", "--yes")

    for name in ("app.py", "committed.bin", "staged.bin"):
        assert f"Left out: {name} (over GOFER_SHARE_FILE_MEGABYTES)" in ran.out
    assert origin.git("diff", "--name-only", "main", REF) == "lib/one.py"


def test_no_hook_runs_and_no_tag_follows(gofer, origin, left, tmp_path):
    for hook in ("pre-push", "post-index-change", "reference-transaction", "fsmonitor"):
        script(left.path / ".git/hooks" / hook, f"touch {tmp_path}/ran")
    left.commit("Unpushed"), left.git("tag", "-a", "-m", "Private", "private")
    left.write({"app.py": "mine\n"})
    left.git("config", "push.followTags", "true")
    left.git("config", "core.fsmonitor", ".git/hooks/fsmonitor")
    (tmp_path / "ran").unlink()

    assert gofer("share", "--yes").code == 0
    assert origin.git("tag") == ""
    assert not (tmp_path / "ran").exists()


def test_a_file_that_a_filter_encrypts_leaves_encrypted(gofer, origin, left):
    left.git("config", "filter.crypt.clean", "tr a-z n-za-m")
    left.write({".git/info/attributes": "app.py filter=crypt\n", "app.py": "confidential\n"})

    gofer("share", "--yes")

    assert origin.git("show", f"{REF}:app.py") == "pbasvqragvny"


def test_a_file_stays_whose_filter_is_not_set_up(gofer, origin, left):
    left.write({".git/info/attributes": "app.py filter=git-crypt\n", "app.py": "confidential\n"})

    ran = gofer("share", "--yes")

    assert "Left out: app.py (its filter git-crypt is not set up here)" in ran.out
    assert origin.snapshots() == [REF] and not origin.holds("confidential")


def test_nothing_leaves_in_clear_when_a_filter_fails(gofer, origin, left):
    left.git("config", "filter.crypt.clean", "false")
    left.write({".git/info/attributes": "app.py filter=crypt\n", "app.py": "confidential\n"})

    assert gofer("share", "--yes").code == 1
    assert not origin.holds("confidential")


def test_line_endings_that_nobody_edited_are_not_shared_as_a_change(gofer, origin, left):
    left.commit("Add it", {"run.bat": "one\r\ntwo\r\n"})
    left.write({".git/info/attributes": "*.bat text eol=crlf\n", "app.py": "edited\n"})
    os.utime(left.path / "run.bat", (0, 0))

    gofer("share", "--yes")

    assert origin.git("diff", "--name-only", f"{REF}^", REF) == "app.py"


@needs("git-lfs")
def test_content_in_git_lfs_goes_with_its_pointer_unless_it_holds_a_secret(gofer, origin, left):
    left.git("lfs", "install", "--local", "--skip-repo")
    left.write({".gitattributes": "*.csv filter=lfs\n", "a.csv": "1,2\n", "b.csv": f"{TOKEN}\n"})

    ran = gofer("share", "--yes", "--untracked")

    assert origin.git("show", f"{REF}:a.csv").startswith("version https://git-lfs")
    assert list(contents(origin.path / "lfs/objects").values()) == [b"1,2\n"]
    assert "Left out: b.csv (secret" in ran.out


def test_files_and_folders_that_swapped_places_are_shared(gofer, origin, left, monkeypatch):
    monkeypatch.chdir(left.path)
    left.commit("Unpushed", {"lib/three.py": "x"})
    (left.path / "lib").rename(left.path / "moved")
    (left.path / "lib").symlink_to("moved")
    (left.path / "app.py").unlink()
    left.write({"app.py/main.py": LINES})

    assert gofer("share", "--yes", "--untracked").code == 0
    assert shared_files(origin)[:3] == ["app.py/main.py", "lib", "moved/one.py"]


def test_a_linked_worktree_of_a_sparse_sha256_clone_is_shared(gofer, tmp_path, monkeypatch):
    origin = Origin.start(tmp_path / "new", init=["--object-format=sha256"])
    clone = origin.laptop("Left")
    clone.git("worktree", "add", "-q", "-b", "topic", "../linked")
    clone.path = clone.path.with_name("linked")
    clone.git("sparse-checkout", "set", "--sparse-index", "docs")
    monkeypatch.chdir(clone.write({"app.py": "mine\n"}).path)

    assert gofer("share", "--yes").out.startswith("Shared topic (1 changed file)")
    assert origin.git("diff", "--name-only", "main", *origin.snapshots()) == "app.py"


@pytest.mark.parametrize(
    ("command", "arguments", "code", "advice"),
    [
        ("remote remove origin", [], 2, "no remote to share through"),
        ("config --unset user.email", [], 2, "Set user.name and user.email"),
        ("checkout -q --orphan fresh", [], 2, "no commit yet"),
        ("remote set-url origin /no/such/remote.git", [], 1, "Cannot reach origin"),
        ("status", ["--remote", "fork"], 2, "choose one of its remotes: origin"),
        ("status", ["--stop", "--watch"], 2, "only one of"),
    ],
)
def test_what_cannot_be_shared_says_why(gofer, left, command, arguments, code, advice):
    left.git(*command.split())

    ran = gofer("share", "--yes", *arguments)

    assert (ran.code, ran.out) == (code, "")
    assert advice in ran.err


def test_outside_a_repository_it_says_where_to_run(gofer):
    assert "inside the working tree" in gofer("share").err


def test_a_remote_that_refuses_the_ref_is_not_a_success(gofer, origin, left):
    script(origin.path / "hooks/pre-receive", "exit 1")

    ran = gofer("share", "--yes")

    assert ran.code == 1
    assert "refused the snapshot (pre-receive hook declined)" in ran.err


@pytest.mark.parametrize("ending", ["--stop", "SIGTERM"])
def test_watch_follows_edits_through_an_outage_until_it_is_ended(
    gofer, origin, left, tmp_path, ending
):
    (tmp_path / "temp").mkdir()
    env = {
        "GOFER_SHARE_SECONDS": "0.05",
        "TMPDIR": str(tmp_path / "temp"),
        "PYTHONPATH": str(Path(__file__).parents[4]),
    }
    command = [sys.executable, "-c", "from bot.terminal.app import main; main()"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [*command, "share", "-y", "--watch"], env=os.environ | env, **pipes
    ) as watch:

        def wait_for(words):
            assert any(words in line for line in watch.stdout)

        try:
            wait_for("Watching")
            away = origin.path.rename(tmp_path / "away")
            (tmp_path / "draft").write_text("later\n")
            (tmp_path / "draft").replace(left.path / "app.py")
            wait_for("will try again")
            away.rename(origin.path)
            wait_for("Shared main (1 changed file)")
            assert origin.git("show", f"{REF}:app.py") == "later"
            gofer("share", "--stop") if ending == "--stop" else watch.send_signal(signal.SIGTERM)
            assert watch.wait(60) == (0 if ending == "--stop" else 130)
        finally:
            watch.kill()
    assert origin.snapshots() == ([] if ending == "--stop" else [REF])
    assert list((tmp_path / "temp").iterdir()) == []


def test_with_standard_input_closed_nothing_is_shared(origin, left, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)

    assert (run(["share"]), origin.snapshots()) == (2, [])
    assert "--yes" in capsys.readouterr().err
