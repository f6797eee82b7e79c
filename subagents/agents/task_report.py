"""The text that the `task` tool gives an agent about the subagents that it ran."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from subagents.agents.result import AgentResult
from subagents.base.text import count, one_line, shorten
from subagents.core.usage import Usage

LONGEST_REPORT = 20_000
_MOST_FILES_LISTED = 40


def single_task_report(result: AgentResult) -> str:
    """Return one subagent's status, what it used and touched, and then its own words."""
    name = one_line(f"{result.agent} ({result.label})" if result.label else result.agent)
    lines = [f"{name}: {result.status}. {result.error or ''}".rstrip()]
    # A task that was refused has no label, and no agent that could touch a file or take time.
    if result.label:
        lines.append(_describe_use(result.seconds, result.turns, result.tool_calls, result.usage))
    only_read = [path for path in result.files_referenced if path not in result.files_modified]
    lines += _list_files("Changed", result.files_modified)
    lines += _list_files("Read", only_read)
    lines += [f"Notice: {notice}" for notice in result.notices]
    if result.text:
        lines.append("Report:" if result.ok else "Partial findings:")
        lines.append(shorten(result.text, LONGEST_REPORT))
    return "\n".join(lines)


def parallel_tasks_report(results: list[AgentResult], seconds: float) -> str:
    """Return the totals of subagents that ran side by side, and their reports, failures first."""
    failed = []
    completed = []
    for number, result in enumerate(results, 1):
        report = f"[Task {number}] {single_task_report(result)}"
        if result.ok:
            completed.append(report)
        else:
            failed.append(report)
    verdict = f"{len(completed)} of {count(len(results), 'task')} completed."
    totals = "\n".join([verdict, *_describe_totals(results, seconds)])
    return "\n\n".join([totals, *failed, *completed])


def _describe_totals(results: list[AgentResult], seconds: float) -> list[str]:
    """Return what several agents used together, and the files that they have in common."""
    ran = [result for result in results if result.label]
    if len(ran) < 2:
        return []
    usage = Usage()
    tool_calls: Counter[str] = Counter()
    for result in ran:
        usage.add(result.usage)
        tool_calls.update(result.tool_calls)
    turns = sum(result.turns for result in ran)
    mean_seconds = fmean(result.seconds for result in ran)
    readers = Counter(path for result in ran for path in result.files_referenced)
    writers = Counter(path for result in ran for path in result.files_modified)
    by_all = [path for path, agents in readers.items() if agents == len(ran)]
    by_several = [path for path, agents in readers.items() if 1 < agents < len(ran)]
    changed_by_several = [path for path, agents in writers.items() if agents > 1]
    return [
        f"{_describe_use(seconds, turns, tool_calls, usage)} A task took {mean_seconds:.1f} s "
        "on average.",
        *_list_files("Changed by several", changed_by_several),
        *_list_files("Touched by all", by_all),
        *_list_files("Touched by several", by_several),
    ]


def _describe_use(seconds: float, turns: int, tool_calls: dict[str, int], usage: Usage) -> str:
    """Return a sentence with the time, the calls, the tokens and the cost of some work."""
    if usage.cached and not usage.tokens:
        return "From the cache, at no cost."
    calls = count(sum(tool_calls.values()), "tool call")
    if tool_calls:
        by_tool = ", ".join(f"{number} {tool}" for tool, number in tool_calls.items())
        calls += f" ({by_tool})"
    parts = [f"{seconds:.1f} s", count(turns, "turn"), calls, count(usage.tokens, "token")]
    if usage.cost_usd is not None:
        parts.append(f"${usage.cost_usd:.4f}")
    return f"Used {', '.join(parts)}."


def _list_files(heading: str, paths: Sequence[str]) -> list[str]:
    """Return a line with the first paths and a count of the others, or no line if there is none."""
    if not paths:
        return []
    names = [one_line(path) for path in sorted(paths)[:_MOST_FILES_LISTED]]
    if len(paths) > _MOST_FILES_LISTED:
        names.append(f"and {len(paths) - _MOST_FILES_LISTED:,} more")
    return [f"{heading}: {', '.join(names)}"]
