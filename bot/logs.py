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
    handler = _QuietHandler()
    handler.setFormatter(_RedactingFormatter(redact, as_json=style == "json"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    # Libraries log only from WARNING up, and discord.py from INFO up. Below those levels they
    # would log whole requests, with people's messages in them.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("discord").setLevel(max(level, logging.INFO))
    for package in ("bot", "subagents"):
        logging.getLogger(package).setLevel(level)
    logging.captureWarnings(True)
    threading.excepthook = lambda failure: log.error("A thread failed.", exc_info=failure.exc_value)
    sys.unraisablehook = lambda failure: log.error("A clean-up failed.", exc_info=failure.exc_value)


class _QuietHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """A handler that writes to standard error and never reports its own failures."""

    def handleError(self, record: logging.LogRecord) -> None:
        """Do nothing. The default would print the record's arguments unredacted."""


class _RedactingFormatter(logging.Formatter):
    """A formatter that writes a record as JSON or as text, without secrets."""

    def __init__(self, redact: Redactor, *, as_json: bool) -> None:
        super().__init__()
        self._redact = redact
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        """Return a record as one redacted line. In text, a traceback follows that line."""
        try:
            message = record.getMessage()
        except (TypeError, ValueError):  # The arguments do not fit the format string.
            message = f"{record.msg} {record.args}"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": time,
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        # A caller adds fields of its own with `extra={"facts": {...}}`.
        entry |= getattr(record, "facts", {})
        if record.exc_info and record.exc_info[1]:
            entry["traceback"] = self.formatException(record.exc_info)
        # Redaction comes first, because JSON's escapes would hide a secret's shape.
        entry = self._redact.deep({key: value for key, value in entry.items() if value is not None})
        if self._as_json:
            return json.dumps(entry)
        traceback = entry.pop("traceback", None)
        words = [entry.pop(key) for key in ("time", "level", "message")]
        words += [f"{key}={value}" for key, value in entry.items()]
        line = one_line(" ".join(words))
        return line if traceback is None else f"{line}\n{printable(traceback)}"
