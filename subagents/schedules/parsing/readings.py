"""The two results of reading a schedule's words: a meaning, or an error."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CronReading:
    """One meaning of a typed schedule, or of its times or its days alone."""

    # Cron's fields for this part: the minute and hour, the three for days, or all five.
    fields: str
    # The same meaning for a person to read. Typing these words gives the same fields.
    words: str


class Unreadable(Exception):
    """The error for words that are no schedule. The user is then given examples."""
