"""Files like `.env`, whose values are secret whatever they look like."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from subagents.base.files import read_regular
from subagents.base.text import decode
from subagents.secrets.redaction import REDACTED, WINDOW, find_secrets, is_env_file, is_secret_file
from subagents.secrets.values import is_default, is_stand_in, is_words

_MAX_ENV_BYTES = 100_000
# Its start tells what a line is, and a regex over megabytes would stop every other thread.
_LINE_START = 4000
# A name is kept only when a value follows: a line of base64 can end in `=`.
_ENTRY = re.compile(
    r"""(?P<head>\s*(?:\#\s*)?(?:export\s+|-\s+)?["']?(?P<name>[A-Za-z_][\w.-]{0,80})["']?"""
    r"""\s*(?:=(?!=)|:(?=\s|["'])|:$)[ \t]*)(?P<value>.*)"""
)
_NO_VALUE = re.compile(r"""[\s{}\[\],"']*""")
_VARIABLE = re.compile(r"(?:export )?[A-Z][A-Z0-9_]*=(?=.)")
# `DEBUG=1 npm start fails` is not one. Several can share a line: Discord joins pasted lines.
_ONLY_VARIABLES = re.compile(
    r"""(?:(?:export )?[A-Z][A-Z0-9_]*=(?:"[^"]*"|'[^']*'|\S)*+\s*)++(?:\#.*)?"""
)
_PATCHED_PATH = re.compile(r'(?:---|\+\+\+) "?([^\t"]+)')
# These hold ordinary settings as well.
_SETTINGS_FILE = re.compile(r"(?:.*/)?(?:\.npmrc|\.pypirc|[^/]*\.tfvars)", re.IGNORECASE)
# The word must end there: `KEYCLOAK` and `AUTHOR` name no secret.
_SECRET_NAME = re.compile(
    r"(?i:secret|pass(?:word|wd|phrase|code)?|pwd|token|key|salt|credential|dsn|auth$)"
    r"[sS]?(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?i:key|hash))"
)
_DESCRIBING_NAME = re.compile(
    r"[_.-](?:ID|REALM|PROVIDER|TYPE|MODE|METHOD|STRATEGY|SCHEME|ALGORITHM|HASHER|POLICY|STORE"
    r"|ISSUER|AUDIENCE|SCOPE|DOMAIN|HEADER|COOKIE|FIELD|PREFIX|ALIAS|ROLE|GROUP|TENANT|URL|URI)S?$",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(
    r"(?:^|_)(?:NAME|USER(?:NAME)?|HOST(?:NAME|S)?|PORT|ENV|LEVEL|PATH|DIR|FILE|HOME|WORKSPACE"
    r"|REGION|MODEL|MODULE|VERSION|BRANCH|PROFILE|IDS|TZ|LANG|LOCALE|DB|DATABASE"
    r"|BUCKET|QUEUE|DRIVER|BACKEND|CONNECTION)$",
    re.IGNORECASE,
)
# Hiding a well-known default would protect nothing, and would garble every file that has the word.
_MODE = re.compile(
    r"development|production|localhost|true|false|(?:en|dis)abled|required|optional",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^:/]*:([^/]+)@")
_PLAIN_VALUE = re.compile(
    r"[A-Za-z]{1,15}|[\d.:]+|[.~]*/.*|\$.*|\w+://[\w.-]+(?::\d+)?[/a-z\d]{0,12}"
)


def redact_line(path: str, line: str) -> str:
    """One line of the file at `path`, without its value if that is a secret file."""
    return _without_value(line) if is_secret_file(path) else line


def _without_value(line: str) -> str:
    if len(line) > _LINE_START:
        line = line[:_LINE_START] + "…"
    if _NO_VALUE.fullmatch(line):
        return line
    entry = _ENTRY.fullmatch(line)
    if entry and not _NO_VALUE.fullmatch(entry["value"]):
        return entry["head"] + REDACTED
    is_bare_name = entry and (entry["name"].isupper() or ":" in entry["head"])
    return line if is_bare_name else REDACTED


def redact_file(path: str, text: str) -> str:
    """`text` without the values of a secret file, be it that file, a paste of one or a patch.

    Line numbers stay right. Secrets that show by their shape are left to the Redactor.
    """
    if is_secret_file(path):
        return _joined(map(_without_value, _lines(text)))
    if _looks_like_env(text):
        return _joined(map(_without_variable, _lines(text)))
    return _joined(_redact_patch(_lines(text))) if "\n+++ " in text else text


def secret_in_line(path: str, line: str) -> str | None:
    """The kind of secret that adding this line to `path` would commit, if any."""
    kinds = find_secrets(line)
    if kinds:
        return kinds[0]
    if is_env_file(path):
        return "value in an environment file" if any(env_secrets(line)) else None
    if _SETTINGS_FILE.fullmatch(path):
        is_hidden = _sets_a_secret(line)
    else:
        is_hidden = redact_line(path, line) != line
    is_comment = line.lstrip().startswith("#")
    return "content of a secrets file" if is_hidden and not is_comment else None


def _sets_a_secret(line: str) -> bool:
    # In an `.npmrc`, a registry's address can stand before the name.
    entry = _ENTRY.fullmatch(re.sub(r"^[/@][^=]*:", "", line))
    if entry and _SECRET_NAME.search(entry["name"]):
        return any(env_secrets(entry[0]))
    return not all(map(is_words, re.findall(r"[A-Za-z0-9+]{20,}", line)))


def env_secrets(text: str) -> Iterator[str]:
    """The values worth hiding wherever they turn up. `production` and `localhost` are not."""
    for entry in filter(None, map(_ENTRY.fullmatch, text.splitlines())):
        name = entry["name"]
        written = entry["value"].strip()
        quoted = re.match(r"""(["'])(.*?)\1""", written)
        value = quoted[2] if quoted else written.partition(" #")[0].strip()
        yield from secrets_of(name, value)


def secrets_of(name: str, value: str) -> list[str]:
    """Of one variable: its value unless that is plain, and the password in it if it is a URL."""
    values = [] if _is_plain(name, value) else [value]
    values += _URL_PASSWORD.findall(value)
    return [one for one in values if one and not (is_default(one) or _MODE.fullmatch(one))]


def _is_plain(name: str, value: str) -> bool:
    if _PLAIN_NAME.search(name) or is_stand_in(value):
        return True
    if _DESCRIBING_NAME.search(name):
        return is_words(value) or bool(_PLAIN_VALUE.fullmatch(value))
    return bool(_PLAIN_VALUE.fullmatch(value)) and not _SECRET_NAME.search(name)


def _looks_like_env(text: str) -> bool:
    lines = [line for line in text[:4000].split("\n") if line.strip() and line[0] not in "#`"]
    return sum(bool(_ONLY_VARIABLES.fullmatch(line)) for line in lines) * 2 > len(lines)


def _without_variable(line: str) -> str:
    variable = _VARIABLE.match(line, 0, _LINE_START)
    return variable[0] + REDACTED if variable else line


def _redact_patch(lines: Iterable[str]) -> Iterator[str]:
    is_secret = in_hunks = False
    for line, following in pairwise(chain(lines, [""])):
        if line.startswith("diff --git ") or (line[:4] == "--- " and following[:4] == "+++ "):
            is_secret = in_hunks = False
        in_hunks = in_hunks or line.startswith("@@")
        if not in_hunks and (path := _PATCHED_PATH.match(line, 0, _LINE_START)):
            is_secret |= is_secret_file(path[1])
        if not (is_secret and in_hunks):
            yield line
        elif line.startswith("@@"):  # Git copies a line of the file after the second `@@`.
            yield "@@".join(line.split("@@", 2)[:2]) + "@@"
        else:
            yield line[0] + _without_value(line[1:]) if line[:1] in ("+", "-", " ") else line


def _lines(text: str) -> Iterator[str]:
    """Splitting or joining millions of lines in one call would stop every other thread."""
    start = 0
    while (end := text.find("\n", start + WINDOW)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def _joined(lines: Iterator[str]) -> str:
    return "\n".join(map("\n".join, iter(lambda: list(islice(lines, WINDOW)), [])))


def env_values(file: str) -> list[str]:
    """The secrets of a `.env` file. Blocks."""
    text = decode(read_regular(file, _MAX_ENV_BYTES) or b"")
    # UTF-16 without a byte order mark has a zero between the letters of a secret.
    return list(env_secrets(text.replace("\0", "")))
