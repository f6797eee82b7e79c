"""How far subagents have come."""

from collections import Counter
from collections.abc import Sequence

from subagents.agents.progress import Step


def how_many_done(group: Sequence[Step]) -> str:
    """`2 of 5 done, 1 failed`, or nothing for fewer than two."""
    states = Counter("stopped" if step.stopped else step.state for step in group)
    others = {"failed": states["error"], "stopped": states["stopped"]}
    rest = "".join(f", {number} {word}" for word, number in others.items() if number)
    return f"{states['completed']} of {len(group)} done{rest}" if group[1:] else ""
