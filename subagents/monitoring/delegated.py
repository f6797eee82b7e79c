"""What the subagents of one run did, read from its trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class TracedAgent:
    name: str
    label: str
    ending: str
    seconds: float
    # These two include the work of those below it.
    tool_calls: int
    files_touched: list[str]
    context_share: float | None


@dataclass(frozen=True)
class Delegated:
    subagents: list[TracedAgent]
    completed: int
    tool_calls: int
    mean_seconds: float
    files_touched: list[str]
    files_touched_by_all: list[str]


def delegated_in(events: Sequence[dict[str, Any]]) -> Delegated | None:
    """None if no subagent ran. An older trace has no parents, and no shares of a context."""
    by_span: dict[str, list[dict[str, Any]]] = {}
    of_agents = []
    for event in events:
        span = event["span"]
        parent = event.get("parent", "")
        if parent in by_span:
            by_span[span] = by_span[parent]
        elif event["event"] == "AgentQueued" and event["depth"]:
            of_agents.append(by_span.setdefault(span, []))
        by_span.get(span, []).append(event)
    agents = list(map(_agent, of_agents))
    if not agents:
        return None
    touched = [set(agent.files_touched) for agent in agents]
    return Delegated(
        agents,
        completed=sum(agent.ending == "completed" for agent in agents),
        tool_calls=sum(agent.tool_calls for agent in agents),
        mean_seconds=round(fmean(agent.seconds for agent in agents), 3),
        files_touched=sorted(set.union(*touched)),
        files_touched_by_all=sorted(set.intersection(*touched)),
    )


def _agent(events: list[dict[str, Any]]) -> TracedAgent:
    first = events[0]
    own = [event for event in events if event["span"] == first["span"]]
    answered = [event for event in own if event["event"] == "ModelCalled" and not event["error"]]
    last = next((event for event in own if event["event"] == "Finished"), own[-1])
    return TracedAgent(
        first["name"],
        first["label"],
        ending=last.get("ending", "stopped"),
        seconds=round(last["at"] - first["at"], 3),
        tool_calls=sum(event["event"] == "ToolFinished" for event in events),
        files_touched=sorted({it["path"] for it in events if it["event"] == "FileTouched"}),
        context_share=answered[-1].get("context_share") if answered else None,
    )
