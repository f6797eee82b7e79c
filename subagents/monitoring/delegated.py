"""What the subagents of one run did, read from its trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class TracedAgent:
    """What one subagent did."""

    name: str
    label: str
    ending: str
    seconds: float
    # These two fields include the work of the subagents that it started.
    tool_calls: int
    files_touched: list[str]
    context_share: float | None


@dataclass(frozen=True)
class DelegationSummary:
    """What each subagent of a run did, and the totals over all of them."""

    subagents: list[TracedAgent]
    completed: int
    tool_calls: int
    mean_seconds: float
    files_touched: list[str]
    files_touched_by_all: list[str]


def summarise_delegation(events: Sequence[dict[str, Any]]) -> DelegationSummary | None:
    """Summarise the subagents in a trace's events, or return None if none ran."""
    agents = [_summarise_agent(group) for group in _group_by_subagent(events)]
    if not agents:
        return None
    touched = [set(agent.files_touched) for agent in agents]
    return DelegationSummary(
        agents,
        completed=sum(agent.ending == "completed" for agent in agents),
        tool_calls=sum(agent.tool_calls for agent in agents),
        mean_seconds=round(fmean(agent.seconds for agent in agents), 3),
        files_touched=sorted(set.union(*touched)),
        files_touched_by_all=sorted(set.intersection(*touched)),
    )


def _group_by_subagent(events: Sequence[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Return the events of each outermost subagent, with those of the steps inside it."""
    groups = []
    group_by_span: dict[str, list[dict[str, Any]]] = {}
    for event in events:
        span = event["span"]
        parent = event["parent"]
        # A step inside a subagent joins its group. At depth 0, an agent is the run itself.
        if parent in group_by_span:
            group_by_span[span] = group_by_span[parent]
        elif event["event"] == "AgentQueued" and event["depth"]:
            groups.append(group_by_span.setdefault(span, []))
        if span in group_by_span:
            group_by_span[span].append(event)
    return groups


def _summarise_agent(events: list[dict[str, Any]]) -> TracedAgent:
    """Summarise one subagent from its events, the first of which is its own."""
    first_event = events[0]
    own_events = [event for event in events if event["span"] == first_event["span"]]
    answers = [
        event for event in own_events if event["event"] == "ModelCalled" and not event["error"]
    ]
    last_event = next(
        (event for event in own_events if event["event"] == "Finished"), own_events[-1]
    )
    return TracedAgent(
        first_event["name"],
        first_event["label"],
        ending=last_event.get("ending", "stopped"),
        seconds=round(last_event["at"] - first_event["at"], 3),
        tool_calls=sum(event["event"] == "ToolFinished" for event in events),
        files_touched=sorted(
            {event["path"] for event in events if event["event"] == "FileTouched"}
        ),
        context_share=answers[-1]["context_share"] if answers else None,
    )
