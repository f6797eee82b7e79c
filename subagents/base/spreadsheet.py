"""CSV output in which a spreadsheet will not take text for a formula or a number."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from subagents.base.text import one_line

# Text that starts like this would be run as a formula, or rounded, which ruins a Discord id.
_NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠'\d.]")


def to_csv(columns: Sequence[str], rows: Iterable[object]) -> str:
    """Return CSV with a header, and a line for each row with its attributes named in `columns`."""
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(columns)
    writer.writerows([_format_cell(getattr(row, column)) for column in columns] for row in rows)
    return output.getvalue()


def _format_cell(value: object) -> object:
    """Format a value for CSV. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    if isinstance(value, str):
        # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
        text = re.sub(r';(?=[\s"]*[=+\-@])', ";'", one_line(value))
        return f"'{text}" if _NOT_TEXT.match(text) else text
    if isinstance(value, float):
        return f"{value:.6f}"
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
