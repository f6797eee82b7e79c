"""The words that both front ends use for the progress of subagents."""

from collections import Counter
from collections.abc import Sequence

from bot.phrases import nonzero_counts
from subagents.agents.progress import Step


def how_many_done(group: Sequence[Step]) -> str:
    """Return `2 of 5 done, 1 failed` for parallel subagents, or "" for fewer than two."""
    if len(group) < 2:
        return ""
    states = Counter("stopped" if step.stopped else step.state for step in group)
    done = f"{states['completed']} of {len(group)} done"
    return ", ".join([done, *nonzero_counts(failed=states["error"], stopped=states["stopped"])])
