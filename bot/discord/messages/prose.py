"""A model's Markdown as Discord should get it: no ping, no link preview, no table."""

import re
from collections.abc import Iterator
from itertools import groupby, zip_longest

from bot.discord.messages.markup import code_block
from subagents.base.text import printable, strip_colours
from subagents.secrets.redaction import Redactor

# Inline code and links up to this long are kept whole when a line is split.
LONGEST_SPAN = 300

_ZERO_WIDTH = "\u200b"
_FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}|~{3,}) *(?P<language>[\w+#.-]{0,20})[^`]*")
_PING = re.compile(r"@(?=everyone|here)|(?<=<)@(?=[!&]?\d)")
_MASKED_LINK = re.compile(r"!?\[([^\[\]\n]{0,300})\]\(<?(https?://[^\s()<>]{1,2000})>?\)", re.I)
_INLINE = re.compile(
    rf"(?P<code>(?<!`)`[^`]{{1,{LONGEST_SPAN}}}`(?!`))"
    r"|<?(?P<url>https?://[^\s<>`\\]*[^\s<>`\\.,:;!?\"')\]*_~|])>?"
    r"|(?P<kept>\\[\\`*_~|\[\]#-])"
    # Stars are emphasis only around words. In `*args`, `a*b*c` and `**/*.py` they are code.
    r"|(?<![\w*/])(?P<stars>\*{1,3})(?P<stressed>[^\s*/.,)](?:[^*]{0,300}[^\s*/(])?)(?P=stars)(?![\w*])"
    r"|(?P<bullet>^ *\* )"
    # Discord takes any underscore for markup but a single one within a word.
    r"|(?P<stray>[\\`*]|_{2,}|(?<![^\W_])_|_(?![^\W_])|\|\|+)"
    r"|(?P<broken>\](?=\()|:(?=//)|discord(?:app)?(?=\.(?:gg|com)/))",
    re.IGNORECASE,
)
_redact = Redactor()


def prose(text: str) -> str:
    """Return a model's Markdown as safe markup that keeps its emphasis, lists and code.

    Secrets are redacted, nobody is pinged, and every code block is closed.
    """
    text = strip_colours(text.replace("\r\n", "\n"))
    text = printable(_redact(text))
    text = _PING.sub(f"@{_ZERO_WIDTH}", text)
    blocks = []
    for language, lines in _code_and_prose_blocks(text):
        if not lines:
            continue
        if language is None:
            blocks.append("\n".join(_escape_line(line) for line in _without_tables(lines)))
        else:
            blocks.append(code_block("\n".join(lines), language))
    return "\n".join(blocks).strip()


def _code_and_prose_blocks(text: str) -> Iterator[tuple[str | None, list[str]]]:
    """Yield each block's language and lines. The language is None for prose."""
    opening: re.Match[str] | None = None
    lines: list[str] = []
    for line in text.split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and not opening:
            yield None, lines
            opening = fence
            lines = []
        elif fence and opening and _closes(fence, opening):
            yield opening["language"], lines
            opening = None
            lines = []
        else:
            lines.append(line.removeprefix(opening["indent"]) if opening else line)
    yield (opening["language"] if opening else None), lines


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    """Return whether `fence` ends the code block that `opening` began."""
    return fence["marks"].startswith(opening["marks"]) and not fence["language"]


def _escape_line(line: str) -> str:
    """Escape stray markup in a line of prose, and keep its links from being previewed."""

    def escape(match: re.Match[str]) -> str:
        """Return one match of `_INLINE` in a safe form, according to the group that matched."""
        url = match["url"]
        if url:
            if len(url) <= LONGEST_SPAN:
                return f"<{url}>"  # The angle brackets turn the preview off.
            # A longer address may be cut when the line is split, so it is made no link at all.
            return url.replace("://", f":{_ZERO_WIDTH}//")
        stars = match["stars"]
        if stars:
            return stars + _INLINE.sub(escape, match["stressed"]) + stars
        if match["stray"]:
            return "".join(f"\\{mark}" for mark in match[0])
        # `broken` is part of a link or an invite, which an invisible character disables.
        return match[0] + _ZERO_WIDTH if match["broken"] else match[0]

    # `[text](url)` becomes `text (url)`, since a model can be talked into disguising a link.
    return _INLINE.sub(escape, _MASKED_LINK.sub(r"\1 (\2)", line))


def _without_tables(lines: list[str]) -> Iterator[str]:
    """Yield the lines, with each row of a table turned into a list item.

    Discord draws no tables, and a phone has no room for one.
    """
    for _, group in groupby(lines, key=lambda line: "|" in line):
        rows = list(group)
        # A table has a row of headings, a rule, and at least one row of cells.
        is_table = len(rows) >= 3 and "|" in rows[0] and _is_table_rule(rows[1])
        if not is_table:
            yield from rows
            continue
        headings = _cells(rows[0])[1:]
        for title, *cells in map(_cells, rows[2:]):
            yield f"- **{title.strip('*')}**" if title else "-"
            for heading, cell in zip_longest(headings, cells):
                if cell:
                    yield f"  - {heading}: {cell}" if heading else f"  - {cell}"


def _is_table_rule(line: str) -> bool:
    """Return whether a line is the `|---|---|` under a table's headings."""
    return "-" in line and not line.strip(" |:-")


def _cells(row: str) -> list[str]:
    """Split a table's row into its cells, at each `|` that is not escaped."""
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().strip("|"))]
