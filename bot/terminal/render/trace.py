"""Traces as text. An event is shown from its fields, so a new kind needs no code here."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from bot.phrases import dollars, percent, short_list
from subagents.base.text import count, one_line, printable
from subagents.monitoring.delegated import DelegationSummary
from subagents.monitoring.traces import FullTrace, TracedRun

# These fields say where an event belongs, or are in its heading.
_HEADING_FIELDS = ("event", "at", "span", "parent", "depth", "name", "label")
_INLINE_WIDTH = 80
_MOST_FILES_LISTED = 20


def render_list(runs: Sequence[TracedRun]) -> str:
    """List traced runs, one to a line."""
    width = max((len(run.name) for run in runs), default=0)
    lines = (_run_line(run, width) for run in runs)
    return "\n".join(lines) or "No traces yet. Every run that asks a model leaves one."


def render_trace(trace: FullTrace) -> str:
    """Return a run's heading, then each of its events with that event's fields."""
    lines = [_run_line(trace)]
    if trace.delegation:
        lines += _delegation_lines(trace.delegation)
    lines.append("")
    for event in trace.events:
        indent = "  " * event["depth"]
        # An event's class name, such as "ToolStarted", becomes "tool started".
        kind = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", event["event"]).lower()
        label = f" ({event['label']})" if event["label"] and kind == "started" else ""
        lines.append(f"{event['at']:7.2f} s  {indent}{one_line(event['name'] + label)}: {kind}")
        details = {key: value for key, value in event.items() if key not in _HEADING_FIELDS}
        # The fields start two columns to the right of the event's name.
        lines += (f"{'':13}{indent}{line}".rstrip() for line in _field_lines(details))
    return printable("\n".join(lines))


def _run_line(run: TracedRun, width: int = 0) -> str:
    """Return a run's id, time, name, ending, cost and user. The name is padded to `width`."""
    when = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}"
    return one_line(
        f"{run.id}  {when}  {run.name:{width}}  {run.ending:9}  {run.seconds:5.1f} s  "
        f"{dollars(run.cost_usd)}  {run.user_id or ''}"
    ).rstrip()


def _delegation_lines(run: DelegationSummary) -> Iterator[str]:
    """Yield how a run's subagents did, and which files they touched."""
    yield (
        f"Subagents: {run.completed} of {len(run.subagents)} done · "
        f"{count(run.tool_calls, 'tool call')} · {run.mean_seconds:.1f} s on average"
    )
    for agent in run.subagents:
        facts = [agent.ending, f"{agent.seconds:.1f} s", count(agent.tool_calls, "tool call")]
        if agent.context_share is not None:
            facts.append(f"context {percent(agent.context_share)}")
        yield one_line(f"  {agent.label} ({agent.name}): {' · '.join(facts)}")
    if run.files_touched:
        yield one_line(f"Files touched: {short_list(run.files_touched, _MOST_FILES_LISTED)}")
    if run.files_touched and len(run.subagents) > 1:
        common_files = short_list(run.files_touched_by_all, _MOST_FILES_LISTED)
        yield one_line(f"Touched by all: {common_files or 'none'}")


def _field_lines(values: dict[str, Any]) -> Iterator[str]:
    """Yield an event's fields that are not empty. Long and nested values are indented."""
    for key, value in values.items():
        if value in (None, "", [], {}):
            continue
        if key == "usage":
            tokens = f"{value['input_tokens']:,} tokens in, {value['output_tokens']:,} out"
            yield f"usage: {'cached' if value['cached'] else tokens}, {dollars(value['cost_usd'])}"
        elif key == "context_share":
            yield f"context: {percent(value)}"
        elif isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {line}" for line in _field_lines(value))
        else:
            yield from _text_field_lines(key, _value_as_text(value))


def _text_field_lines(key: str, text: str) -> Iterator[str]:
    """Yield a field on one line, or if its text is long, with the text quoted under its key."""
    if "\n" in text or len(text) > _INLINE_WIDTH:
        yield f"{key}:"
        yield from (f"  | {line}" for line in text.rstrip("\n").split("\n"))
    else:
        yield f"{key}: {text}"


def _value_as_text(value: Any) -> str:
    if isinstance(value, float):
        # Show three significant digits, but no exponent for a large number.
        return f"{value:.3g}" if value < 100 else f"{value:.0f}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
