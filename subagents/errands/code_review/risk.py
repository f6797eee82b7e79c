"""Which files to read first when not all can be, and which belong together."""

import re

from subagents.inputs.diffs.files import FileDiff

_TEST = re.compile(
    r"(?:^|[/_.-])(?:__)?(?i:tests?|specs?|e2e|fixtures?|mocks?|testdata|examples?)(?:__)?[/_.-]"
    r"|[a-z]Tests?\.\w+$"
)
_PROSE = re.compile(
    r"(?:^|/)(?:docs?|locales?|i18n|translations?)/|\.(?:mdx?|rst|txt|po|csv|svg)$", re.IGNORECASE
)
_DATA = re.compile(r"\.(?:json|ya?ml|toml|xml|ini|cfg|s?css|html)$", re.IGNORECASE)
_SENSITIVE_PATH = re.compile(
    r"auth(?!or(?!i))|login|passw|secur|crypt|permission|token|session|pay(?!load)|billing|refund"
    r"|migrat|\.sql$|\.tf$|workflows/|dockerfile",
    re.IGNORECASE,
)
_SENSITIVE_CODE = re.compile(
    r"\b(?:eval|exec|system|popen|subprocess|pickle|unsafe|memcpy|strcpy|innerHTML|mutex|rmtree)\b"
    r"|DELETE FROM|DROP TABLE|verify ?= ?False"
)
_TEST_AFFIX = re.compile(r"^test_?|_?(?:tests?|spec)$")


def risk_rank(file: FileDiff) -> int:
    """0 for code near money, access or data; then other code, settings, tests and prose."""
    if file.change == "deleted" or _PROSE.search(file.path):
        return 4
    if _TEST.search(file.path):
        return 3
    changed = (one.text for hunk in file.hunks for one in hunk.stretches if one.sign != " ")
    if _SENSITIVE_PATH.search(file.path) or any(map(_SENSITIVE_CODE.search, changed)):
        return 0
    return 2 if _DATA.search(file.path) else 1


def subject_of(path: str) -> str:
    """The same for a file, its test and its header: `pay.c`, `pay.h`, `tests/test_pay.py`."""
    folder, _, name = path.lower().rpartition("/")
    stem = _TEST_AFFIX.sub("", name.partition(".")[0])
    is_general = stem in ("", "index", "__init__", "mod", "main", "lib")
    return (folder.rpartition("/")[2] or name) if is_general else stem
