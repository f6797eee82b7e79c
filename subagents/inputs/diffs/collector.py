"""Keeping what a model could read of a diff, in memory that does not grow with the diff."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice, takewhile

from subagents.base.text import shorten
from subagents.inputs.diffs.files import FileCounts, FileDiff, Hunk, Stretch
from subagents.inputs.diffs.kinds import kind_by_content, kind_by_name
from subagents.inputs.diffs.leaks import Leaks
from subagents.inputs.diffs.listing import folder_of
from subagents.inputs.diffs.packages import PackageChanges
from subagents.inputs.diffs.shares import fit_files, fit_hunks
from subagents.secrets.files import redact_line
from subagents.secrets.redaction import REDACTED, Redactor, is_secret_file
from subagents.secrets.values import may_be_of_a_key

BARRED = "not allowed to be read"
NOTEBOOK = "notebook"
_MOST_FILES = 2000
_MOST_FOLDERS = 2000
_MOST_NOTEBOOKS = 50
_MOST_LOCKFILES = 20
_LONGEST_LINE = 1000
# Kept beyond that until redaction, which would miss half a secret.
_REDACTION_MARGIN = 4000
# Up to 40 lines with one sign, or else one line that is too long. An empty line is context.
_STRETCH = re.compile(
    "|".join(
        rf"(?:\n{opening}[^\n]{{0,{_LONGEST_LINE}}}+(?![^\n])){{1,40}}+"
        for opening in (r"\+", "-", r"(?: |(?![^\n]))")
    )
    + r"|(?P<odd>\n[^\n]*)"
)


class Collector:
    """Takes a diff from the parser. It keeps at least a fair `room` tokens of it."""

    def __init__(
        self,
        room: int,
        redact: Redactor,
        generated: Sequence[str] = (),
        is_barred: Callable[[str], bool] = lambda path: False,
    ) -> None:
        self.files: list[FileDiff] = []
        # By folder, the files beyond those whose names are kept.
        self.unlisted: defaultdict[str, FileCounts] = defaultdict(FileCounts)
        self.total = FileCounts()
        # The files that go by name only, and the size of the others.
        self.skipped = FileCounts()
        self.readable_size = 0
        self.leaks = Leaks(redact)
        # Given a list, notebooks are only searched for secrets, and put there to come again.
        self.notebooks: list[FileDiff] | None = None

        self._room = room
        self._redact = redact
        self._generated = generated
        self._is_barred = is_barred
        self._most_files = max(_MOST_FILES, room // 50)
        self._file: FileDiff | None = None
        # The file's name, or its former one, if that marks it as full of secrets.
        self._secret_name: str | None = None
        self._hunk: Hunk | None = None
        self._number = 0
        self._last_line = ""
        self._kept = self._kept_of_file = 0
        # Tokens that the hunk may still keep, by sign, and whether they could hold a secret.
        self._allowance: dict[str, int] = {}
        self._is_suspect = False
        # What earlier files have shown that no later file can get: more, or a later rank.
        self._share = room
        self._worst_rank: tuple[int, int] | None = None
        self._takes_hunks = True
        self._seen_in: Counter[str] = Counter()
        self._lockfiles = 0

    def start_file(self, file: FileDiff) -> None:
        self.end_file()
        names = [name for name in (file.path, file.old_path) if name]
        if any(map(self._is_barred, names)):
            file.kind = BARRED
            file.path = "a guarded file"
            file.change = ""
            names = []
        self._secret_name = next(filter(is_secret_file, names), None)
        file.path = shorten(file.path, 500)
        file.change = shorten(file.change, 500)
        file.kind = file.kind or kind_by_name(file.path, self._generated)
        if not file.kind and self.notebooks is not None and file.path.endswith(".ipynb"):
            file.kind = NOTEBOOK
        elif file.kind == "lockfile" and self._lockfiles < _MOST_LOCKFILES:
            file.packages = PackageChanges()
            self._lockfiles = self._lockfiles + 1
        # Folders take turns, so that a crowded one does not hide the rest.
        folders = ("in " + file.path.rpartition("/")[0], "below " + folder_of(file.path, 1))
        file.rank = (self._seen_in[folders[0]], self._seen_in[folders[1]])
        if len(self._seen_in) > _MOST_FOLDERS * 2:
            self._seen_in = Counter(dict(self._seen_in.most_common(_MOST_FOLDERS)))
        self._seen_in.update(() if file.kind else folders)
        self._file = file
        self._kept_of_file = 0
        self._takes_hunks = self._worst_rank is None or file.rank < self._worst_rank
        if file.kind == "binary" and file.change != "deleted" and self._secret_name:
            self.leaks.report(file.path, "", "a key file")

    def start_hunk(self, old_start: int, new_start: int, heading: str) -> None:
        if self._file is None:
            self.start_file(FileDiff("snippet"))
        assert self._file
        self._end_hunk()
        self._number = old_start if self._file.change == "deleted" else max(new_start, 1)
        self._last_line = ""
        if self._takes_hunks:
            # Git copies the heading from the file's own lines.
            self._hunk = Hunk("" if self._secret_name else heading)
            self._allowance = dict.fromkeys("+- ", self._share)
            self._is_suspect = not self.leaks.is_clear

    def add_lines(self, run: str) -> None:
        """`run` is lines of the current hunk, each with its newline in front."""
        file = self._file
        assert file
        added = run.count("\n+")
        removed = run.count("\n-")
        length = run.count("\n") - run.count("\n\\")
        if self._number == 1 and not (file.kind or file.added or file.removed):
            file.kind = kind_by_content(file.path, run[1:])
        if added:
            # The line before comes along: it may be the first of a private key.
            start = self._number - bool(self._last_line)
            self.leaks.search(file.path, start, self._last_line + run)
            last_line = run[run.rfind("\n") :]
            self._last_line = last_line[:200] if last_line.startswith("\n+") else ""
        if file.packages:
            file.packages.read(run)
        if not file.kind:
            self.readable_size += len(run)
        if self._hunk and not file.kind:
            self._keep(self._hunk, run, {"+": added, "-": removed, " ": length - added - removed})
            self._hunk.length += length
        file.added += added
        file.removed += removed
        self._number += removed if file.change == "deleted" else length - removed

    def search(self, text: str) -> None:
        """Look for secrets in the overflow of an added line."""
        if self._file:
            self.leaks.screen(text)
            self.leaks.search(self._file.path, self._number, f"\n+{text}")

    def end_file(self) -> None:
        file = self._file
        if file is None:
            return
        self._end_hunk()
        self._file = None
        waiting = self.notebooks
        if file.kind == NOTEBOOK and waiting is not None and len(waiting) < _MOST_NOTEBOOKS:
            waiting.append(file)
            return
        self.files.append(file)
        self.total.add(file)
        if file.kind:
            self.skipped.add(file)
        self._kept += file.tokens if file.hunks else 0
        if self._kept > self._room * 2 or len(self.files) > self._most_files * 2:
            self._compact()

    def _keep(self, hunk: Hunk, run: str, coming: dict[str, int]) -> None:
        """`coming` is how many lines of each sign `run` has."""
        assert self._file
        allowance = self._allowance
        number = self._number
        position = hunk.length
        self._is_suspect |= not self.leaks.is_clear
        for found in _STRETCH.finditer(run):
            text = found[0][: _LONGEST_LINE + _REDACTION_MARGIN] if found["odd"] else found[0]
            sign = text[1:2].strip() or " "
            if sign == "\\":
                continue
            stretch = Stretch.of(position, number, sign, text)
            if allowance[sign] > 0:
                allowance[sign] -= _LONGEST_LINE // 3 if found["odd"] else stretch.tokens
                hunk.stretches.append(stretch)
            coming[sign] -= stretch.lines
            position += stretch.lines
            number += stretch.lines if sign != "-" or self._file.change == "deleted" else 0
            if not any(coming[side] and allowance[side] > 0 for side in coming):
                break

    def _hide_secrets(self, hunk: Hunk) -> None:
        """All at once, and before any line is dropped, which would break up a private key."""
        contents = (line for stretch in hunk.stretches for line in stretch.contents())
        hunk.heading, *lines = self._redact("\n".join([hunk.heading, *contents])).split("\n")
        inside = len(list(takewhile(may_be_of_a_key, lines)))
        lines[:inside] = [REDACTED] * inside
        name = self._secret_name
        clean = (redact_line(name, line) if name else line for line in lines)
        rewritten = (
            one.saying("".join(f"\n{one.sign}{line}" for line in islice(clean, one.lines)))
            for one in hunk.stretches
        )
        hunk.stretches = [stretch for stretch in rewritten if stretch.lines]

    def _end_hunk(self) -> None:
        file = self._file
        hunk = self._hunk
        self._hunk = None
        if not (file and hunk):
            return
        # A hunk can start below the line that says a private key begins.
        hunk.heading = "" if may_be_of_a_key(hunk.heading) else hunk.heading
        starts_in_key = any(may_be_of_a_key(next(one.contents())) for one in hunk.stretches[:1])
        if self._is_suspect or self._secret_name or starts_in_key:
            self._hide_secrets(hunk)
        if not hunk.stretches:
            return
        hunk.heading = shorten(hunk.heading, 80)
        for index, stretch in enumerate(hunk.stretches):
            if stretch.lines == 1 and len(stretch.text) > (longest := _LONGEST_LINE + len("\n+")):
                hunk.stretches[index] = stretch.saying(shorten(stretch.text, longest))
                file.is_clipped = True
        file.hunks.append(hunk)
        self._kept_of_file += hunk.tokens
        if self._kept_of_file > self._share * 2:
            before = len(file.hunks)
            fit_hunks(file, self._share)
            self._kept_of_file = file.tokens
            self._takes_hunks = len(file.hunks) == before

    def _compact(self) -> None:
        read = [file for file in self.files if file.hunks]
        self._share = min(self._share, fit_files(read, self._room))
        self._kept = sum(file.tokens for file in read if file.hunks)
        dropped = [file.rank for file in read if not file.hunks]
        if dropped:
            self._worst_rank = min(dropped)
        if len(self.files) > self._most_files:
            ranked = sorted(
                self.files, key=lambda file: (not file.hunks, bool(file.kind), file.rank)
            )
            kept = set(map(id, ranked[: self._most_files]))
            for file in ranked[self._most_files :]:
                folder = folder_of(file.path, 2)
                is_known = folder in self.unlisted or len(self.unlisted) < _MOST_FOLDERS
                self.unlisted[folder if is_known else ""].add(file)
            self.files = [file for file in self.files if id(file) in kept]
