"""What is pushed is what the person's own git would commit: with real git-crypt and git-lfs."""

import os
import re
import shutil

import pytest

from subagents.conversations.upkeep.round import expire_at_terminal
from tests.support.mirrors import mirror_of
from tests.support.projects import configure, push_to
from tests.support.pushing import OPEN, change, differs, only_pull, shell, write
from tests.support.repos import Repo, needs

pytestmark = pytest.mark.usefixtures("open_profile", "writing")

VAULT = {".gitattributes": "vault/** filter=git-crypt diff=git-crypt\n"}
LFS = {".gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n"}
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"


def holds(project, text):
    return text in project.repo.git("cat-file", "--batch-all-objects", "--batch")


@pytest.fixture
def unlocked(on_github, mine):
    """A checkout with git-crypt's key, whose vault is on the forge, encrypted."""
    mine.git("crypt", "init")
    mine.commit("Add the vault", VAULT | {"vault/prices.csv": "tea,confidential\n"})
    on_github.repo.git("pull", "-q", str(mine.path), "main")
    assert not holds(on_github, "confidential")
    return mine


@needs("git-crypt")
@pytest.mark.parametrize("evasion", [[], [write(".gitattributes", "\n")]])
async def test_an_edit_under_git_crypt_is_not_pushed_and_the_reply_says_why(
    on_github, unlocked, turn, evasion
):
    edit = "edit_file", {"path": "api/vault/prices.csv", "old": "tea", "new": "coffee"}
    read = "read_file", {"path": "api/.gitattributes"}

    said = await turn(edit, change(3, "up()"), read, *evasion, OPEN)

    reason = r"vault/prices.csv \(.* the filter git-crypt"
    assert re.search(reason, said) and re.search(reason, turn.person.asked[0].detail)
    assert "vault/prices.csv" not in differs(on_github, only_pull(on_github)[1])
    assert not holds(on_github, "confidential")


@needs("git-crypt")
async def test_a_file_under_git_crypt_that_was_only_touched_is_not_pushed(
    on_github, unlocked, turn
):
    os.utime(unlocked.path / "vault/prices.csv", (0, 0))
    unlocked.write({"notes.txt": "mine\n"})

    await turn(OPEN)

    assert differs(on_github, only_pull(on_github)[1]) == ["notes.txt"]
    assert not holds(on_github, "confidential")


@needs("git-crypt")
async def test_what_its_owner_committed_under_git_crypt_goes_encrypted(on_github, unlocked, turn):
    unlocked.commit("Raise it", {"vault/prices.csv": "coffee,confidential\n"})

    await turn(OPEN)

    assert differs(on_github, only_pull(on_github)[1]) == ["vault/prices.csv"]
    assert not holds(on_github, "confidential")


async def test_on_a_mirror_a_new_filtered_file_is_in_no_push_or_patch_and_is_kept(
    on_github, turn, new_context
):
    push_to(on_github, "main", VAULT)
    await mirror_of((await new_context()).engine, on_github.url)

    await turn(write("vault/new.csv", "confidential\n"))
    assert "vault/new.csv (any change needs" in " ".join(turn.agent.context.span.notices)
    assert "vault/new.csv (any change needs" in await turn(OPEN)
    await turn(change(3, "up()"))
    assert b"confidential" not in turn.agent.patches["api.patch"]
    await turn(OPEN)

    assert differs(on_github, only_pull(on_github)[1]) == ["app.py"]
    assert "confidential" in await turn(("read_file", {"path": "api/vault/new.csv"}))


async def test_a_filter_holds_for_a_file_that_was_written_before_its_attribute(github, turn):
    await turn(write("vault/new.csv", "confidential\n"))

    await turn(write(".gitattributes", VAULT[".gitattributes"]), OPEN)

    assert differs(github, only_pull(github)[1]) == [".gitattributes"]


async def test_reverting_a_commit_brings_back_its_encrypted_file(on_github, turn, new_context):
    push_to(on_github, "main", VAULT | {"vault/a": b"\0GITCRYPT\0one"})
    bad = push_to(on_github, "main", {"vault/a": b"\0GITCRYPT\0two"})
    await mirror_of((await new_context()).engine, on_github.url)

    await turn(("revert_commit", {"commit": bad}), OPEN)

    assert on_github.repo.git("show", f"{only_pull(on_github)[1]}:vault/a").endswith("one")


@pytest.mark.parametrize(("program", "stored"), [("tr a-z A-Z", "LOUD"), ("false", None)])
async def test_the_operators_own_filter_runs_and_a_failing_one_pushes_nothing_raw(
    on_github, mine, turn, program, stored
):
    mine.git("config", "--global", "filter.shout.clean", program)
    mine.write({".git/info/attributes": "*.txt filter=shout\n"})

    said = await turn(write("a.txt", "loud\n"), change(3, "up()"), OPEN)

    shown = on_github.repo.git("show", f"{only_pull(on_github)[1]}:a.txt", check=False)
    assert (shown or None) == stored
    assert ("a.txt (its filter shout failed" in said) == (stored is None)


@pytest.mark.parametrize("content", ["one\r\ntwo\r\n", "mixed\r\nendings\n"])
@pytest.mark.parametrize("where", ["mirror", "checkout"])
async def test_line_endings_that_nobody_edited_stay(
    on_github, turn, new_context, workspace, content, where
):
    push_to(on_github, "main", {"gradlew.bat": content})
    on_github.repo.write({".gitattributes": "*.bat text eol=crlf\n"})
    on_github.repo.git("add", ".gitattributes")
    on_github.repo.git("commit", "-m", "Say how lines end")
    if where == "mirror":
        await mirror_of((await new_context()).engine, on_github.url)
        await turn(change(3, "up()"))
        [file] = (await new_context()).settings.home.glob("work/*/trees/api/gradlew.bat")
    else:
        mine = on_github.repo.clone(workspace / "api").write({"app.py": "up()\n"})
        mine.git("remote", "set-url", "origin", on_github.url)
        file = mine.path / "gradlew.bat"
    os.utime(file, (1, 1))

    await turn(OPEN)

    assert differs(on_github, only_pull(on_github)[1]) == ["app.py"]


async def test_an_edited_file_gets_the_line_endings_that_its_attributes_ask_for(github, turn):
    files = {".gitattributes": "*.bat text eol=crlf\n", "run.bat": "one\r\ntwo\r\n"}

    await turn(*(write(*file) for file in files.items()), OPEN)

    assert github.repo.git("show", f"{only_pull(github)[1]}:run.bat") == "one\ntwo"


def content_on_forge(project, head, path, folder):
    """What a colleague with git-lfs gets."""
    project.repo.git("clone", "-q", "-b", head, project._signed_in, str(folder))
    colleague = Repo(folder)
    colleague.git("lfs", "install", "--local")
    colleague.git("lfs", "pull")
    return (folder / path).read_text()


@needs("git-lfs")
@pytest.mark.parametrize("where", ["mirror", "checkout", "unpushed commit"])
async def test_a_file_in_git_lfs_goes_as_a_pointer_with_its_content(
    on_gitea, turn, new_context, workspace, tmp_path, where
):
    push_to(on_gitea, "main", LFS)
    if where == "mirror":
        await mirror_of((await new_context()).engine, on_gitea.url)
    else:
        mine = on_gitea.repo.clone(workspace / "api")
        mine.git("remote", "set-url", "origin", on_gitea.url)
        mine.git("lfs", "install", "--local", "--skip-repo")
    if where == "unpushed commit":
        mine.git("config", "lfs.storage", str(tmp_path / "store"))
        mine.commit("Add the logo", {"logo.psd": "layers\n"})
    else:
        await turn(write("logo.psd", "layers\n"))

    await turn(OPEN)

    _, head = only_pull(on_gitea)
    assert on_gitea.repo.git("show", f"{head}:logo.psd").startswith("version https://git-lfs")
    assert content_on_forge(on_gitea, head, "logo.psd", tmp_path / "colleague") == "layers\n"


@needs("git-lfs")
@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"logo.psd": "layers\n"}, "Cannot upload logo.psd to Git LFS"),
        ({"logo.psd": f"ghp_{'a1' * 18}\n"}, "logo.psd seems to hold a secret"),
        ({"logo.psd": "x\n", ".lfsconfig": "[lfs]\nurl = https://127.0.0.1:1/\n"}, "LFS server"),
    ],
)
async def test_no_pointer_is_pushed_whose_content_cannot_go(github, turn, files, reason):
    said = await turn(*(write(*file) for file in (LFS | files).items()), OPEN)

    assert reason in said and github.branches() == ["main"]


@needs("git-lfs")
async def test_a_patch_names_the_files_in_git_lfs_that_it_lacks(github, turn):
    configure(write=False)

    await turn(write("logo.psd", "layers\n"), write(".gitattributes", LFS[".gitattributes"]))

    assert b"logo.psd" not in turn.agent.patches["api.patch"]
    assert "only a pull request has logo.psd" in " ".join(turn.agent.context.span.notices)


async def test_without_git_lfs_its_files_are_left_out(github, turn, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "git-lfs" else which(name))

    said = await turn(write(".gitattributes", LFS[".gitattributes"]), write("logo.psd", "x"), OPEN)

    assert "logo.psd (it belongs in Git LFS, and git-lfs is not installed" in said
    assert differs(github, only_pull(github)[1]) == [".gitattributes"]


async def test_an_edit_of_a_pointer_does_not_replace_the_content(on_github, turn, new_context):
    push_to(on_github, "main", LFS | {"logo.psd": POINTER})
    await mirror_of((await new_context()).engine, on_github.url)
    edit = "edit_file", {"path": "api/logo.psd", "old": "size 9\n", "new": "size 9\nmore\n"}

    assert "logo.psd (what was edited is its Git LFS pointer" in await turn(edit, OPEN)


async def test_the_shells_stash_outlasts_a_push_and_a_change_of_branch(sandbox, github, turn):
    await turn(write("idea.txt", "for later\n"), shell("stash -u"))
    await turn(("work_on", {"ref": "main~0"}))
    await turn(change(3, "up()"), OPEN)

    await turn(shell("stash pop"), OPEN)

    assert differs(github, only_pull(github)[1]) == ["app.py", "idea.txt"]


async def test_the_stash_and_the_files_left_out_outlast_the_checkout(
    sandbox, github, turn, new_context, set_env
):
    await turn(write("idea.txt", "for later\n"), shell("stash -u"))
    await turn(write(".gitattributes", VAULT[".gitattributes"]), write("vault/new.csv", "kept\n"))
    set_env(GOFER_CHECKOUT_DAYS=1e-9)
    engine = (await new_context()).engine

    await expire_at_terminal(engine)

    [saved] = engine.settings.home.glob("patches/*-leftovers")
    github.repo.git("apply", saved / "stash-0.patch")
    assert (github.repo.path / "idea.txt").read_text() == "for later\n"
    assert (saved / "files/vault/new.csv").read_text() == "kept\n"
    assert not any(engine.settings.home.glob("work/*/trees/api"))


@needs("git-crypt")
@pytest.mark.parametrize("is_staged", [True, False])
async def test_moving_a_file_out_of_the_vault_neither_opens_nor_loses_it(
    on_github, unlocked, turn, is_staged
):
    if is_staged:
        unlocked.git("mv", "vault", "open")
    else:
        (unlocked.path / "vault").rename(unlocked.path / "open")
    unlocked.write({"notes.txt": "mine\n"})

    await turn(OPEN)

    files = on_github.repo.git("ls-tree", "-r", "--name-only", only_pull(on_github)[1])
    assert files.count("prices.csv") == 1 and not holds(on_github, "confidential")


async def test_a_move_whose_new_half_is_left_out_deletes_nothing(
    sandbox, on_github, turn, new_context
):
    push_to(on_github, "main", VAULT | {"vault/old.csv": b"\0GITCRYPT\0one", "gone": ""})
    await mirror_of((await new_context()).engine, on_github.url)
    await turn(shell("mv vault/old.csv vault/new.csv"), shell("rm gone"))

    assert "vault/old.csv (its deletion may be half of a move" in await turn(OPEN)
    assert differs(on_github, only_pull(on_github)[1]) == ["gone"]


@pytest.mark.parametrize("where", ["mirror", "checkout"])
async def test_a_file_that_is_no_longer_tracked_is_pushed_as_deleted(
    sandbox, on_github, turn, new_context, workspace, where
):
    push_to(on_github, "main", {"local.cfg": "shared\n"})
    if where == "mirror":
        await mirror_of((await new_context()).engine, on_github.url)
        await turn(write(".gitignore", "local.cfg\n"), shell("rm --cached local.cfg"))
    else:
        mine = on_github.repo.clone(workspace / "api")
        mine.git("remote", "set-url", "origin", on_github.url)
        mine.git("rm", "--cached", "local.cfg")
        mine.write({".gitignore": "local.cfg\n", "local.cfg": "confidential\n"})

    await turn(OPEN)

    changes = on_github.repo.git("diff", "--name-status", "main", only_pull(on_github)[1])
    assert changes == "A\t.gitignore\nD\tlocal.cfg"


async def test_the_shell_cannot_commit_past_the_operators_filter(sandbox, on_github, mine, turn):
    mine.git("config", "--global", "filter.enc.clean", "base64")
    mine.commit("Add the vault", {".gitattributes": "*.csv filter=enc\n", "a.csv": "confidential"})
    os.utime(mine.path / "a.csv", (0, 0))

    said = await turn(change(3, "up()"), shell("commit -qam Edit"))

    assert "This filter cannot run in the sandbox" in said
    assert "confidential" not in mine.git("cat-file", "--batch-all-objects", "--batch")


@needs("git-lfs")
async def test_the_shell_commits_a_file_in_git_lfs_as_a_pointer(sandbox, on_github, mine, turn):
    mine.git("lfs", "install", "--skip-repo")
    mine.commit("Use LFS", LFS)

    await turn(write("logo.psd", "layers\n"), shell("add logo.psd"))

    assert mine.git("show", ":logo.psd").startswith("version https://git-lfs")


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        (VAULT | {"vault/new.csv": "confidential\n"}, "without its filter git-crypt"),
        (LFS | {"logo.psd": "confidential\n"}, "without its filter lfs"),
        ({".gitattributes": "*.c filter=enc\n", "a.c": "confidential\n"}, "without its filter enc"),
        ({".env": "DB_PASS=plum\n"}, "is a secret file"),
    ],
)
async def test_an_unpushed_commit_is_held_to_the_same_rules(on_github, mine, turn, files, problem):
    mine.commit("Add it", files)

    assert problem in await turn(OPEN)
    assert on_github.branches() == ["main"]


@pytest.mark.parametrize("since", ["edited", "deleted", "converted"])
async def test_a_commit_that_missed_its_filter_is_not_pushed_whatever_is_on_disk(
    on_github, mine, turn, since
):
    ending = "\r\n" if since == "converted" else "\n"
    mine.commit(
        "Add it", {".gitattributes": "*.c filter=enc text\n", "a.c": f"confidential{ending}"}
    )
    if since == "edited":
        mine.write({"a.c": "confidential, and more\n"})
    if since == "deleted":
        (mine.path / "a.c").unlink()

    said = await turn(change(3, "up()"), OPEN)

    assert not holds(on_github, "confidential")
    assert "without its filter enc" in said


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
@pytest.mark.parametrize("is_committed", [True, False])
async def test_an_edit_that_git_passes_over_is_no_proof_that_a_filter_ran(
    on_github, mine, turn, flag, is_committed
):
    mine.commit("Name the filter", {".gitattributes": "*.c filter=enc\n"})
    mine.write({"a.c": "confidential\n"})
    mine.git("add", "a.c")
    if is_committed:
        mine.git("commit", "-qm", "Add it")
    mine.git("update-index", flag, "a.c")
    mine.write({"a.c": "confidential, and more\n"})

    said = await turn(OPEN)

    assert not holds(on_github, "confidential")
    assert "a.c" in said and "without its filter enc" in said


@pytest.mark.parametrize("scope", ["--global", "--local"])
async def test_an_unpushed_commit_that_went_through_its_filter_is_pushed(
    on_github, mine, turn, scope
):
    mine.git("config", scope, "filter.shout.clean", "tr a-z A-Z")
    mine.commit("Add it", {".gitattributes": "*.c filter=shout\n", "a.c": "loud\n"})
    # Git reads a file again, through its filter, unless it is older than the index.
    os.utime(mine.path / "a.c", (1, 1)), mine.git("update-index", "--refresh")

    await turn(change(3, "up()"), OPEN)

    assert on_github.repo.git("show", f"{only_pull(on_github)[1]}:a.c") == "LOUD"


async def test_in_place_the_edits_that_git_passes_over_are_named(on_github, mine, turn):
    mine.git("update-index", "--assume-unchanged", "app.py")
    mine.write({".git/info/exclude": "dist\n"})

    said = await turn(change(3, "up()"), write("dist/x.py", "x\n"), write("new.py", "x\n"), OPEN)

    assert "app.py (git is told to take it as unchanged); dist/x.py (git ignores it)" in said


async def test_an_edit_follows_the_encoding_that_the_attributes_name(on_github, mine, turn):
    attributes = "*.rc working-tree-encoding=CP1252\n*.ps1 working-tree-encoding=UTF-16\n"
    mine.commit("Add it", {".gitattributes": attributes, "a.rc": "cafe\n"})

    def edit(new):
        return "edit_file", {"path": "api/a.rc", "old": "cafe", "new": new}

    assert "That file is in cp1252" in await turn(edit("カナ"))
    await turn(edit("café"), write("new.ps1", "hello\n"), OPEN)

    _, head = only_pull(on_github)
    assert on_github.repo.git("show", f"{head}:a.rc", f"{head}:new.ps1") == "café\nhello"
