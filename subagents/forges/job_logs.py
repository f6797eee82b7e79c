"""Extraction of the failed step from the log of a CI job."""

import re
from datetime import UTC, datetime
from io import StringIO

from subagents.base.logs import clean_log
from subagents.base.text import Lines, decode_without_zeros

_TIMESTAMP = re.compile(r"\ufeff?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?Z")
_ERROR_MARK = "##[error]"
_EXIT_MARK = "##[error]Process completed"
_STEP_MARK = "##[group]Run "


def failing_part(log: bytes, started: str | None, completed: str | None) -> str:
    """Return the lines of the step that ran between two ISO times, without the runner's marks.

    A time that is None sets no bound. If no line lies between the times, the whole log is searched.
    """
    whole_log = decode_without_zeros(log)
    text = _lines_between(whole_log, started, completed) or f"{whole_log}\n"
    # Times are whole seconds, so the first and last lines may belong to neighbouring steps.
    text = _cut_to_failed_step(text)
    return clean_log(text)[:-1].replace(_ERROR_MARK, "Error: ")


def _lines_between(log: str, started: str | None, completed: str | None) -> str:
    """Return the lines logged between two times. A line with no time has the previous line's."""
    # Timestamps are compared as text: "" sorts before all of them, and "~" after.
    first = _to_utc_second(started) if started else ""
    last = _to_utc_second(completed) if completed else "~"
    lines = StringIO()
    second = ""
    for line in Lines(log):
        timestamp = _TIMESTAMP.match(line)
        if timestamp:
            second = timestamp[1]
        if first <= second <= last:
            lines.write(f"{line}\n")
    return lines.getvalue()


def _cut_to_failed_step(text: str) -> str:
    """Keep the lines from the failed step's header to its error, if `text` marks an error."""
    error = text.find(_EXIT_MARK)
    if error < 0:
        error = text.rfind(_ERROR_MARK)
    if error < 0:
        return text
    header = max(0, text.rfind(_STEP_MARK, 0, error))
    start = text.rfind("\n", 0, header) + 1
    end = text.index("\n", error) + 1
    return text[start:end]


def _to_utc_second(moment: str) -> str:
    """Rewrite an ISO time as the log's timestamps begin: in UTC, and to the second."""
    return datetime.fromisoformat(moment).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S")
