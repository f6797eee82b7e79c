"""One run on a real Postgres with 1, 2 and 4 workers: `python -m tests.benchmarks.workers`."""

import json
import os
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from tests.support.databases import running_postgres
from tests.support.model_server import ModelServer
from tests.support.pipelines import Jobs, Processes, pipeline_of, write
from tests.support.repos import Repo

TASKS, SLOTS, MODEL_SECONDS = 40, 2, 2.5


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(stack.enter_context(running_postgres()).database())
        model = stack.enter_context(ModelServer())
        processes = stack.enter_context(Processes(folder))
        repository = Repo.create(folder / "host" / "api")
        stack.enter_context(chdir(folder / "host"))
        write({"jobs.yaml": pipeline_of({f"t{n}": "" for n in range(TASKS)})})
        for name in [name for name in os.environ if name.startswith(("GOFER_", "ANTHROPIC_"))]:
            del os.environ[name]
        os.environ |= model.settings("openai") | {
            "GOFER_DATABASE_URL": url,
            "GOFER_HOME": str(folder / "home"),
            "GOFER_MAX_CONCURRENT_SUBAGENTS": str(SLOTS),
        }

        workers, seconds = [], {}
        print("| Workers | Run | Tasks a second | Throughput | Tasks by worker | Model calls |")
        print("|---|---|---|---|---|---|")
        for size in (1, 2, 4):
            while len(workers) < size:
                # Each has a home and a clone of its own, as on another machine.
                place = folder / f"worker-{len(workers)}"
                repository.clone(place / "api")
                workers.append(
                    processes.worker(GOFER_HOME=f"{place}-home", GOFER_WORKSPACE=str(place))
                )
            jobs = Jobs(model, delay=MODEL_SECONDS)
            host = processes.start("pipeline", "run", "jobs.yaml", "--json", "--no-cache")
            report = json.loads(host.communicate()[0])
            shares = [worker.log().count(f"Run {report['id']}: t") for worker in workers]
            assert report["status"] == "completed", host.log()
            assert list(jobs.asked.values()) == [1] * TASKS
            assert sum(shares) == TASKS
            seconds[size] = took = report["seconds"]
            print(
                f"| {size} | {took:.1f} s | {TASKS / took:.2f} | {seconds[1] / took:.2f}× "
                f"| {', '.join(map(str, shares))} | {jobs.asked.total()} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
