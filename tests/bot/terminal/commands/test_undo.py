import subprocess
import time

import pytest

from tests.support.agents import call
from tests.support.terminal import GOFER, PATIENCE


def test_it_shows_what_it_would_do_then_does_it_and_fails_for_what_it_left(gofer, model, make_repo):
    api = make_repo("api", {"a": "1", "b": "1"}).write({"a": "mine", "b": "mine"})
    assert "nothing to undo" in gofer("undo", "--json").json["error"]
    model.will(call("bash", command="git -C api checkout ./"), "Clean.")
    assert "gofer undo puts it back" in gofer("--profile", "open", "tidy up").err
    api.write({"b": "edited"})

    preview = gofer("undo")
    assert (preview.code, (api.path / "a").read_text()) == (0, "1")
    assert preview.out.startswith("This would put back 1 file; 1 not put back.")
    ran = gofer("undo", "--yes")

    assert (ran.code, [(api.path / name).read_text() for name in "ab"]) == (1, ["mine", "edited"])
    assert "Left api/b: it has been edited since" in ran.out
    assert "Earlier versions are in" in ran.err


@pytest.fixture
def api(make_repo, light_model, open_profile, gofer):
    """An earlier run has written `earlier.txt`."""
    api = make_repo("api", {"a.txt": "1", "b.txt": "1", "c.txt": "1"}).write({"a.txt": "mine"})
    light_model.will(call("write_file", path="api/earlier.txt", content="kept"), "Done.")
    assert gofer("--task", "write").code == 0
    return api


def kill_during(command, api, model):
    model.will(call("bash", command=f"cd api && {command} && touch ready && sleep 60"))
    with subprocess.Popen([*GOFER, "--task", "go"], stdin=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + PATIENCE
        while not (api.path / "ready").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        process.kill()


def texts(api):
    return {it.name: it.read_text() for it in api.path.rglob("*.txt")}


def test_after_a_kill_it_takes_back_the_killed_run_and_then_the_one_before(
    sandbox, api, gofer, light_model
):
    before = texts(api), api.git("status", "--porcelain=v2", "--branch")
    damage = "echo damage > a.txt && rm b.txt && mkdir new && touch new/d.txt && git add -A"
    kill_during(f"{damage} && git -c user.name=a -c user.email=b commit -qm Bad", api, light_model)

    assert gofer("undo", "--yes").code == 0
    assert (texts(api), api.git("status", "--porcelain=v2", "--branch")) == before
    assert gofer("undo", "--yes").out == "Put back 1 file.\n  api/earlier.txt\n"


def test_what_a_person_did_after_the_kill_stays_and_is_named(sandbox, api, gofer, light_model):
    kill_during("echo damage | tee a.txt b.txt", api, light_model)
    time.sleep(1)
    api.write({"b.txt": "person", "c.txt": "person", "d.txt": "person"})

    ran = gofer("undo", "--yes", "--json")

    assert (ran.code, sorted(ran.json["left"])) == (1, ["api/b.txt", "api/c.txt", "api/d.txt"])
    theirs = dict.fromkeys(["b.txt", "c.txt", "d.txt"], "person")
    assert texts(api) == theirs | {"a.txt": "mine", "earlier.txt": "kept"}


def test_a_run_after_the_kill_is_undone_first(sandbox, api, gofer, light_model):
    kill_during("echo damage > a.txt", api, light_model)
    light_model.will(call("bash", command="sleep 1; echo later > api/a.txt"), "Done.")
    gofer("--task", "go on")

    for expected in ("damage\n", "mine"):
        assert gofer("undo", "--yes").code == 0
        assert texts(api)["a.txt"] == expected


def test_a_run_whose_journal_was_lost_is_not_passed_over(
    sandbox, api, gofer, light_model, tmp_path
):
    kill_during("echo damage > a.txt", api, light_model)
    next(tmp_path.glob("home/checkpoints/*/journal.json")).write_text("")

    ran = gofer("undo", "--yes")

    assert (ran.code, "lost in a crash" in ran.out, "earlier.txt" in texts(api)) == (1, True, True)
