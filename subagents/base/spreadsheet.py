"""CSV whose text a spreadsheet leaves as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from subagents.base.text import one_line

# What would be run as a formula, or rounded as a number: a Discord id has too many digits.
_NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠'\d.]")


def to_csv(columns: Sequence[str], rows: Iterable[object]) -> str:
    """The attributes `columns` of each row. Text that needs it gets a leading apostrophe."""
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(columns)
    writer.writerows([_cell(getattr(row, column)) for column in columns] for row in rows)
    return output.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
        text = re.sub(r';(?=[\s"]*[=+\-@])', ";'", one_line(value))
        return f"'{text}" if _NOT_TEXT.match(text) else text
    if isinstance(value, float):
        return f"{value:.6f}"
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
