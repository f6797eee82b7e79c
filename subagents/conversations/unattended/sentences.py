"""Where the sentences of a model's answer really end."""

import re
from collections.abc import Iterator
from itertools import islice

_CLOSERS = "\"'”’»)\\]*_」』）"
_BULLET = r"(?:[-*+•]|\d{1,3}[.)])[ \t]"
# Code, headings and the numbers of a list are matched only to be passed over.
_TOKEN = re.compile(
    rf"""
    (?P<block>(?P<fence>`{{3,}}+|~{{3,}}+)[^\n`]*+\n(?s:.*?)(?:(?P=fence)[`~]*[ \t]*$|\Z))
    | (?P<ticks>`++)[^\n]{{1,500}}?(?P=ticks)
    | (?P<heading>^\#{{1,6}}[ ][^\n]*+\n*+)
    | ^[ \t]*+{_BULLET}
    | (?P<wide>[。！？।؟]++[{_CLOSERS}]*+)
    | (?P<stop>(?<![.!?…])[.!?…]++[{_CLOSERS}]*+)(?=\s|\Z)
    | (?P<gap>\n(?=[ \t]*+(?:\n|{_BULLET}|\#{{1,6}}[ ])))
    """,
    re.VERBOSE | re.MULTILINE,
)
_NEVER_LAST = re.compile(
    r"(?<![\w./-])(?:e\.g|i\.e|vs|cf|viz|approx|incl|excl|esp|resp|mrs?|dr|prof)\.$",
    re.IGNORECASE,
)
# These end a sentence only if a capital follows.
_MAYBE_LAST = re.compile(
    rf"(?:\b(?:etc|inc|ltd|al|no|fig|eq|ver|(?:[a-z]\.)+[a-z])\.|\.\.|…|[.!?][{_CLOSERS}]+)$",
    re.IGNORECASE,
)
_NEXT = re.compile(r"[ \t]*(.?)")
# An abbreviation is looked for in this many characters at a sentence's end.
_TAIL_LENGTH = 20


def first_sentences(text: str, number: int) -> str:
    """Return the first `number` sentences of `text`, as they are written.

    A paragraph or a list item with no full stop counts as a sentence.
    """
    text = text.strip()
    end = next(islice(_sentence_ends(text), number - 1, None), len(text))
    return text[:end].rstrip()


def _sentence_ends(text: str) -> Iterator[int]:
    """Yield the index just after each sentence. A heading does not count as a sentence."""
    start = 0
    for token in _TOKEN.finditer(text):
        sentence = text[start : token.start()].strip()
        if token["heading"] and not sentence:
            start = token.end()
        elif any(map(str.isalnum, sentence)) and _ends_sentence(token, sentence):
            start = token.end()
            yield start


def _ends_sentence(token: re.Match[str], sentence: str) -> bool:
    """Return whether a match of `_TOKEN` ends the `sentence` that stands before it."""
    if token["gap"]:
        # A sentence that ends with a colon goes on in the list or the paragraph that follows.
        return not sentence.rstrip("*_").endswith((":", "："))
    text = token.string
    end = token.end()
    if not token["stop"]:
        return bool(token["wide"] or token["block"])
    tail = text[max(end - _TAIL_LENGTH, 0) : end]
    # A mark that stands alone is being talked about, as in "pip install -e . first".
    stands_alone = text[token.start() - 1] == " "
    if _MAYBE_LAST.search(tail) or stands_alone:
        following = _NEXT.match(text, end)
        if following and (following[1].islower() or following[1].isdigit()):
            return False
    return not _NEVER_LAST.search(tail)
