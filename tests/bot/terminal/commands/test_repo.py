import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.agents import call
from tests.support.mirrors import branch, by

ROOT = Path(__file__).parents[4]


def test_a_folder_is_mirrored_read_fetched_and_removed(gofer, make_repo):
    origin = make_repo("../api")
    branch(origin, "fix", {"a": "1"}, env=by("Left"))

    assert gofer("repo", "add", "../api").out.startswith(
        f"Added api · {origin.path.resolve()} · 0.0 MB"
    )
    card = gofer("gitstatus").out.splitlines()
    assert card[:2] == [
        "api · main · 1 active branch",
        "mirror of a local folder · fetched just now",
    ]
    assert card[-1] == "fix · Left · just now · 1 ahead, 0 behind"

    sha = origin.commit("Later")
    assert gofer("repo", "fetch").code == 0
    [repo] = gofer("gitstatus", "--json").json["repos"]
    assert (repo["head"], repo["staged"], repo["error"]) == (sha, 0, None)
    assert [(one["name"], one["behind"]) for one in repo["branches"]] == [("fix", 1)]

    assert gofer("repo", "remove", "ap").code == 2
    assert gofer("repo", "remove", "api", "--json").json == {"removed": ["api"]}
    assert gofer("repo", "list", "--json").json == {"repos": []}


def test_gitstatus_fetches_a_mirror_that_is_due(gofer, make_repo, set_env):
    origin = make_repo("../api")
    gofer("repo", "add", origin.path)
    origin.commit("Later")
    assert "Later" not in gofer("gitstatus").out

    set_env(GOFER_MIRROR_FETCH_SECONDS=0.001)

    assert "Later" in gofer("gitstatus").out


def test_one_failure_does_not_stop_the_other_clones(gofer, forge):
    forge.host("acme/api")

    ran = gofer("repo", "add", "acme/missing", "acme/api", "--server", "7", "--json")

    assert ran.code == 1
    assert [(one["name"], one["private"], one["server"]) for one in ran.json["repos"]] == [
        ("api", True, "7")
    ]
    assert "Cannot mirror missing" in ran.json["error"]
    assert "already mirrored" in gofer("repo", "add", "acme/api", "--server", "7").err


def test_an_organisation_is_picked_from_or_taken_whole(gofer, forge):
    for name in ("acme/api", "acme/web", "acme/docs", "member/notes"):
        forge.host(name)

    assert gofer("repo", "add", "acme").code == 2
    assert gofer("repo", "add", "acme", stdin="1, docs\r\n").code == 0
    assert gofer("repo", "add", "member/*").code == 0

    names = {one["name"] for one in gofer("repo", "list", "--json").json["repos"]}
    assert names == {"api", "docs", "notes"}


def start(*arguments, options=()):
    code = "from bot.terminal.app import main; main()"
    command = [sys.executable, *options, "-c", code, *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_during_a_clone_leaves_nothing_half_made(gofer, forge, tmp_path, how):
    forge.host("acme/api")
    cloning, release = threading.Event(), threading.Event()

    def stall(request):
        if list(tmp_path.glob("home/mirrors/staging/*/HEAD")):
            cloning.set(), release.wait(60)

    forge.interfere = stall
    with start("repo", "add", "acme/api") as process:
        assert cloning.wait(120)
        process.send_signal(how)
        process.wait()
    forge.interfere = lambda request: (503, {}, b"")
    release.set()

    assert gofer("repo", "list", "--json").json == {"repos": []}
    forge.interfere = lambda request: None
    assert gofer("repo", "add", "acme/api").code == 0
    assert not list(tmp_path.glob("home/mirrors/staging/*"))


def test_with_no_mirror_gitstatus_loads_no_database_even_if_there_is_one(gofer, make_repo):
    make_repo("web")
    gofer("repo", "add", make_repo("../api").path), gofer("repo", "remove", "api")

    out, imports = start("gitstatus", options=("-X", "importtime")).communicate()

    assert out.startswith(b"web")
    assert b"subagents.core.workspace" in imports
    assert b"sqlalchemy" not in imports
    assert b"subagents.mirrors" not in imports


def test_the_terminal_takes_the_addresses_of_runs_and_pull_requests(gofer, forge, model):
    api = forge.host("acme/api")
    branch(api.repo, "fix", {"fix.py": "x = 1\n"})
    api.pull(3, "fix")
    run = api.run("fix", {"unit": "failure"}, "NameError: y")
    gofer("repo", "add", "acme/api")
    model.will({"explanation": "No y.", "fix": ""}, {"findings": []})

    assert gofer("explain", f"{forge.url}/acme/api/actions/runs/{run}").out == "No y.\n"
    assert "NameError: y" in model.requests[0].text
    assert "#3 against main in api" in gofer("review", f"{forge.url}/acme/api/pull/3").err
    assert "· #3 · checks failing: unit" in gofer("gitstatus").out


def test_removing_a_mirror_saves_its_unpushed_work_and_says_where(
    gofer, origin, light_model, open_profile
):
    gofer("repo", "add", origin.path)
    light_model.will(call("write_file", path="api/new.py", content="kept\n"), "Done.")
    gofer("--task", "add a file")

    ran = gofer("repo", "remove", "api", "--json")

    [patch] = ran.json["patches"]
    origin.git("apply", patch)
    assert patch in ran.err and (origin.path / "new.py").read_text() == "kept\n"
