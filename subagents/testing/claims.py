"""Finding, in a model's prose, the claim that tests pass."""

import re

# This matches "the tests pass", "passes all the tests" and "12 passed".
_CLAIM = re.compile(
    r"(?i)\b(?:\w*tests?|jest|suite|specs)(?: +\w+){0,3} +"
    r"(?:pass(?:e[sd]|ing)?|green|succeed(?:s|ed)?)(?= *(?:\W|$)(?<! )| +(?:now|locally|again|and"
    r"|on|in|with|after|without|too)\b)|\b(?:passes|passed)(?: \w+){0,3} tests\b|\b\d+ passed\b"
)
# One of these words makes a sentence a denial, a condition or a goal.
_NO_CLAIM = re.compile(r"(?i)n't|\b(?:not|never|until|unless|if|once|when|should|must|make)\b")


def claims_passing(text: str) -> bool:
    """Return whether a sentence of a model's text says that tests pass."""
    without_markup = re.sub(r"[*_`:()]", "", text)
    sentences = re.split(r"[.!?]\s|\n", without_markup)
    return any(_CLAIM.search(part) and not _NO_CLAIM.search(part) for part in sentences)
