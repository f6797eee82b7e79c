"""Discord's limits, and keeping other people's text from turning into markup."""

import re
from datetime import datetime

from subagents.base.text import one_line, printable
from subagents.secrets.redaction import Redactor

MAX_CONTENT = 2000
MAX_DESCRIPTION = 4096
MAX_CHOICES = 25
MAX_CHOICE = 100
MAX_CUSTOM_ID = 100

_ZERO_WIDTH = "\u200b"
# `plain` redacts this much beyond its limit, so that a secret which crosses the limit is found.
_REDACTION_LOOKAHEAD = 4000
_MARKDOWN = re.compile(r"[\\*_~|`\[\]<]|^[>#+-]|(?<=^\d)\.(?= )")
_PING_OR_LINK = re.compile(
    r"@(?=everyone|here)|(?<=<)(?=[#/:@]|[ta]:)|:(?=//)|discord(?:app)?(?=\.(?:gg|com)/)",
    re.IGNORECASE,
)
_redact = Redactor()


def size(text: str) -> int:
    """Return a text's length in UTF-16 units, the strictest way that Discord counts."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip(text: str, limit: int) -> str:
    """Cut a text to `limit` UTF-16 units with an ellipsis, leaving no half of an escape."""
    if size(text) <= limit:
        return text
    # A unit is two bytes, and the ellipsis takes one unit.
    first_bytes = text.encode("utf-16-le", "surrogatepass")[: (limit - 1) * 2]
    return first_bytes.decode("utf-16-le", "ignore").rstrip("\\") + "…"


def plain(text: str, limit: int = MAX_CONTENT) -> str:
    """Return `text` as one redacted line that shows as typed: no markup, ping or link.

    The line is cut to `limit` characters.
    """
    # Redact before escaping, since the redactor would miss a token with an escaped underscore.
    line = one_line(_redact(text[: limit + _REDACTION_LOOKAHEAD])).strip()
    # An invisible character inside a ping or a link keeps Discord from recognising it.
    line = _PING_OR_LINK.sub(rf"\g<0>{_ZERO_WIDTH}", line)
    return clip(_MARKDOWN.sub(r"\\\g<0>", line), limit)


def label(text: str, limit: int = MAX_CHOICE) -> str:
    """Return `text` as one redacted line for a menu or a button, where markup is not read."""
    return clip(one_line(_redact(text)).strip(), limit) or "(blank)"


def code_block(text: str, language: str = "") -> str:
    """Wrap `text` in a code block that its own backticks cannot close."""
    # An invisible character breaks up each run of three backticks.
    body = re.sub(r"`(?=``)", f"`{_ZERO_WIDTH}", printable(text))
    return f"```{language}\n{body}\n```"


def timestamp(moment: datetime) -> str:
    """Return markup that Discord shows as a relative time, such as "20 minutes ago"."""
    return f"<t:{int(moment.timestamp())}:R>"
