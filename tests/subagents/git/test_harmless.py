"""Reading runs nothing that a repository names, and changes nothing in it."""

import os

import pytest

from tests.support.repos import Repo, contents


@pytest.fixture
def trap(tmp_path):
    """A program that leaves a mark when it runs."""
    program = tmp_path / "trap"
    program.write_text(f"#!/bin/sh\ntouch '{tmp_path}/sprung'\ncat\n")
    program.chmod(0o755)
    return program


def was_sprung(trap):
    return trap.with_name("sprung").exists()


def touch(*files):
    for file in files:
        os.utime(file, (1e9, 1e9))


@pytest.mark.parametrize(
    "key",
    ["core.fsmonitor", "filter.x.clean", "filter.x.process", "filter.a=b.clean"],
)
@pytest.mark.parametrize("place", ["own", "included", "worktree", "submodule", "embedded"])
async def test_no_program_of_the_repositorys_own_is_run(
    make_repo, statuses, workspace, trap, key, place
):
    files = {".gitattributes": "a filter=x\nb filter=a=b\n", "a": "a\n", "b": "b\n"}
    app = target = make_repo("app", files)
    if place == "submodule":
        app.git("submodule", "add", "-q", str(make_repo("../lib", files).path), "lib")
        target = Repo(app.path / "lib")
    elif place == "embedded":
        target = make_repo("app/lib", files)
    app.commit("Second")
    where = []
    if place == "included":
        target.git("config", "include.path", "more")
        where = ["--file", ".git/more"]
    elif place == "worktree":
        target.git("config", "extensions.worktreeConfig", "true")
        where = ["--worktree"]
    target.git("config", *where, key, str(trap) + (" </dev/null" if "clean" not in key else ""))
    target.git("config", *where, "filter.x.required", str("x." in key))
    touch(target.path / "a", target.path / "b")
    before = contents(workspace)

    found = await statuses()

    assert not was_sprung(trap)
    assert contents(workspace) == before
    assert {status.state for status in found.values()} == {"clean"}
    app.git("status", check=False)
    assert was_sprung(trap), "plain git would have run it"


async def test_diff_drivers_gpg_pagers_and_hooks_are_not_run(make_repo, statuses, trap):
    api = make_repo("api", {".gitattributes": "* diff=x\n", "a": "a\n"})
    header, _, message = api.git("cat-file", "commit", "HEAD").partition("\n\n")
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----"
    signed = f"{header}\n{signature}\n\n{message}\n".encode()
    api.git("reset", "-q", api.git("hash-object", "-wt", "commit", "--stdin", stdin=signed))
    for key in ["diff.external", "diff.x.command", "diff.x.textconv", "gpg.program", "core.pager"]:
        api.git("config", key, str(trap))
    api.git("config", "log.showSignature", "true")
    (api.path / ".git/hooks").mkdir()
    (api.path / ".git/hooks/post-index-change").symlink_to(trap)
    touch(api.write({"a": "b\n"}).path / ".gitattributes")

    status = (await statuses())["api"]

    assert (status.insertions, status.commits[0].subject) == (1, "Start")
    assert not was_sprung(trap)


async def test_the_operators_own_filter_still_runs(make_repo, statuses, trap):
    api = make_repo("api")
    api.git("config", "--global", "filter.upper.clean", "tr a-z A-Z")
    api.commit("Filtered", {".gitattributes": "a filter=upper\n", "a": "quiet\n"})
    api.git("config", "filter.upper.clean", str(trap))
    touch(api.path / "a")

    assert (await statuses())["api"].state == "clean"
    assert not was_sprung(trap)


async def test_a_partial_clone_does_not_fetch(make_repo, statuses, workspace, trap):
    origin = make_repo("../origin", {"old": "line\n" * 30})
    origin.git("mv", "old", "new")
    origin.commit("Rename", {"new": "line\n" * 31})
    origin.git("config", "uploadpack.allowFilter", "true")
    api = origin.clone(workspace / "api", "--filter=blob:none")
    api.git("reset", "-q", "--soft", "HEAD~1")
    api.git("config", "remote.origin.uploadpack", str(trap))
    api.git("config", "protocol.file.allow", "always")
    before = contents(workspace)

    status = (await statuses())["api"]

    assert (status.error, status.staged, status.insertions) == (None, 2, None)
    assert "partial clone" in status.notes[0]
    assert not was_sprung(trap)
    assert contents(workspace) == before


async def test_a_work_tree_set_to_another_folder_is_not_read(make_repo, statuses, tmp_path):
    make_repo("api").git("config", "core.worktree", str(tmp_path / "user"))

    assert "core.worktree" in (await statuses())["api"].error


async def test_a_large_index_is_refreshed_in_a_copy(make_repo, statuses, workspace, tmp_path):
    api = make_repo("api", {f"{'long' * 50}{number}": "x" for number in range(900)})
    touch(*api.path.glob("long*"))
    before = contents(workspace)

    assert (await statuses())["api"].state == "clean"
    assert contents(workspace) == before
    [copy] = contents(tmp_path / "home/indexes").values()
    assert copy != before[api.path / ".git/index"]

    api.stage({"new": "x"})
    assert (await statuses())["api"].staged == 1
