"""Checking and compiling as pipelines grow: `python -m tests.benchmarks.pipelines`."""

import tempfile
import time
from pathlib import Path

from subagents.pipelines.compiler import compile_pipeline
from subagents.pipelines.loading import load_pipeline
from subagents.settings import Settings
from tests.support.pipelines import pipeline_of

SIZES = (250, 1000, 4000)
ROUNDS = 9


def main():
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(workspace=Path(folder), home=Path(folder, "home"))
        for size in SIZES:
            # One long chain, with a second dependency far back.
            after = {f"t{n}": f"t{n - 1}, t{n // 2}" if n > 2 else "" for n in range(size)}
            Path(folder, f"{size}.yaml").write_text(pipeline_of(after))
        times = {size: [] for size in SIZES}
        for _ in range(ROUNDS):
            for size in SIZES:
                start = time.process_time()
                pipeline = load_pipeline(Path(folder, f"{size}.yaml"), settings)
                checked = time.process_time()
                markdown = compile_pipeline(pipeline)
                times[size].append((checked - start, time.process_time() - checked))
                assert markdown.count("TaskCreate(") == size

    best = {size: [min(part) for part in zip(*times[size], strict=True)] for size in SIZES}
    print("| Tasks | Check | Compile | Per task, against the smallest |\n|---|---|---|---|")
    for size, (check, compile) in best.items():
        ratio = (check + compile) / size / (sum(best[SIZES[0]]) / SIZES[0])
        print(f"| {size:,} | {check * 1000:.0f} ms | {compile * 1000:.0f} ms | {ratio:.2f}× |")


if __name__ == "__main__":
    main()
