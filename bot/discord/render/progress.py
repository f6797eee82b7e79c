"""A run's subagents, as they work and when they are done."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.markup import plain, size
from bot.discord.messages.reply import button
from bot.phrases import dollars, percent
from bot.phrases.delegation import how_many_done
from subagents.agents.progress import Step, parallel_run
from subagents.base.text import count

_MAX_STEP_LIST_SIZE = 1600
_LONGEST_LABEL = 40
_LONGEST_ACTIVITY = 70
_LONGEST_ERROR = 120
_ICONS = {"pending": "🕓", "running": "🔄", "completed": "✅", "error": "❌", "stopped": "⏹️"}


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def headline(state: str, root: Step) -> str:
    """Return `state`, followed by a run's time and cost so far."""
    cost = dollars(root.usage.cost_usd) if root.usage.model_calls else "$0.00"
    return f"{state} · {duration(root.seconds)} · {cost}"


def activity(step: Step) -> list[str]:
    """Return a line for the tool that a step is using, its thought, or the rate limit it waits for.

    A running subagent has a line of its own, so it is not named here.
    """
    if step.wait:
        return [f"-# {plain(str(step.wait), _LONGEST_ACTIVITY)}"]
    if step.thought and not step.tool and step.ended is None:
        return [f"-# {plain(str(step.thought), _LONGEST_ACTIVITY)}"]
    if step.tool is None or any(child.ended is None for child in step.children):
        return []
    return [f"-# {plain(f'{step.tool.tool} {step.tool.summary}', _LONGEST_ACTIVITY)}"]


def step_lines(steps: Sequence[Step]) -> list[str]:
    """Return an entry for each step that fits a message, and a line that counts the others.

    Completed steps are the first to be left out, and then pending ones.
    """
    entries = {step: _step_entry(step) for step in steps}
    by_interest = sorted(
        steps, key=lambda step: (step.state == "completed", step.state == "pending")
    )
    characters_left = _MAX_STEP_LIST_SIZE
    shown = set()
    for step in by_interest:
        characters_left -= size(entries[step]) + 1
        if characters_left >= 0:
            shown.add(step)
    group = parallel_run(steps)
    lines = [how_many_done(group)] if group else []
    lines += [entries[step] for step in steps if step in shown]
    others = [step for step in steps if step not in shown]
    if others:
        lines.append(f"-# and {len(others)} more: {_count_states(others)}")
    return lines


def tally(steps: Sequence[Step]) -> str:
    """Sum up finished steps: `3 subagents: 2 completed, 1 error`."""
    if len(steps) == 1:
        return f"{plain(steps[0].label, _LONGEST_LABEL)}: {_state(steps[0])}"
    return f"{count(len(steps), 'subagent')}: {_count_states(steps)}"


def undo_button(checkpoint: str) -> list[discord.ui.Button[Any]]:
    """Return a list with the Undo button, or an empty one if there is no checkpoint."""
    return [button("Undo", "undo", checkpoint)] if checkpoint else []


def _step_entry(step: Step) -> str:
    """Return a step's name, state and time, and under them what the step is doing."""
    state = _state(step)
    details = []
    indent = "↳ " * (step.depth - 1)
    facts = [f"{indent}{_ICONS[state]} **{plain(step.label, _LONGEST_LABEL)}**", state]
    if state != "pending":
        facts.append(duration(step.seconds))
    if step.turn:
        details.append(f"turn {step.turn}/{step.max_turns}")
    if step.context_share is not None:
        details.append(f"context {percent(step.context_share)}")
    if step.approvals:
        details.append("waiting for approval")
    elif state == "error":
        details.append(plain(step.error or "failed", _LONGEST_ERROR))
    else:
        details += [line.removeprefix("-# ") for line in activity(step)]
    lines = [" · ".join(facts)]
    if details:
        lines.append(f"-# {' · '.join(details)}")
    if step.plan and step.ended is None:
        lines.append(f"-# {plain(str(step.plan), _LONGEST_ACTIVITY)}")
    return "\n".join(lines)


def _state(step: Step) -> str:
    return "stopped" if step.stopped else step.state


def _count_states(steps: Sequence[Step]) -> str:
    counts = Counter(_state(step) for step in steps)
    return ", ".join(f"{number} {state}" for state, number in counts.items())
