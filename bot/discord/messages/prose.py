"""A model's Markdown as Discord should get it: no ping, no link preview, no table."""

import re
from collections.abc import Iterator
from itertools import groupby

from bot.discord.messages.markup import code_block
from subagents.base.text import printable, strip_colours
from subagents.secrets.redaction import Redactor

# Inline code and links up to this long are kept whole when a line is split.
LONGEST_SPAN = 300

_ZERO_WIDTH = "\u200b"
_FENCE = re.compile(r"( *)(`{3,}|~{3,}) *([\w+#.-]{0,20})[^`]*")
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
    """Safe markup that keeps the text's emphasis, lists and code. Every fence is closed."""
    clean = _PING.sub(
        f"@{_ZERO_WIDTH}", printable(_redact(strip_colours(text.replace("\r\n", "\n"))))
    )
    blocks = (
        "\n".join(map(_inline, _without_tables(lines)))
        if language is None
        else code_block("\n".join(lines), language)
        for language, lines in _blocks(clean)
        if lines
    )
    return "\n".join(blocks).strip()


def _blocks(text: str) -> Iterator[tuple[str | None, list[str]]]:
    """Runs of lines: code with its language, or prose with None."""
    opening: re.Match[str] | None = None
    lines: list[str] = []
    for line in text.split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and not opening:
            yield None, lines
            opening = fence
            lines = []
        elif fence and opening and fence[2].startswith(opening[2]) and not fence[3]:
            yield opening[3], lines
            opening = None
            lines = []
        else:
            lines.append(line.removeprefix(opening[1]) if opening else line)
    yield (opening[3] if opening else None), lines


def _inline(line: str) -> str:
    def safe(match: re.Match[str]) -> str:
        url = match["url"]
        if url:
            if len(url) <= LONGEST_SPAN:
                return f"<{url}>"
            return url.replace("://", f":{_ZERO_WIDTH}//")
        stars = match["stars"]
        if stars:
            return stars + _INLINE.sub(safe, match["stressed"]) + stars
        if match["stray"]:
            return "".join(f"\\{mark}" for mark in match[0])
        return match[0] + _ZERO_WIDTH if match["broken"] else match[0]

    # A link shows where it leads: a model can be talked into disguising one.
    return _INLINE.sub(safe, _MASKED_LINK.sub(r"\1 (\2)", line))


def _without_tables(lines: list[str]) -> Iterator[str]:
    """Discord draws no tables, and a phone has no room for one: each row becomes a list item."""
    for _, group in groupby(lines, key=lambda line: "|" in line):
        rows = list(group)
        if len(rows) < 3 or "|" not in rows[0] or not _is_rule(rows[1]):
            yield from rows
            continue
        headings = _cells(rows[0])
        for first, *others in map(_cells, rows[2:]):
            yield f"- **{first.strip('*')}**" if first else "-"
            labels = (*headings[1:], *[""] * len(others))
            for heading, cell in zip(labels, others, strict=False):
                if cell:
                    yield f"  - {heading}: {cell}" if heading else f"  - {cell}"


def _is_rule(line: str) -> bool:
    return "-" in line and not line.strip(" |:-")


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().strip("|"))]
