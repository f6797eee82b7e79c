"""Real worker processes."""

import json

from tests.support.pipelines import Processes, wait_for
from tests.support.projects import configure


def test_workers_take_the_runs_and_the_search_outlives_them(sandbox, make_repo, gofer, tmp_path):
    api = make_repo("api")
    shas = [api.commit("Step", {"step": str(n)}) for n in range(9)]
    configure(test="sleep 0.3; (( $(cat step) < 5 ))")
    with Processes(tmp_path) as processes:
        worker = processes.worker(GOFER_LOG_FORMAT="text")
        search = processes.start("bisect", "--good", shas[0], "--json")
        wait_for(lambda: worker.log().count("Test run") >= 2 or search.poll() is not None)
        assert search.poll() is None, search.log()
        worker.kill()

        found = json.loads(search.communicate()[0])

    assert (found["verdict"], found["commit"]) == ("culprit", shas[5])
    assert ": passed." in worker.log() and ": failed." in worker.log()
    assert gofer("bisect", "--good", shas[0], "--json").json["runs"] == 2
