"""A notebook's change as a diff of its cells' sources, without outputs or metadata."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

MAX_NOTEBOOK_BYTES = 20_000_000
_SOURCE_KEY = re.compile(r'^([ \t]*)"source": ?(\[$)?', re.MULTILINE)
# Comparing takes up to the square of this.
_MOST_LINES = 5000


class _Line(NamedTuple):
    text: str
    cell: str
    # In the file, so that a finding leads to the right place.
    number: int


def cell_hunks(old: str, new: str) -> str:
    """Hunks in git's form. An empty text is no notebook; one that is damaged raises ValueError."""
    before = list(_lines(old))
    after = list(_lines(new))
    if max(len(before), len(after)) > _MOST_LINES:
        raise ValueError("too long")
    matcher = SequenceMatcher(None, [one.text for one in before], [one.text for one in after])
    rows: list[tuple[str, _Line]] = []
    for group in matcher.get_grouped_opcodes():
        for tag, start, end, new_start, new_end in group:
            # A removed line has the number of the line after it, unless the whole file goes.
            place = after[min(new_start, len(after) - 1)] if after else None
            if tag != "equal":
                rows += [("-", (place or one)._replace(text=one.text)) for one in before[start:end]]
            rows += [(" " if tag == "equal" else "+", one) for one in after[new_start:new_end]]
    return "".join(_hunks(rows))


def _hunks(rows: list[tuple[str, _Line]]) -> Iterator[str]:
    """A new one wherever the numbers jump. Each claims to be long, so `-- ` ends none."""
    expected = None
    for sign, line in rows:
        if line.number != expected:
            yield f"@@ -{line.number},{_MOST_LINES} +{line.number} @@ {line.cell}\n"
        yield f"{sign}{line.text}\n"
        expected = line.number + (sign != "-")


def _lines(notebook: str) -> Iterator[_Line]:
    if not notebook:
        return
    try:
        cells = [
            (str(it["cell_type"]), "".join(it["source"])) for it in json.loads(notebook)["cells"]
        ]
    except (LookupError, TypeError, RecursionError):
        raise ValueError("no notebook") from None
    starts = _source_starts(notebook)
    for index, (kind, source) in enumerate(cells):
        start, is_list = starts[index] if len(starts) == len(cells) else (1, False)
        # JSON can spell half of a character.
        for offset, text in enumerate(source.encode(errors="replace").decode().splitlines()):
            yield _Line(text, f"cell {index + 1} ({kind})", start + (offset + 1) * is_list)


def _source_starts(notebook: str) -> list[tuple[int, bool]]:
    """The line of each cell's `source`, and whether its lines follow one by one."""
    keys = list(_SOURCE_KEY.finditer(notebook))
    # An output may have a key of that name too, further in.
    indent = min((len(key[1]) for key in keys), default=0)
    starts = []
    number = 1
    at = 0
    for key in (key for key in keys if len(key[1]) == indent):
        number = number + notebook.count("\n", at, key.start())
        at = key.start()
        starts.append((number, bool(key[2])))
    return starts
