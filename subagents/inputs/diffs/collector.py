"""Keeps what a model could read of a diff, in memory that does not grow with the diff."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import islice, takewhile

from subagents.base.text import shorten
from subagents.inputs.diffs.files import FileCounts, FileDiff, Hunk, Stretch
from subagents.inputs.diffs.kinds import kind_by_content, kind_by_name
from subagents.inputs.diffs.leaks import LeakFinder
from subagents.inputs.diffs.listing import folder_of
from subagents.inputs.diffs.packages import PackageChanges
from subagents.inputs.diffs.shares import fit_files, fit_hunks
from subagents.runner.sizing import CHARACTERS_PER_TOKEN
from subagents.secrets.files import redact_line
from subagents.secrets.redaction import REDACTED, Redactor, is_secret_file
from subagents.secrets.values import may_be_private_key_line

# These two are values of `FileDiff.kind`.
BARRED = "not allowed to be read"
NOTEBOOK = "notebook"
_MOST_FILES = 2000
_MOST_FOLDERS = 2000
_MOST_NOTEBOOKS = 50
_MOST_LOCKFILES = 20
_LONGEST_LINE = 1000
_LONGEST_PATH = 500
_LONGEST_HEADING = 80
# This much of an added line is searched again with the lines that follow it.
_CARRIED_LINE_LENGTH = 200
# In a large room, the name of one file is kept for every so many tokens.
_TOKENS_PER_LISTED_FILE = 50
# This much more of a long line is kept until redaction, which would miss half a secret.
_REDACTION_MARGIN = 4000
# This matches up to 40 lines with one sign, or else one overlong line. An empty line is context.
_STRETCH = re.compile(
    "|".join(
        rf"(?:\n{opening}[^\n]{{0,{_LONGEST_LINE}}}+(?![^\n])){{1,40}}+"
        for opening in (r"\+", "-", r"(?: |(?![^\n]))")
    )
    + r"|(?P<overlong>\n[^\n]*)"
)


class DiffCollector:
    """Receives a diff from the parser, counts all of it, and keeps a fair sample of its lines.

    It keeps at least `room` tokens, shared among the files. `generated` holds the globs of
    generated files, and `is_barred` tells which paths may not be read or even named. The values
    in a file with a secret's name are redacted, unless its path is among the `harmless`.
    """

    def __init__(
        self,
        room: int,
        redact: Redactor,
        generated: Sequence[str] = (),
        is_barred: Callable[[str], bool] = lambda path: False,
        harmless: Collection[str] = (),
    ) -> None:
        self.files: list[FileDiff] = []
        # These count, by folder, the files that were too many to keep the names of.
        self.unlisted: defaultdict[str, FileCounts] = defaultdict(FileCounts)
        self.total = FileCounts()
        # `skipped` counts the files that are only named. `readable_size` is the characters of the
        # rest.
        self.skipped = FileCounts()
        self.readable_size = 0
        self.leaks = LeakFinder(redact, harmless)
        # These are the paths with a secret's name on the old and on the new side of the diff.
        self.old_secret_names: set[str] = set()
        self.new_secret_names: set[str] = set()
        # While this is a list, notebooks are only searched for secrets and then put in it, so that
        # the caller can add them again as diffs of their cells.
        self.notebooks: list[FileDiff] | None = None

        self._room = room
        self._redact = redact
        self._generated = generated
        self._is_barred = is_barred
        self._harmless = harmless
        self._most_files = max(_MOST_FILES, room // _TOKENS_PER_LISTED_FILE)
        self._file: FileDiff | None = None
        # The file's name, or its former one, if that marks it as full of secrets.
        self._secret_name: str | None = None
        self._hunk: Hunk | None = None
        self._line_number = 0
        self._last_line = ""
        self._kept_tokens = self._kept_tokens_of_file = 0
        # These are the tokens that the current hunk may still keep for each sign, and whether its
        # lines could hold a secret.
        self._room_by_sign: dict[str, int] = {}
        self._may_hold_secret = False
        # Earlier files have shown that no later file can get more tokens than `_file_share`, and
        # that a file ranked at `_worst_rank` or later gets none.
        self._file_share = room
        self._worst_rank: tuple[int, int] | None = None
        self._takes_hunks = True
        self._files_in_folder: Counter[str] = Counter()
        self._lockfile_count = 0

    def start_file(self, file: FileDiff) -> None:
        """End the current file and begin `file`. A barred file loses its name and its lines."""
        self.end_file()
        names = [name for name in (file.path, file.old_path) if name]
        self._note_secret_names(file)
        if any(map(self._is_barred, names)):
            file.kind = BARRED
            file.path = "a guarded file"
            file.change = ""
            names = []
        doubtful_names = [name for name in names if name not in self._harmless]
        self._secret_name = next(filter(is_secret_file, doubtful_names), None)
        file.path = shorten(file.path, _LONGEST_PATH)
        file.change = shorten(file.change, _LONGEST_PATH)
        self._set_kind(file)
        self._set_rank(file)
        self._file = file
        self._kept_tokens_of_file = 0
        self._takes_hunks = self._worst_rank is None or file.rank < self._worst_rank
        if file.kind == "binary" and file.change != "deleted" and self._secret_name:
            self.leaks.report(file.path, "a key file")

    def start_hunk(self, old_start: int, new_start: int, heading: str) -> None:
        """End the current hunk and begin the next. A hunk with no file goes into "snippet"."""
        if self._file is None:
            self.start_file(FileDiff("snippet"))
        assert self._file
        self._end_hunk()
        self._line_number = old_start if self._file.change == "deleted" else max(new_start, 1)
        self._last_line = ""
        if self._takes_hunks:
            # Git copies the heading from the file's own lines, so a secret file's is dropped.
            self._hunk = Hunk("" if self._secret_name else heading)
            self._room_by_sign = dict.fromkeys("+- ", self._file_share)
            self._may_hold_secret = not self.leaks.is_clear

    def add_lines(self, run: str) -> None:
        """Count lines of the current hunk, search them for secrets, and keep those that fit.

        `run` is diff lines, each with its newline in front.
        """
        file = self._file
        assert file
        added = run.count("\n+")
        removed = run.count("\n-")
        # Git's "\ No newline at end of file" is not a line of the file.
        length = run.count("\n") - run.count("\n\\")
        is_top_of_file = self._line_number == 1 and not (file.added or file.removed)
        if is_top_of_file and not file.kind:
            file.kind = kind_by_content(file.path, run[1:])
        if added:
            self._search_added_lines(file, run)
        if file.packages:
            file.packages.read(run)
        if not file.kind:
            self.readable_size += len(run)
        if self._hunk and not file.kind:
            self._keep_lines(
                self._hunk, run, {"+": added, "-": removed, " ": length - added - removed}
            )
            self._hunk.length += length
        file.added += added
        file.removed += removed
        # Lines are numbered as in the new file, or as in the old one if the file is deleted.
        self._line_number += removed if file.change == "deleted" else length - removed

    def search_overflow(self, text: str) -> None:
        """Look for secrets in `text`, the end of an added line too long for the parser to keep."""
        if self._file:
            self.leaks.screen(text)
            self.leaks.search(self._file.path, self._line_number, f"\n+{text}")

    def end_file(self) -> None:
        """Add the current file to the totals, and drop lines if too many are kept by now."""
        file = self._file
        if file is None:
            return
        self._end_hunk()
        self._file = None
        notebooks = self.notebooks
        if file.kind == NOTEBOOK and notebooks is not None and len(notebooks) < _MOST_NOTEBOOKS:
            notebooks.append(file)
            return
        self.files.append(file)
        self.total.add(file)
        if file.kind:
            self.skipped.add(file)
        if file.hunks:
            self._kept_tokens += file.tokens
        # Twice the limit may pile up, so that compacting does not follow every file.
        if self._kept_tokens > self._room * 2 or len(self.files) > self._most_files * 2:
            self._compact()

    def _note_secret_names(self, file: FileDiff) -> None:
        """Remember each side of `file` that has a secret's name."""
        old_path = file.old_path or file.path
        if file.change != "new" and is_secret_file(old_path):
            self.old_secret_names.add(old_path)
        if file.change != "deleted" and is_secret_file(file.path):
            self.new_secret_names.add(file.path)

    def _set_kind(self, file: FileDiff) -> None:
        """Mark a file whose name says that it is not read as a plain diff, such as a lockfile."""
        if not file.kind:
            file.kind = kind_by_name(file.path, self._generated)
        if not file.kind and self.notebooks is not None and file.path.endswith(".ipynb"):
            file.kind = NOTEBOOK
        elif file.kind == "lockfile" and self._lockfile_count < _MOST_LOCKFILES:
            file.packages = PackageChanges()
            self._lockfile_count += 1

    def _set_rank(self, file: FileDiff) -> None:
        """Rank a file by how many came before it in its folder, and below its top folder.

        Folders thus take turns, so that a crowded folder does not hide the rest.
        """
        # The words in front keep the two counts apart where both are of the same folder.
        own_folder = "in " + file.path.rpartition("/")[0]
        top_folder = "below " + folder_of(file.path, 1)
        file.rank = (self._files_in_folder[own_folder], self._files_in_folder[top_folder])
        if len(self._files_in_folder) > _MOST_FOLDERS * 2:
            self._files_in_folder = Counter(dict(self._files_in_folder.most_common(_MOST_FOLDERS)))
        is_only_named = bool(file.kind)
        if not is_only_named:  # A lockfile, for one, does not use up its folder's turn.
            self._files_in_folder.update((own_folder, top_folder))

    def _search_added_lines(self, file: FileDiff, run: str) -> None:
        """Search `run` for secrets, with the added line before it, which may begin a key."""
        start = self._line_number - 1 if self._last_line else self._line_number
        self.leaks.search(file.path, start, self._last_line + run)
        last_line = run[run.rfind("\n") :]
        self._last_line = last_line[:_CARRIED_LINE_LENGTH] if last_line.startswith("\n+") else ""

    def _keep_lines(self, hunk: Hunk, run: str, lines_to_come: dict[str, int]) -> None:
        """Add the lines of `run` to `hunk`, for each sign until its room is used up.

        `lines_to_come` is how many lines of each sign `run` has.
        """
        assert self._file
        room_by_sign = self._room_by_sign
        number = self._line_number
        position = hunk.length
        self._may_hold_secret |= not self.leaks.is_clear
        for match in _STRETCH.finditer(run):
            is_overlong = match["overlong"] is not None
            text = match[0][: _LONGEST_LINE + _REDACTION_MARGIN] if is_overlong else match[0]
            sign = text[1:2].strip() or " "
            if sign == "\\":  # Git's "\ No newline at end of file" is not a line of the file.
                continue
            stretch = Stretch.from_text(position, number, sign, text)
            if room_by_sign[sign] > 0:
                # An overlong line is charged for the length that `_end_hunk` will cut it to.
                room_by_sign[sign] -= (
                    _LONGEST_LINE // CHARACTERS_PER_TOKEN if is_overlong else stretch.tokens
                )
                hunk.stretches.append(stretch)
            lines_to_come[sign] -= stretch.lines
            position += stretch.lines
            if sign != "-" or self._file.change == "deleted":
                number += stretch.lines
            can_keep_more = any(
                lines_to_come[side] and room_by_sign[side] > 0 for side in lines_to_come
            )
            if not can_keep_more:
                break

    def _hide_secrets(self, hunk: Hunk) -> None:
        """Redact a whole hunk at once.

        This must happen before any line is dropped, which would break up a private key.
        """
        contents = (line for stretch in hunk.stretches for line in stretch.contents())
        hunk.heading, *lines = self._redact("\n".join([hunk.heading, *contents])).split("\n")
        # A hunk that starts inside a private key lacks the BEGIN line that the redactor goes by.
        leading_key_lines = len(list(takewhile(may_be_private_key_line, lines)))
        lines[:leading_key_lines] = [REDACTED] * leading_key_lines
        if self._secret_name:
            lines = [redact_line(self._secret_name, line) for line in lines]
        remaining = iter(lines)
        redacted = []
        for stretch in hunk.stretches:
            text = "".join(f"\n{stretch.sign}{line}" for line in islice(remaining, stretch.lines))
            if text:
                redacted.append(stretch.with_text(text))
        hunk.stretches = redacted

    def _end_hunk(self) -> None:
        """Redact the current hunk and add it to its file, which is cut down to its share."""
        file = self._file
        hunk = self._hunk
        self._hunk = None
        if not (file and hunk):
            return
        # A hunk can start below the line that says a private key begins.
        if may_be_private_key_line(hunk.heading):
            hunk.heading = ""
        first_line = next(hunk.stretches[0].contents()) if hunk.stretches else None
        starts_in_key = first_line is not None and may_be_private_key_line(first_line)
        if self._may_hold_secret or self._secret_name or starts_in_key:
            self._hide_secrets(hunk)
        if not hunk.stretches:
            return
        hunk.heading = shorten(hunk.heading, _LONGEST_HEADING)
        longest = _LONGEST_LINE + len("\n+")
        for index, stretch in enumerate(hunk.stretches):
            if stretch.lines == 1 and len(stretch.text) > longest:
                hunk.stretches[index] = stretch.with_text(shorten(stretch.text, longest))
                file.is_clipped = True
        file.hunks.append(hunk)
        self._kept_tokens_of_file += hunk.tokens
        if self._kept_tokens_of_file > self._file_share * 2:
            hunks_before = len(file.hunks)
            fit_hunks(file, self._file_share)
            self._kept_tokens_of_file = file.tokens
            # Hunks are dropped from the end, so once one is dropped no later one would be kept.
            self._takes_hunks = len(file.hunks) == hunks_before

    def _compact(self) -> None:
        """Drop lines until the files fit in the room, and note what later files can still get."""
        with_lines = [file for file in self.files if file.hunks]
        self._file_share = min(self._file_share, fit_files(with_lines, self._room))
        self._kept_tokens = sum(file.tokens for file in with_lines if file.hunks)
        emptied_ranks = [file.rank for file in with_lines if not file.hunks]
        if emptied_ranks:
            self._worst_rank = min(emptied_ranks)
        if len(self.files) > self._most_files:
            self._drop_file_names()

    def _drop_file_names(self) -> None:
        """Replace the least useful files with counts by folder, in `unlisted`."""
        # Files with kept lines come first, then the other readable ones, then those only named.
        ranked = sorted(self.files, key=lambda file: (not file.hunks, bool(file.kind), file.rank))
        kept_ids = set(map(id, ranked[: self._most_files]))
        for file in ranked[self._most_files :]:
            folder = folder_of(file.path, 2)
            if folder not in self.unlisted and len(self.unlisted) >= _MOST_FOLDERS:
                folder = ""
            self.unlisted[folder].add(file)
        self.files = [file for file in self.files if id(file) in kept_ids]
