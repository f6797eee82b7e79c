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
    visited: set[str] = set()
    for start in after:
        if start in visited:
            continue
        visited.add(start)
        path = [start]
        # For each task on the path, the dependencies that the search has yet to follow.
        untried_dependencies = [iter(after[start])]
        depth_of = {start: 0}
        # The path up to this depth may be in a cycle that was already yielded.
        reported_depth = -1
        while path:
            name = next(untried_dependencies[-1], None)
            if name is None:
                untried_dependencies.pop()
                del depth_of[path.pop()]
                reported_depth = min(reported_depth, len(path) - 1)
            elif depth_of.get(name, -1) > reported_depth:  # It leads back to the path: a new cycle.
                yield [*path[depth_of[name] :], name]
                reported_depth = len(path) - 1
            elif name not in visited and name in after:
                visited.add(name)
                depth_of[name] = len(path)
                path.append(name)
                untried_dependencies.append(iter(after[name]))
