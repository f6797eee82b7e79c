"""Keeping a small model from rambling on until its token limit cuts the whole answer off."""

import re
from typing import Any


def at_most(characters: int) -> dict[str, Any]:
    """A field's metadata. A local server stops the text there; a longer one is not refused."""
    return {"json_schema_extra": {"maxLength": characters}}


def whole_sentences(text: str | None, characters: int) -> str:
    """Without the unfinished end of a text that the server stopped at `characters`."""
    if text is None or len(text) != characters:
        return text or ""
    finished = re.match(r".*[.!?。](?=\s|$)", text, re.DOTALL)
    return finished[0] if finished else ""
