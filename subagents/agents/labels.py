"""Two words that stand for an assignment."""

import re
import unicodedata

from subagents.base.text import shorten

_STOP_WORDS = {"the", "a", "an", "to", "for", "and", "of", "in"}
_LONGEST_WORD = 20


def label_for(prompt: str) -> str:
    """`Refactor Utils` for "refactor the utils": the first two words that are not stop words."""
    words = [word for word in map(_bare, prompt[:1000].split()) if word]
    telling = [word for word in words if word.lower() not in _STOP_WORDS]
    chosen = [shorten(word, _LONGEST_WORD) for word in (telling or words)[:2]]
    return " ".join(word.capitalize() for word in chosen) or "Task"


def _bare(word: str) -> str:
    """Without the punctuation around it, or anything that does not print."""
    word = "".join(filter(str.isprintable, word))
    # Marks count as letters: many scripts end a word with a vowel sign.
    kinds = "".join(unicodedata.category(character)[0] for character in word)
    core = re.search("[LN](?:.*[LNM])?", kinds)
    return word[core.start() : core.end()] if core else ""
