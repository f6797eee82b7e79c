"""The two-word label by which a subagent's task is shown."""

import re
import unicodedata

from subagents.base.text import shorten

_STOP_WORDS = {"the", "a", "an", "to", "for", "and", "of", "in"}
_LONGEST_WORD = 20
_CHARACTERS_SEARCHED = 1000


def label_for(prompt: str) -> str:
    """Return the first two words that are not stop words: "refactor the utils" → Refactor Utils."""
    words = list(filter(None, map(_strip_punctuation, prompt[:_CHARACTERS_SEARCHED].split())))
    keywords = [word for word in words if word.lower() not in _STOP_WORDS]
    chosen = [shorten(word, _LONGEST_WORD) for word in (keywords or words)[:2]]
    return " ".join(word.capitalize() for word in chosen) or "Task"


def _strip_punctuation(word: str) -> str:
    """Return `word` without the punctuation around it, and without unprintable characters."""
    word = "".join(filter(str.isprintable, word))
    # Each character becomes its Unicode class: L for a letter, N for a number, M for a mark.
    classes = "".join(unicodedata.category(character)[0] for character in word)
    # A word may end with a mark, because many scripts end a word with a vowel sign.
    core = re.search("[LN](?:.*[LNM])?", classes)
    return word[core.start() : core.end()] if core else ""
