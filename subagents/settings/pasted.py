"""Explanations for what copying from a web page or a chat leaves in a settings file."""

import os
import re
import unicodedata
from typing import Any

# Unicode files unusual spaces, line separators and zero-width characters under these categories.
_INVISIBLE_CATEGORIES = ("Zs", "Zl", "Zp", "Cf")
_CURLY_QUOTES = "“”„‘’‚«»"
# Emoji sequences and scripts such as Persian need these between their characters.
_NEEDED_JOINER = re.compile(r"(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f])")
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|#.*""")
_MARKUP = {
    r"^\s*(?:```|~~~)": "a Markdown code fence. Delete the fences around the settings",
    r"^\s*[>*-]\s": "a Markdown quote or list mark at its start. Delete the mark",
    r"^\s*`|=\s*`": "Markdown backticks. Delete them, and put text between straight quotes",
    r"&(?:quot|nbsp);": "an HTML entity such as &quot;. Type the character that it stands for",
}


def pasting_fault(line: str) -> str | None:
    """Say what pasting left in a line that could not be parsed, and how to fix it.

    The answer follows "line 3 has". It never quotes the line, which may hold a secret. The result
    is None if the line shows no sign of pasting.
    """
    # Blank out comments and closed strings. Any character is valid there, so they hold no fault.
    syntax = _STRING_OR_COMMENT.sub('""', line)
    for pattern, fault in _MARKUP.items():
        if re.search(pattern, syntax):
            return fault
    for character in syntax:
        if _is_invisible(character):
            return f"{_describe(character)}; {_invisible_fix(character)}"
        if character in _CURLY_QUOTES:
            return f'a curly quote ({character}). Replace each with a straight quote (")'
        # Unicode's categories P and S are punctuation and symbols.
        if not character.isascii() and unicodedata.category(character)[0] in "PS":
            return f"{_describe(character)} outside quotes. Type the line again in plain ASCII"
    return None


def check_pasted_value(value: Any) -> None:
    """Raise ValueError if any text in a setting has an invisible character or curly quotes around.

    Such a value parses but matches nothing, so a deny rule would silently stop guarding.
    """
    if isinstance(value, dict):
        check_pasted_value(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            check_pasted_value(item)
    elif isinstance(value, str):
        _check_text(value.strip())


def _check_text(text: str) -> None:
    """Raise ValueError if `text` has an invisible character, or curly quotes around it."""
    # A path that exists really is spelt that way.
    if text.isascii() or os.path.exists(os.path.expanduser(text)):
        return
    for character in _NEEDED_JOINER.sub("", text):
        if _is_invisible(character):
            raise ValueError(f"has {_describe(character)}; {_invisible_fix(character)}")
    if text[0] in _CURLY_QUOTES and text[-1] in _CURLY_QUOTES:
        raise ValueError('is in curly quotes; delete them, or use straight quotes (")')


def _is_invisible(character: str) -> bool:
    return character != " " and unicodedata.category(character) in _INVISIBLE_CATEGORIES


def _describe(character: str) -> str:
    """Name a character, as in `the character U+00A0 (no-break space)`."""
    name = unicodedata.name(character, "unnamed").lower()
    return f"the character U+{ord(character):04X} ({name})"


def _invisible_fix(character: str) -> str:
    fix = "replace it with a plain space" if character.isspace() else "delete it"
    return f"it is invisible and often comes with pasted text, so {fix}"
