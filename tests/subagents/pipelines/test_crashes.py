"""Real processes, killed with SIGKILL."""

import shutil

import pytest

from tests.support.model_server import Say
from tests.support.pipelines import ROOT, Jobs, Processes, pipeline_of, wait_for, write
from tests.support.repos import Repo

CHAIN = {"a": "", "b": "a", "c": "b"}


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def model(light_model):
    return light_model


def older_gofer(folder):
    """A copy whose workflow has another source, as it would before an upgrade."""
    for part in ("bot", "subagents", "scripts"):
        shutil.copytree(ROOT / part, folder / part)
    file = folder / "subagents/pipelines/runs/workflows.py"
    older = file.read_text().replace("    graph.prepare()", "    graph.prepare()  # Older.")
    assert "# Older." in older
    file.write_text(older)
    return str(folder)


def run_until(processes, condition, **variables):
    process = processes.start("pipeline", "run", "jobs.yaml", "--json", **variables)
    wait_for(lambda: condition() or process.poll() is not None)
    assert process.poll() is None, process.log()
    return process


def kill(process):
    process.kill()
    process.wait()


def test_a_live_run_is_left_alone_and_a_dead_one_is_finished_after_an_upgrade(
    model, processes, gofer, tmp_path
):
    write({"jobs.yaml": pipeline_of(CHAIN, "general"), "other.yaml": pipeline_of({"x": ""})})
    jobs = Jobs(model, held="b")
    first = run_until(processes, lambda: jobs.asked["b"], PYTHONPATH=older_gofer(tmp_path / "old"))
    id = gofer("pipeline", "status", "--json").json["id"]

    assert gofer("pipeline", "run", "other.yaml").code == 0
    assert gofer("pipeline", "status", id, "--json").json["status"] == "running"
    assert jobs.asked == {"a": 1, "b": 1, "x": 1}

    kill(first)
    assert gofer("pipeline", "status", id, "--json").json["status"] == "interrupted"
    jobs.held.clear()
    again = gofer("pipeline", "run", "jobs.yaml", "--json")

    assert (again.code, again.json["id"]) == (0, id)
    assert jobs.asked == {"a": 1, "b": 2, "c": 1, "x": 1}
    assert "Found a." in jobs.requests["b"].text


def test_a_task_killed_while_it_could_write_waits_for_a_decision(
    model, processes, gofer, set_env, workspace
):
    set_env(GOFER_PROFILE="open")
    write({"jobs.yaml": pipeline_of(CHAIN, "build")})
    jobs = Jobs(model, held="b", b=Say(calls=[("write_file", {"path": "b.txt", "content": "b"})]))
    kill(run_until(processes, (workspace / "b.txt").exists))
    jobs.held.clear()

    resumed = gofer("pipeline", "resume")
    assert resumed.code == 1
    assert "interrupted b" in resumed.out
    assert "--repeat" in resumed.err
    assert jobs.asked == {"a": 1, "b": 1}

    assert gofer("pipeline", "resume", "--repeat").code == 0
    assert jobs.asked == {"a": 1, "b": 2, "c": 1}


def test_on_postgres_a_worker_elsewhere_finishes_for_a_dead_host_and_a_dead_worker(
    postgres_url, model, processes, gofer, set_env, make_repo, tmp_path
):
    set_env(GOFER_WORKER_TIMEOUT=8)
    api = make_repo("api", {"notes.txt": "As the run began.\n"})
    assert (
        gofer("repo", "add", Repo.create(tmp_path / "web", {"x.txt": "Mirrored.\n"}).path).code == 0
    )
    write({"jobs.yaml": pipeline_of(CHAIN)})
    clone = api.clone(tmp_path / "far" / "api")
    clone.commit("Move on", {"notes.txt": "Some later commit.\n"})
    far = {"GOFER_HOME": str(tmp_path / "far-home"), "GOFER_WORKSPACE": str(tmp_path / "far")}
    reads = [("read_file", {"path": path}) for path in ("api/notes.txt", "web/x.txt")]
    jobs = Jobs(model, held="b", c=Say(calls=reads))

    doomed = processes.worker(**far)
    host = run_until(processes, lambda: jobs.asked["b"])
    assert "a: completed" in doomed.log(), doomed.log()
    kill(doomed)
    kill(host)
    jobs.held.clear()
    heir = processes.worker(**far)
    wait_for(lambda: "c: completed" in heir.log())
    wait_for(lambda: gofer("pipeline", "status", "--json").json["status"] == "completed")

    assert jobs.asked == {"a": 1, "b": 2, "c": 1}
    assert "As the run began." in jobs.requests["c"].tool_results[0]
    assert "Mirrored." in jobs.requests["c"].tool_results[1]

    api.commit("Not pushed", {"notes.txt": "Only here.\n"})
    assert gofer("pipeline", "run", "jobs.yaml").code == 0
    assert "lacks the commit" in heir.log()
    assert "Only here." in jobs.requests["c"].tool_results[0]
    heir.terminate()
    assert heir.wait() == 0
    assert "Traceback" not in heir.log()
