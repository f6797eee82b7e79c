"""What a part of a typed schedule can mean."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CronReading:
    # Cron's fields for this part: the minute and hour, the three for days, or all five.
    fields: str
    # The same for a reader. Typing these words gives the same fields.
    words: str


class Unreadable(Exception):
    """The words are no schedule, and there is no better advice than to give examples."""
