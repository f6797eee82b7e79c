"""Keeping posted text from being run as quick actions, such as `/merge` or `/approve`."""

import re

# A line that starts with this is no quick action, and looks the same.
_GUARD = "\u200b"
# GitLab leaves code blocks alone, but only its own parser knows where those end.
_ACTION = re.compile(r"^(?=/\w+(?!\S))", re.MULTILINE)
_SUGGESTION = re.compile(r"^(`{3,})suggestion(\n.*?^\1)$", re.MULTILINE | re.DOTALL)


def as_plain_text(text: str) -> str:
    """Return `text` with a guard before each line that could be a quick action."""
    # GitLab drops these before it looks for actions, which could join the halves of one.
    text = text.replace("\r", "")
    return _ACTION.sub(_GUARD, _SUGGESTION.sub(_safe_suggestion, text))


def as_written(text: str | None) -> str:
    """Return a text from GitLab without the guards of `as_plain_text`."""
    return re.sub(f"(?m)^{_GUARD}(?=/)", "", text or "")


def _safe_suggestion(block: re.Match[str]) -> str:
    """Return a suggestion as a plain code block if a click on it would commit a guard."""
    fence, rest = block.groups()
    return fence + rest if _ACTION.search(rest) else block[0]
