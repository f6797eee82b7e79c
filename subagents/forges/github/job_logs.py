"""Cutting a job's log down to the step that failed."""

import re
from datetime import UTC, datetime

from subagents.base.text import strip_colours

_STAMP = re.compile(r"\ufeff?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?Z ?")
_ERROR, _EXIT, _STEP = "##[error]", "##[error]Process completed", "##[group]Run "


def failing_part(log: bytes, started: str | None, completed: str | None) -> str:
    """The lines of the step that ran between those times, without their timestamps."""
    first, last = _second(started) or "", _second(completed) or "~"
    everything, during, second = [], [], ""
    for line in log.decode("utf-8", "replace").replace("\r\n", "\n").split("\n"):
        if stamp := _STAMP.match(line):
            second, line = stamp[1], line[stamp.end() :]
        everything.append(line)
        if first <= second <= last:
            during.append(line)
    lines = during or everything
    # Times are whole seconds, so the ends may be of the steps before and after.
    if errors := [index for index, line in enumerate(lines) if line.startswith(_ERROR)]:
        end = next((index for index in errors if lines[index].startswith(_EXIT)), errors[-1])
        starts = [index for index in range(end) if lines[index].startswith(_STEP)]
        lines = lines[starts[-1] if starts else 0 : end + 1]
    text = strip_colours("\n".join(line for line in lines if line != "##[endgroup]"))
    return text.replace(_ERROR, "Error: ").replace("##[group]", "")


def _second(moment: str | None) -> str | None:
    return moment and datetime.fromisoformat(moment).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S")
