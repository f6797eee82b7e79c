"""Turns a notebook's change into a diff of its cells' sources, without outputs or metadata."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

MAX_NOTEBOOK_BYTES = 20_000_000
_SOURCE_KEY = re.compile(r'^([ \t]*)"source": ?(\[$)?', re.MULTILINE)
# The time that comparing takes can grow with the square of this.
_MOST_LINES = 5000


class _CellLine(NamedTuple):
    """One line of a cell's source."""

    text: str
    cell: str
    # This is the line's number in the notebook's file, so that a finding leads to the right place.
    number: int


def cell_hunks(old: str, new: str) -> str:
    """Return the changes between two notebooks' cells, as hunks in git's form.

    An empty text stands for a notebook that does not exist. Raises ValueError for one that is
    damaged or too long.
    """
    before = list(_cell_lines(old))
    after = list(_cell_lines(new))
    if max(len(before), len(after)) > _MOST_LINES:
        raise ValueError("too long")
    matcher = SequenceMatcher(None, [line.text for line in before], [line.text for line in after])
    rows: list[tuple[str, _CellLine]] = []
    for group in matcher.get_grouped_opcodes():
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                rows += [(" ", line) for line in after[new_start:new_end]]
                continue
            for line in before[old_start:old_end]:
                # A removed line has the number of the line after it, unless the whole file goes.
                place = after[min(new_start, len(after) - 1)] if after else line
                rows.append(("-", place._replace(text=line.text)))
            rows += [("+", line) for line in after[new_start:new_end]]
    return "".join(_format_hunks(rows))


def _format_hunks(rows: list[tuple[str, _CellLine]]) -> Iterator[str]:
    """Yield signed lines as diff text, with a new hunk wherever the line numbers jump.

    Each header claims many old lines, so that the parser does not take `-- ` for the hunk's end.
    """
    next_number = None
    for sign, line in rows:
        if line.number != next_number:
            yield f"@@ -{line.number},{_MOST_LINES} +{line.number} @@ {line.cell}\n"
        yield f"{sign}{line.text}\n"
        next_number = line.number if sign == "-" else line.number + 1


def _cell_lines(notebook: str) -> Iterator[_CellLine]:
    """Yield the source lines of every cell. Raises ValueError if the text is no notebook."""
    if not notebook:
        return
    try:
        cells = [
            (str(cell["cell_type"]), "".join(cell["source"]))
            for cell in json.loads(notebook)["cells"]
        ]
    except (LookupError, TypeError, RecursionError):
        raise ValueError("no notebook") from None
    starts = _source_starts(notebook)
    for index, (kind, source) in enumerate(cells):
        # If the cells cannot be matched to their places in the file, every line is numbered 1.
        start, is_list = starts[index] if len(starts) == len(cells) else (1, False)
        # JSON can spell a lone surrogate, which is no valid text. Encoding replaces it with `?`.
        for offset, text in enumerate(source.encode(errors="replace").decode().splitlines()):
            number = start + offset + 1 if is_list else start
            yield _CellLine(text, f"cell {index + 1} ({kind})", number)


def _source_starts(notebook: str) -> list[tuple[int, bool]]:
    """Return for each cell the line number of its `source`, and whether a list of lines follows."""
    keys = list(_SOURCE_KEY.finditer(notebook))
    # A cell's output may have a `source` key too, so only the least indented keys count.
    indent = min((len(key[1]) for key in keys), default=0)
    starts = []
    number = 1
    position = 0
    for key in keys:
        if len(key[1]) != indent:
            continue
        number += notebook.count("\n", position, key.start())
        position = key.start()
        starts.append((number, bool(key[2])))
    return starts
