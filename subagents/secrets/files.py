"""Redaction of files like `.env`, whose values are secret whatever they look like."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, pairwise

from subagents.base.files import read_regular
from subagents.base.text import decode_without_zeros
from subagents.secrets.redaction import (
    REDACTED,
    WINDOW,
    Redactor,
    find_secrets,
    is_env_file,
    is_secret_file,
)
from subagents.secrets.values import is_default, is_stand_in, is_words

_MAX_ENV_BYTES = 100_000
# Only this much of a line is examined: a regex over megabytes would stop every other thread.
_EXAMINED_LENGTH = 4000
# Whether a text is a pasted `.env` is judged by this much of its start.
_SAMPLE_LENGTH = 4000
# A name is kept only when a value follows: a line of base64 can end in `=`.
_ENTRY = re.compile(
    r"""(?P<head>\s*(?:\#\s*)?(?:export\s+|-\s+)?["']?(?P<name>[A-Za-z_][\w.-]{0,80})["']?"""
    r"""\s*(?:=(?!=)|:(?=\s|["'])|:$)[ \t]*)(?P<value>.*)"""
)
_NO_VALUE = re.compile(r"""[\s{}\[\],"']*""")
_VARIABLE = re.compile(r"(?:export )?[A-Z][A-Z0-9_]*=(?=.)")
# `DEBUG=1 npm start fails` does not match. Variables can share a line: Discord joins pasted lines.
_ONLY_VARIABLES = re.compile(
    r"""(?:(?:export )?[A-Z][A-Z0-9_]*=(?:"[^"]*"|'[^']*'|\S)*+\s*)++(?:\#.*)?"""
)
_PATCHED_PATH = re.compile(r'(?:---|\+\+\+) "?([^\t"]+)')
# These secret files hold ordinary settings as well.
_SETTINGS_FILE = re.compile(r"(?:.*/)?(?:\.npmrc|\.pypirc|[^/]*\.tfvars)", re.IGNORECASE)
# The word must not go on: `KEYCLOAK` and `AUTHOR` name no secret.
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
    """Return one line of the file at `path`, with its value redacted if that is a secret file."""
    return _redact_value(line) if is_secret_file(path) else line


def _redact_value(line: str) -> str:
    """Redact the value of a `name = value` line, or the whole line if it has no such form."""
    if len(line) > _EXAMINED_LENGTH:
        line = line[:_EXAMINED_LENGTH] + "…"
    if _NO_VALUE.fullmatch(line):
        return line
    entry = _ENTRY.fullmatch(line)
    if entry and not _NO_VALUE.fullmatch(entry["value"]):
        return entry["head"] + REDACTED
    # `NAME=` and `name:` have no value to hide. Any other `word=` may be a line of base64.
    is_bare_name = entry and (entry["name"].isupper() or ":" in entry["head"])
    return line if is_bare_name else REDACTED


def redact_file(path: str, text: str) -> str:
    """Redact the values in `text` if it is a secret file, a pasted `.env` or a patch to one.

    Line numbers stay right. Secrets that show by their shape are left to the Redactor.
    """
    if is_secret_file(path):
        return _join_lines(map(_redact_value, _split_lines(text)))
    if _looks_like_env(text):
        return _join_lines(map(_redact_variable, _split_lines(text)))
    if "\n+++ " in text:
        return _join_lines(_redact_patch(_split_lines(text)))
    return text


def redact_output(text: str, redact: Redactor, harmless_lines: Collection[str]) -> str:
    """Redact what a command has printed, which may be a `.env` under any name.

    The `harmless_lines` keep their values, even where the output looks like one.
    """
    pairs = zip(text.split("\n"), redact_file("", text).split("\n"), strict=True)
    lines = [line if line in harmless_lines else redacted for line, redacted in pairs]
    return redact("\n".join(lines))


def secret_in_line(path: str, line: str) -> str | None:
    """Return the kind of secret that adding this line to `path` would commit, if any."""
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
    """Tell whether a line of a file like `.npmrc` holds a secret rather than a plain setting."""
    # In an `.npmrc`, a registry's address can stand before the name.
    entry = _ENTRY.fullmatch(re.sub(r"^[/@][^=]*:", "", line))
    if entry and _SECRET_NAME.search(entry["name"]):
        return any(env_secrets(entry[0]))
    # Under any other name, a long run of characters that does not read as words is a secret.
    return not all(map(is_words, re.findall(r"[A-Za-z0-9+]{20,}", line)))


def env_secrets(text: str) -> Iterator[str]:
    """Yield the values of a `.env` text that are worth hiding wherever they turn up.

    Values such as `production` and `localhost` are not.
    """
    for line in text.splitlines():
        entry = _ENTRY.fullmatch(line)
        if entry is None:
            continue
        written = entry["value"].strip()
        quoted = re.match(r"""(["'])(.*?)\1""", written)
        value = quoted[2] if quoted else written.partition(" #")[0].strip()
        yield from secrets_of(entry["name"], value)


def secrets_of(name: str, value: str) -> list[str]:
    """Return a variable's secrets: its value unless that is harmless, and a URL's password."""
    candidates = [] if _is_harmless(name, value) else [value]
    candidates += _URL_PASSWORD.findall(value)
    return [
        secret
        for secret in candidates
        if secret and not (is_default(secret) or _MODE.fullmatch(secret))
    ]


def _is_harmless(name: str, value: str) -> bool:
    """Tell whether a variable's name and value show it to be an ordinary setting."""
    if _PLAIN_NAME.search(name) or is_stand_in(value):
        return True
    if _DESCRIBING_NAME.search(name):
        return is_words(value) or bool(_PLAIN_VALUE.fullmatch(value))
    return bool(_PLAIN_VALUE.fullmatch(value)) and not _SECRET_NAME.search(name)


def _looks_like_env(text: str) -> bool:
    """Tell whether most of the first lines of `text` only assign variables."""
    # Comments and the lines of a code fence do not count.
    lines = [
        line for line in text[:_SAMPLE_LENGTH].split("\n") if line.strip() and line[0] not in "#`"
    ]
    return sum(bool(_ONLY_VARIABLES.fullmatch(line)) for line in lines) * 2 > len(lines)


def _redact_variable(line: str) -> str:
    """Redact the value of a `NAME=value` line, and return any other line unchanged."""
    variable = _VARIABLE.match(line, 0, _EXAMINED_LENGTH)
    return variable[0] + REDACTED if variable else line


def _redact_patch(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines of a patch, with the values redacted in the hunks of secret files."""
    is_secret = False
    in_hunks = False
    for line, next_line in pairwise(chain(lines, [""])):
        starts_a_file = line.startswith("diff --git ") or (
            line[:4] == "--- " and next_line[:4] == "+++ "
        )
        if starts_a_file:
            is_secret = False
            in_hunks = False
        if line.startswith("@@"):
            in_hunks = True
        if not in_hunks:
            header = _PATCHED_PATH.match(line, 0, _EXAMINED_LENGTH)
            if header and is_secret_file(header[1]):
                is_secret = True
        yield _redact_hunk_line(line) if is_secret and in_hunks else line


def _redact_hunk_line(line: str) -> str:
    """Redact one line of a secret file's hunk, keeping its `+`, `-` or `@@` marker."""
    if line.startswith("@@"):
        # Git copies a line of the file after the second `@@`, so that part is dropped.
        return "@@".join(line.split("@@", 2)[:2]) + "@@"
    if line.startswith(("+", "-", " ")):
        return line[0] + _redact_value(line[1:])
    return line


def _split_lines(text: str) -> Iterator[str]:
    """Yield the lines of `text` in batches: one huge split would stop every other thread."""
    start = 0
    while (end := text.find("\n", start + WINDOW)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def _join_lines(lines: Iterator[str]) -> str:
    """Join `lines` in batches: one huge join would stop every other thread."""
    batches = []
    while batch := list(islice(lines, WINDOW)):
        batches.append("\n".join(batch))
    return "\n".join(batches)


def env_values(file: str) -> list[str]:
    """Read a `.env` file and return its secret values. This call blocks."""
    text = decode_without_zeros(read_regular(file, _MAX_ENV_BYTES) or b"")
    return list(env_secrets(text))
