"""Walks the tasks' dependencies, in time that grows only with their number."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

from subagents.pipelines.definition import Pipeline, PipelineTask


def in_order(pipeline: Pipeline) -> list[PipelineTask]:
    """Return the tasks, each after those that it depends on."""
    tasks = {task.name: task for task in pipeline.tasks}
    sorter = TopologicalSorter({name: task.after for name, task in tasks.items()})
    return [tasks[name] for name in sorter.static_order()]


def find_cycles(after: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Yield cycles that share no task, each as `[a, b, a]`.

    `after` has each task's dependencies. graphlib would stop at the first cycle, and recursion
    would overflow on a long chain.
    """
    seen: set[str] = set()
    for start in after:
        if start in seen:
            continue
        seen.add(start)
        path = [start]
        pending = [iter(after[start])]
        depth_of = {start: 0}
        # The path up to this depth may be in a cycle that was already yielded.
        reported = -1
        while path:
            name = next(pending[-1], None)
            if name is None:
                pending.pop()
                del depth_of[path.pop()]
                reported = min(reported, len(path) - 1)
            elif depth_of.get(name, -1) > reported:
                yield [*path[depth_of[name] :], name]
                reported = len(path) - 1
            elif name not in seen and name in after:
                seen.add(name)
                depth_of[name] = len(path)
                path.append(name)
                pending.append(iter(after[name]))
