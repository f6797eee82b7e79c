"""Files like `.env`, whose values are secret whatever they look like."""

import re
from collections.abc import Iterator

from subagents.base.files import read_regular
from subagents.base.text import decode
from subagents.secrets.redaction import REDACTED, find_secrets, is_env_file, is_secret_file

_MAX_ENV_BYTES = 100_000
# A name is kept only when a value follows: a line of base64 can end in `=`.
_ENTRY = re.compile(
    r"""(?P<head>\s*(?:\#\s*)?(?:export\s+|-\s+)?["']?(?P<name>[A-Za-z_][\w.-]{0,80})["']?"""
    r"""\s*(?:=(?!=)|:(?=\s|["'])|:$)[ \t]*)(?P<value>.*)"""
)
_NO_VALUE = re.compile(r"""[\s{}\[\],"']*""")
_VARIABLE = re.compile(r"^((?:export )?[A-Z][A-Z0-9_]*=).+", re.MULTILINE)
# `DEBUG=1 npm start fails` is not one. Several can share a line: Discord joins pasted lines.
_ONLY_VARIABLES = re.compile(
    r"""(?:(?:export )?[A-Z][A-Z0-9_]*=(?:"[^"]*"|'[^']*'|\S)*+\s*)++(?:\#.*)?"""
)
_PATCH_HEADER = re.compile(r"\n(?=diff --git |--- .*\n\+\+\+ )")
_PATCHED_PATH = re.compile(r'^(?:---|\+\+\+) "?([^\t"\n]+)', re.MULTILINE)
_SECRET_NAME = re.compile(r"secret|pass|pwd|token|key|salt|credential|auth|dsn", re.IGNORECASE)
_PLAIN_NAME = re.compile(
    r"(?:^|_)(?:NAME|USER(?:NAME)?|HOST(?:NAME|S)?|PORT|ENV|LEVEL|PATH|DIR|FILE|HOME|WORKSPACE"
    r"|REGION|MODEL|MODULE|VERSION|BRANCH|PROFILE|IDS|TZ|LANG|LOCALE|DB|DATABASE"
    r"|BUCKET|QUEUE|DRIVER|BACKEND|CONNECTION)$",
    re.IGNORECASE,
)
# Hiding a well-known default would protect nothing, and would garble every file that has the word.
_DEFAULTS = re.compile(
    r"postgres(?:ql)?|password|change.?me|development|production|localhost|rabbitmq|minioadmin",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^:/]*:([^/]+)@")
_PLAIN_VALUE = re.compile(
    r"[A-Za-z]{1,15}|[\d.:]+|[.~]*/.*|\$.*|\w+://[\w.-]+(?::\d+)?[/a-z\d]{0,12}"
)


def redact_line(path: str, line: str) -> str:
    """One line of the file at `path`, without its value if that is a secret file."""
    if not is_secret_file(path) or _NO_VALUE.fullmatch(line):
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
        return "\n".join(redact_line(path, line) for line in text.split("\n"))
    if _looks_like_env(text):
        return _VARIABLE.sub(rf"\1{REDACTED}", text)
    if "\n+++ " in text and any(map(is_secret_file, _PATCHED_PATH.findall(text))):
        return "\n".join(map(_redact_patched_file, _PATCH_HEADER.split(text)))
    return text


def secret_in_line(path: str, line: str) -> str | None:
    """The kind of secret that adding this line to `path` would commit, if any."""
    if kinds := find_secrets(line):
        return kinds[0]
    if is_env_file(path):
        return "value in an environment file" if any(env_secrets(line)) else None
    is_hidden = redact_line(path, line) != line and not line.lstrip().startswith("#")
    return "content of a secrets file" if is_hidden else None


def env_secrets(text: str) -> Iterator[str]:
    """The values worth hiding wherever they turn up. `production` and `localhost` are not."""
    for entry in filter(None, map(_ENTRY.fullmatch, text.splitlines())):
        name, written = entry["name"], entry["value"].strip()
        quoted = re.match(r"""(["'])(.*?)\1""", written)
        value = quoted[2] if quoted else written.partition(" #")[0].strip()
        is_plain = _PLAIN_VALUE.fullmatch(value) and not _SECRET_NAME.search(name)
        values = [] if is_plain or _PLAIN_NAME.search(name) else [value]
        values += _URL_PASSWORD.findall(value)
        yield from (one for one in values if one and not _DEFAULTS.fullmatch(one))


def _looks_like_env(text: str) -> bool:
    lines = [line for line in text[:4000].split("\n") if line.strip() and line[0] not in "#`"]
    return sum(bool(_ONLY_VARIABLES.fullmatch(line)) for line in lines) * 2 > len(lines)


def _redact_patched_file(patch: str) -> str:
    head, hunk_mark, body = patch.partition("\n@@")
    path = next(filter(is_secret_file, _PATCHED_PATH.findall(head)), None)
    if path is None or not hunk_mark:
        return patch

    def hide(line: str) -> str:
        if line.startswith("@@"):  # Git copies a line of the file after the second `@@`.
            return "@@".join(line.split("@@")[:2]) + "@@"
        return line[0] + redact_line(path, line[1:]) if line[:1] in ("+", "-", " ") else line

    return "\n".join([head, *map(hide, f"@@{body}".split("\n"))])


def env_values(file: str) -> list[str]:
    """The secrets of a `.env` file. Blocks."""
    return list(env_secrets(decode(read_regular(file, _MAX_ENV_BYTES) or b"")))
