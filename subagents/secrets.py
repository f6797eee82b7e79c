"""Finding secrets in text, and taking them out before the text goes anywhere."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

REDACTED = "[redacted]"

# Shorter values (`true`, `8080`) would blank out ordinary words.
_SHORTEST_KNOWN_SECRET = 8

# Where a pattern has a group, only the group is secret.
_PATTERNS = {
    "private key": (
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:[\s\S]{0,12000}?-----END [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"|(?:(?:\s|\\n)[-+ ]*[A-Za-z0-9+/=]{16,})+)"
    ),
    "model API key": r"sk-(?<![A-Za-z0-9]sk-)(?=[\w-]{0,200}[\dA-Z])[\w-]{20,}",
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}",
    "GitLab token": r"glpat-[\w-]{20,}",
    "AWS key": r"A[KS]IA[0-9A-Z]{16}\b",
    "Google API key": r"AIza[\w-]{35}",
    "Slack token": r"xox[abeprs]-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    "Stripe key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    "package token": r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}|hf_[A-Za-z0-9]{34}",
    "Discord token": r"[MNO][\w-]{23,27}\.[\w-]{6}\.(?=[\w-]{0,40}\d)[\w-]{27,}",
    "Discord webhook": r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{20,})",
    "JSON web token": r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{8,}",
    "password in a URL": r"://[^\s/:@]{0,200}:(?![${<\[*])([^\s/@]{3,300})@",
    "authorization header": r"(?:[Bb]earer|Basic) (?=[\w.+/~-]{0,200}\d)([\w.+/~-]{20,}=*)",
    "assigned secret": (
        r"(?i:secret|password|passwd|token|api[_-]?key|access[_-]?key)(?i:_key)?[\"']? ?[:=] ?"
        r"(?:[\"']|(?![\w.]{1,200}[(\[,)]))(?=[\w+/=!@#%^&*-]{0,200}\d)"
        r"(?=[\w+/=!@#%^&*-]{0,200}[A-Za-z])([\w+/=!@#%^&*-]{12,})"
    ),
}
_ENV_FILE = re.compile(r"\.env(?:[.-].*|rc)?|.*\.env", re.IGNORECASE)
_SAMPLE_FILE = re.compile(r".*\.(?:example|sample|template|dist|pub)", re.IGNORECASE)
_KEY_FILE = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:pem|key|p12|pfx|jks|keystore|tfvars|tfstate)"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)"
    r"|credentials(?:\.json)?|secrets?\.(?:ya?ml|json|toml)",
    re.IGNORECASE,
)


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    return {kind: re.compile(pattern, re.ASCII) for kind, pattern in _PATTERNS.items()}


def is_secret_file(path: str) -> bool:
    """Whether a file of this name holds secrets, whatever its content looks like."""
    name = path.rpartition("/")[2]
    is_named_so = _ENV_FILE.fullmatch(name) or _KEY_FILE.fullmatch(name)
    return bool(is_named_so) and not _SAMPLE_FILE.fullmatch(name)


def is_env_file(path: str) -> bool:
    return is_secret_file(path) and bool(_ENV_FILE.fullmatch(path.rpartition("/")[2]))


def find_secrets(text: str) -> list[str]:
    """The kinds of secret in `text`, such as `GitHub token`."""
    return [kind for kind, pattern in _patterns().items() if pattern.search(text)]


def _blank(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    text = match.string
    # Line breaks stay, so that line numbers after a private key are still right.
    breaks = "\n" * text.count("\n", start, end)
    return text[match.start() : start] + REDACTED + breaks + text[end : match.end()]


class Redactor:
    """Removes anything shaped like a secret, and the values that it was told are secret."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known: list[str] = []
        self.learn(known)

    def learn(self, values: Iterable[str]) -> None:
        long_enough = {value for value in values if len(value) >= _SHORTEST_KNOWN_SECRET}
        self._known = sorted(long_enough.union(self._known), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, REDACTED)
        for pattern in _patterns().values():
            text = pattern.sub(_blank, text)
        return text

    def deep(self, value: Any) -> Any:
        """The same JSON-like value with every string in it redacted."""
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {key: self.deep(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.deep(item) for item in value]
        return value
