"""The log of a long-running command: one record a line on standard error, with no secret."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime

from subagents.base.text import one_line, printable
from subagents.secrets.redaction import Redactor
from subagents.settings import Settings

log = logging.getLogger(__name__)


def start_logging(settings: Settings, redact: Redactor) -> None:
    """Route every logger, warning and uncaught exception through `redact`."""
    style = settings.log_format or ("text" if sys.stderr.isatty() else "json")
    handler = _Handler()
    handler.setFormatter(_Formatter(redact, as_json=style == "json"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    # Below these levels the libraries log whole requests, with people's messages in them.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("discord").setLevel(max(level, logging.INFO))
    for own in ("bot", "subagents"):
        logging.getLogger(own).setLevel(level)
    logging.captureWarnings(True)
    threading.excepthook = lambda died: log.error("A thread failed.", exc_info=died.exc_value)
    sys.unraisablehook = lambda lost: log.error("A clean-up failed.", exc_info=lost.exc_value)


class _Handler(logging.StreamHandler):  # type: ignore[type-arg]
    def handleError(self, record: logging.LogRecord) -> None:
        """Says nothing, where the default would print the record's arguments unredacted."""


class _Formatter(logging.Formatter):
    def __init__(self, redact: Redactor, *, as_json: bool) -> None:
        super().__init__()
        self._redact = redact
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            message = f"{record.msg} {record.args}"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": time,
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        entry |= getattr(record, "facts", {})
        if record.exc_info and record.exc_info[1]:
            entry["traceback"] = self.formatException(record.exc_info)
        # Before it is JSON, whose escapes would hide a secret's shape.
        entry = self._redact.deep({key: value for key, value in entry.items() if value is not None})
        if self._as_json:
            return json.dumps(entry)
        start = [entry.pop(key) for key in ("time", "level", "message")]
        traceback = f"\n{printable(entry.pop('traceback'))}" if "traceback" in entry else ""
        return one_line(" ".join([*start, *(f"{k}={v}" for k, v in entry.items())])) + traceback
