"""Finding secrets in text, and taking them out before the text goes anywhere."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from subagents.secrets.shapes import SHAPES, Shape

REDACTED = "[redacted]"

# Shorter values (`true`, `8080`) would blank out ordinary words.
_SHORTEST_KNOWN_SECRET = 8
# Most text has none of these, and looking for them is far cheaper than matching.
_CLUES = [(clue, shape) for shape in SHAPES for clue in shape.clues]
# Below this, the sieve saves less time than it takes to load.
_LONG_TEXT = 4000
# A regex stops every other thread while it runs, so it gets this much of a text at a time.
WINDOW = 128_000
# Seen beyond the window, for a secret that starts in it. The longest private key fits.
_OVERLAP = 16_000
_REST_OF_SECRET = re.compile(r"""[^\s"'`]*""")

_ENV_FILE = re.compile(r"\.env(?:[._-].*|rc)?|.*\.env|\.flaskenv|\.dev\.vars", re.IGNORECASE)
_SAMPLE_FILE = re.compile(r".*\.(?:example|sample|template|dist|pub)", re.IGNORECASE)
_KEY_FILE = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:pem|key|p12|pfx|jks|keystore|ppk|tfvars|tfstate)"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)"
    r"|credentials(?:\.json)?|secrets?\.(?:ya?ml|json|toml)",
    re.IGNORECASE,
)


def is_secret_file(path: str) -> bool:
    """Whether a file of this name holds secrets, whatever its content looks like."""
    name = path.rpartition("/")[2]
    is_named_so = _ENV_FILE.fullmatch(name) or _KEY_FILE.fullmatch(name)
    return bool(is_named_so) and not _SAMPLE_FILE.fullmatch(name)


def is_env_file(path: str) -> bool:
    return bool(_ENV_FILE.fullmatch(path.rpartition("/")[2])) and is_secret_file(path)


def find_secrets(text: str) -> list[str]:
    """The kinds of secret in `text`, such as `GitHub token`."""
    found = {shape for spans in _search(text) for _, shape in spans.values()}
    return list(dict.fromkeys(one.kind for one in SHAPES if one in found)) if found else []


def _search(text: str) -> Iterator[dict[int, tuple[int, Shape]]]:
    """For each window, the secrets' ends and shapes by their starts."""
    run_end = 0
    for first in range(0, len(text), WINDOW):
        spans: dict[int, tuple[int, Shape]] = {}
        limit = first + WINDOW + _OVERLAP
        for shape in _likely_in(text[first:limit]):
            for match in shape.pattern.finditer(text, first, limit):
                start, end = match.span(match.lastindex or 0)
                if match.start() >= first + WINDOW or shape.unless(text[start:end]):
                    continue
                if end == limit:
                    end = run_end = _end_of_run(text, max(end, run_end))
                # The earlier shape is the more exact, so it knows better where a secret ends.
                spans.setdefault(start, (end, shape))
        yield spans


def _end_of_run(text: str, end: int) -> int:
    while (rest := _REST_OF_SECRET.match(text, end, end + WINDOW)) and rest[0]:
        end = rest.end()
    return end


def _likely_in(text: str) -> list[Shape]:
    if len(text) >= _LONG_TEXT:
        from subagents.secrets.sieve import sift

        return sift(text)
    lowered = text.lower()
    return list({shape: None for clue, shape in _CLUES if clue in lowered})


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
        pieces = []
        done = 0
        for spans in _search(text):
            for start, (end, _) in sorted(spans.items()):
                if start >= done:
                    pieces.append(text[done:start] + REDACTED)
                if end > done:
                    # Line breaks stay, so that line numbers after a private key are still right.
                    pieces[-1] += "\n" * text.count("\n", max(start, done), end)
                    done = end
        return "".join([*pieces, text[done:]]) if pieces else text

    def rules_out(self, text: str) -> bool:
        """A quick look: True if nothing would be hidden in any lines taken from `text`."""
        openings = (value.partition("\n")[0] for value in self._known)
        return not (any(opening in text for opening in openings) or _likely_in(text))

    def deep(self, value: Any) -> Any:
        """The same JSON-like value with every string in it redacted."""
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {key: self.deep(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.deep(item) for item in value]
        return value
