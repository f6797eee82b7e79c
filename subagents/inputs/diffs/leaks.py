"""Spotting a secret among the lines that a diff adds, read by the model or not."""

from subagents.base.text import one_line, shorten
from subagents.secrets.files import secret_in_line
from subagents.secrets.redaction import REDACTED, Redactor, find_secrets, is_secret_file

_MOST_WARNINGS = 10
_ADVICE = "Take it out, and revoke it if it was pushed."


class Leaks:
    """Keeps one warning for each file. None of them holds the secret."""

    def __init__(self, redact: Redactor) -> None:
        self._redact = redact
        self._found: dict[str, str] = {}
        self._has_more = False
        # Whether the latest piece of the diff surely holds no secret, added or not.
        self.is_clear = False
        self._is_suspect = False
        self._tail = ""

    @property
    def warnings(self) -> tuple[str, ...]:
        more = ["More files seem to hold secrets than are listed here."] * self._has_more
        return (*self._found.values(), *more)

    def screen(self, text: str) -> None:
        """One look at the next piece of the diff spares a search of each of its many hunks."""
        text = self._tail + text
        self._tail = text[-200:]
        self.is_clear = self._redact.rules_out(text)
        self._is_suspect = not (self.is_clear or self._has_more) and self._redact(text) != text

    def search(self, path: str, number: int, run: str) -> None:
        """`run` is diff lines, each with its newline in front, from line `number` on."""
        if path in self._found or self._has_more:
            return
        if not (is_secret_file(path) or (self._is_suspect and self._redact(run) != run)):
            return
        present = [line for line in run.split("\n")[1:] if not line.startswith(("-", "\\"))]
        # Together, since a private key shows only over several lines.
        text = "\n".join(line[1:] for line in present)
        hidden = self._redact(text).split("\n")
        for offset, (line, clean) in enumerate(zip(present, hidden, strict=False)):
            if not line.startswith("+") or (clean == line[1:] and not is_secret_file(path)):
                continue
            if clean != line[1:] and REDACTED in clean:
                kinds = find_secrets(line) or find_secrets(text) or ["a value from your settings"]
                kind: str | None = kinds[0]
            else:
                kind = secret_in_line(path, line[1:])
            if kind:
                self.report(path, f":{number + offset}", kind)
                return

    def report(self, path: str, line: str, kind: str) -> None:
        if len(self._found) == _MOST_WARNINGS:
            self._has_more = True
            return
        place = self._redact(shorten(one_line(path), 200)) + line
        self._found[path] = f"{place} seems to add a secret ({kind}). {_ADVICE}"
