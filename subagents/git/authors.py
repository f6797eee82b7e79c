"""Telling programs from people among the authors of commits."""

import re

_BOT = re.compile(
    r"\[bot\]|[-_ ]bot(?:$|@)|^(?:bot|dependabot|renovate|github-actions|pre-commit-ci)\b",
    re.IGNORECASE,
)


def is_bot(name: str, email: str) -> bool:
    return bool(_BOT.search(name) or _BOT.search(email))
