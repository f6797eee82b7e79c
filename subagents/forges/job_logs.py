"""Cutting a job's log down to the step that failed."""

import re
from datetime import UTC, datetime
from io import StringIO

from subagents.base.text import Lines, decode, strip_colours

_STAMP = re.compile(r"\ufeff?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?Z ?")
_ERROR, _EXIT, _STEP = "##[error]", "##[error]Process completed", "##[group]Run "


def failing_part(log: bytes, started: str | None, completed: str | None) -> str:
    """The lines of the step that ran between those times, without their timestamps."""
    first, last = _second(started) or "", _second(completed) or "~"
    everything, during, second = StringIO(), StringIO(), ""
    for line in Lines(decode(log)):
        if stamp := _STAMP.match(line):
            second, line = stamp[1], line[stamp.end() :]
        if line != "##[endgroup]":
            everything.write(f"\n{line}")
            if first <= second <= last:
                during.write(f"\n{line}")
    text = f"{during.getvalue() or everything.getvalue()}\n"
    # Times are whole seconds, so the ends may be of the steps before and after.
    if (end := text.find(f"\n{_EXIT}")) >= 0 or (end := text.rfind(f"\n{_ERROR}")) >= 0:
        text = text[max(0, text.rfind(f"\n{_STEP}", 0, end)) : text.index("\n", end + 1) + 1]
    return strip_colours(text[1:-1]).replace(_ERROR, "Error: ").replace("##[group]", "")


def _second(moment: str | None) -> str | None:
    return moment and datetime.fromisoformat(moment).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S")
