"""The search for secrets in text, and their removal before the text goes anywhere."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from subagents.secrets.shapes import SHAPES, Shape

REDACTED = "[redacted]"

# Shorter values (`true`, `8080`) would blank out ordinary words.
_SHORTEST_KNOWN_SECRET = 8
# Most text has none of these clues, and looking for them is far cheaper than matching patterns.
_CLUES = [(clue, shape) for shape in SHAPES for clue in shape.clues]
# Below this length, the sieve saves less time than it takes to load.
_LONG_TEXT = 4000
# A regex stops every other thread while it runs, so it gets this much of a text at a time.
WINDOW = 128_000
# A secret that starts in a window may reach this far beyond it. The longest private key fits.
LONGEST_SECRET = 16_000
_REST_OF_SECRET = re.compile(r"""[^\s"'`]*""")

_ENV_FILE = re.compile(r"\.env(?:[._-].*|rc)?|.*\.env|\.flaskenv|\.dev\.vars", re.IGNORECASE)
_SAMPLE_FILE = re.compile(r".*\.(?:example|sample|template|dist|pub)", re.IGNORECASE)
_KEY_FILE = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:pem|key|p12|pfx|jks|keystore|ppk|tfvars|tfstate)"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)"
    r"|credentials(?:\.json)?|secrets?\.(?:ya?ml|json|toml)",
    re.IGNORECASE,
)


class _FoundSecret(NamedTuple):
    start: int
    end: int
    shape: Shape


def is_secret_file(path: str) -> bool:
    """Tell whether `path` has a secret's name, which closes a file unless it is shown harmless.

    `subagents.git.secret_files` finds the harmless ones.
    """
    name = path.rpartition("/")[2]
    has_secret_name = _ENV_FILE.fullmatch(name) or _KEY_FILE.fullmatch(name)
    return bool(has_secret_name) and not _SAMPLE_FILE.fullmatch(name)


def is_env_file(path: str) -> bool:
    """Tell whether `path` names a file like `.env`, and not a sample like `.env.example`."""
    return bool(_ENV_FILE.fullmatch(path.rpartition("/")[2])) and is_secret_file(path)


def find_secrets(text: str) -> list[str]:
    """Return the kinds of secret in `text`, such as `GitHub token`, each one once."""
    shapes = {secret.shape for secret in _search(text)}
    if not shapes:
        return []
    return list(dict.fromkeys(shape.kind for shape in SHAPES if shape in shapes))


def _search(text: str) -> Iterator[_FoundSecret]:
    """Yield the secrets in `text`, window by window, and within a window ordered by start."""
    long_word_end = 0
    for window_start in range(0, len(text), WINDOW):
        window_end = window_start + WINDOW
        limit = window_end + LONGEST_SECRET
        by_start: dict[int, _FoundSecret] = {}
        for shape in _likely_shapes(text[window_start:limit]):
            for match in shape.pattern.finditer(text, window_start, limit):
                # If the pattern has a group, only the group is secret.
                start, end = match.span(match.lastindex or 0)
                # A match that starts in the overlap belongs to the next window.
                if match.start() >= window_end or shape.unless(text[start:end]):
                    continue
                if end == limit:
                    # The limit cut the secret off, so extend it to the end of its word. Starting at
                    # `long_word_end` avoids scanning the same long word twice.
                    long_word_end = _end_of_word(text, max(end, long_word_end))
                    end = long_word_end
                # Of two shapes that match at one place the first wins, being the more exact.
                by_start.setdefault(start, _FoundSecret(start, end, shape))
        yield from sorted(by_start.values())


def _end_of_word(text: str, position: int) -> int:
    """Return the index of the first space or quote from `position` on, or the end of `text`."""
    while True:
        rest = _REST_OF_SECRET.match(text, position, position + WINDOW)
        if not rest or not rest[0]:
            return position
        position = rest.end()


def _likely_shapes(text: str) -> list[Shape]:
    """Return the shapes of secret that a quick look at `text` cannot rule out."""
    if len(text) >= _LONG_TEXT:
        from subagents.secrets.sieve import sift

        return sift(text)
    lowered = text.lower()
    return list({shape: None for clue, shape in _CLUES if clue in lowered})


class Redactor:
    """A callable that removes known secret values, and anything shaped like a secret, from text."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known: list[str] = []
        self.learn(known)

    def learn(self, values: Iterable[str]) -> None:
        """Add `values` to the known secrets, except those too short to tell from ordinary words."""
        long_enough = {value for value in values if len(value) >= _SHORTEST_KNOWN_SECRET}
        # The longest come first, so that a secret which contains another is replaced whole.
        self._known = sorted(long_enough.union(self._known), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        """Return `text` with every secret replaced by `[redacted]`."""
        for value in self._known:
            text = text.replace(value, REDACTED + "\n" * value.count("\n"))
        pieces = []
        position = 0
        for start, end, _shape in _search(text):
            # A secret that overlaps the one before gets no mark of its own.
            if start >= position:
                pieces.append(text[position:start] + REDACTED)
            if end > position:
                # Line breaks stay, so that line numbers after a private key are still right.
                pieces[-1] += "\n" * text.count("\n", max(start, position), end)
                position = end
        return "".join([*pieces, text[position:]]) if pieces else text

    def is_surely_clean(self, text: str) -> bool:
        """Tell, by a quick look, whether no lines taken from `text` would need redacting."""
        first_lines = (value.partition("\n")[0] for value in self._known)
        return not (any(line in text for line in first_lines) or _likely_shapes(text))

    def deep(self, value: Any) -> Any:
        """Return a copy of a JSON-like value with every string in it redacted."""
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {key: self.deep(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.deep(item) for item in value]
        return value
