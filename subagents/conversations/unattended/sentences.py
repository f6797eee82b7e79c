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


def first_sentences(text: str, number: int) -> str:
    """The start of `text` as it is written. A paragraph or list item with no full stop is one."""
    text = text.strip()
    return text[: next(islice(_ends(text), number - 1, None), None)].rstrip()


def _ends(text: str) -> Iterator[int]:
    start = 0
    for token in _TOKEN.finditer(text):
        said = text[start : token.start()].strip()
        if token["heading"] and not said:
            start = token.end()
        elif any(map(str.isalnum, said)) and _is_end(token, said):
            start = token.end()
            yield start


def _is_end(token: re.Match[str], said: str) -> bool:
    if token["gap"]:
        return not said.rstrip("*_").endswith((":", "："))
    text = token.string
    end = token.end()
    if not token["stop"]:
        return bool(token["wide"] or token["block"])
    tail = text[max(end - 20, 0) : end]
    # A mark that stands alone is being talked about, as in "pip install -e . first".
    if _MAYBE_LAST.search(tail) or text[token.start() - 1] == " ":
        following = _NEXT.match(text, end)
        if following and (following[1].islower() or following[1].isdigit()):
            return False
    return not _NEVER_LAST.search(tail)
