"""Finds secrets in the lines that a diff adds, whether or not the model reads those lines."""

from collections.abc import Collection

from subagents.base.text import one_line, shorten
from subagents.secrets.files import secret_in_line
from subagents.secrets.redaction import REDACTED, Redactor, find_secrets, is_secret_file

_MOST_WARNINGS = 10
# This much of a piece is screened again with the next, in case a secret lies across the two.
_OVERLAP = 200
_ADVICE = "Take it out, and revoke it if it was pushed."


class LeakFinder:
    """Keeps one warning for each file that seems to add a secret. No warning holds the secret."""

    def __init__(self, redact: Redactor, harmless: Collection[str] = ()) -> None:
        self._redact = redact
        # These files have a secret's name, but are known to hold none.
        self._harmless = harmless
        self._warning_by_path: dict[str, str] = {}
        self._has_more = False
        # Whether the latest piece of the diff surely holds no secret, added or not.
        self.is_clear = False
        self._piece_has_secret = False
        self._tail = ""

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = list(self._warning_by_path.values())
        if self._has_more:
            warnings.append("More files seem to hold secrets than are listed here.")
        return tuple(warnings)

    def screen(self, text: str) -> None:
        """Check the next piece of the diff as a whole, which spares a search of each hunk in it."""
        text = self._tail + text
        self._tail = text[-_OVERLAP:]
        self.is_clear = self._redact.is_surely_clean(text)
        self._piece_has_secret = (
            not (self.is_clear or self._has_more) and self._redact(text) != text
        )

    def search(self, path: str, number: int, run: str) -> None:
        """Report the first secret that `run` adds to the file at `path`.

        `run` is diff lines, each with its newline in front, from line `number` on.
        """
        if path in self._warning_by_path or self._has_more:
            return
        is_secret = is_secret_file(path) and path not in self._harmless
        may_add_secret = is_secret or (self._piece_has_secret and self._redact(run) != run)
        if not may_add_secret:
            return
        new_lines = [line for line in run.split("\n")[1:] if not line.startswith(("-", "\\"))]
        # The lines are redacted together, since a private key shows only over several lines.
        text = "\n".join(line[1:] for line in new_lines)
        redacted_lines = self._redact(text).split("\n")
        for offset, (line, redacted) in enumerate(zip(new_lines, redacted_lines, strict=False)):
            was_redacted = redacted != line[1:]
            if not line.startswith("+") or not (was_redacted or is_secret):
                continue
            if was_redacted and REDACTED in redacted:
                # A secret that has no known shape is one of the values that the redactor was given.
                kinds = find_secrets(line) or find_secrets(text) or ["a value from your settings"]
                kind: str | None = kinds[0]
            else:
                kind = secret_in_line(path, line[1:])
            if kind:
                self.report(path, kind, line=number + offset)
                return

    def report(self, path: str, kind: str, line: int | None = None) -> None:
        """Keep a warning that the file adds a secret of this kind, unless there are too many."""
        if len(self._warning_by_path) == _MOST_WARNINGS:
            self._has_more = True
            return
        place = self._redact(shorten(one_line(path), 200))
        if line is not None:
            place += f":{line}"
        self._warning_by_path[path] = f"{place} seems to add a secret ({kind}). {_ADVICE}"
