"""Cutting a job's log down to the step that failed."""

import re
from datetime import UTC, datetime
from io import StringIO

from subagents.base.logs import clean_log
from subagents.base.text import Lines, decode

_SECOND = re.compile(r"\ufeff?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?Z")
_ERROR, _EXIT, _STEP = "##[error]", "##[error]Process completed", "##[group]Run "


def failing_part(log: bytes, started: str | None, completed: str | None) -> str:
    """The lines of the step that ran between those times, without what the runner added."""
    first = _second(started) or ""
    last = _second(completed) or "~"
    everything = decode(log)
    during = StringIO()
    second = ""
    for line in Lines(everything):
        stamp = _SECOND.match(line)
        if stamp:
            second = stamp[1]
        if first <= second <= last:
            during.write(f"{line}\n")
    text = during.getvalue() or f"{everything}\n"
    # Times are whole seconds, so the ends may be of the steps before and after.
    end = text.find(_EXIT)
    if end >= 0 or (end := text.rfind(_ERROR)) >= 0:
        start = text.rfind("\n", 0, max(0, text.rfind(_STEP, 0, end))) + 1
        text = text[start : text.index("\n", end) + 1]
    return clean_log(text)[:-1].replace("##[error]", "Error: ")


def _second(moment: str | None) -> str | None:
    return moment and datetime.fromisoformat(moment).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S")
