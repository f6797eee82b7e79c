"""Parses a unified diff as it streams: git's, `diff -u`'s, or one in a mail or a paste.

The lines of a hunk are passed on in runs, never one by one, since most of a large diff
is only counted.
"""

import codecs
import re
from collections.abc import Iterable

from subagents.base.text import readable
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.files import FileDiff

# Past this, the rest of a line is only searched for secrets.
_LONGEST_LINE = 100_000
IN_CONFLICT = "in conflict"
_HUNK = re.compile(r"@@ -(\d{1,15})(?:,(\d{1,15}))? \+(\d{1,15})(?:,\d+)? @@(.*)")
# `--- ` and `-- ` are removed lines while the hunk lasts, else a header or a mail's signature.
_MAYBE_END_OF_HUNK = re.compile(r"\n(?:[^ +\\\n-]|---? )")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_NO_FILE = "/dev/null"


class DiffParser:
    """Takes a diff's text in pieces of any size, and passes files and hunks to a collector."""

    def __init__(self, collector: DiffCollector) -> None:
        self._collector = collector
        self._unfinished_line = ""
        self._is_overflowing = False
        # The file whose header is being read.
        self._file: FileDiff | None = None
        self._old_path = ""
        # How many lines of the old file the hunk has still to show; None outside a hunk.
        self._old_lines_left: int | None = None

    def feed(self, text: str) -> None:
        """Parse the whole lines in the next piece of the diff, and keep its unfinished line."""
        if self._is_overflowing:
            # The unfinished line is too long to keep, so its rest is only searched for secrets.
            rest, newline, text = text.partition("\n")
            if self._unfinished_line.startswith("+"):
                self._collector.search_overflow(rest)
            text = newline + text
            self._is_overflowing = not newline
        lines, newline, self._unfinished_line = (self._unfinished_line + text).rpartition("\n")
        if newline:
            lines = f"\n{lines}"
            if "\r" in lines:
                lines = lines.replace("\r\n", "\n").removesuffix("\r")
            self._collector.leaks.screen(lines)
            self._read_lines(lines)
        self._is_overflowing = len(self._unfinished_line) > _LONGEST_LINE

    def close(self) -> None:
        """Parse the last line, and end the current file. More diffs may be fed afterwards."""
        if self._unfinished_line:
            self.feed("\n")
        self._hand_over_file()
        self._old_lines_left = None
        self._collector.end_file()

    def add_file(self, file: FileDiff, chunks: Iterable[str]) -> None:
        """Take a whole text as a new file's lines."""
        self._begin_file(file)
        # The text is fed as one hunk of added lines. A chunk may end in the middle of a line.
        before_chunk = "@@ -0,0 +1 @@\n+"
        for chunk in filter(None, chunks):
            self.feed(before_chunk + chunk.removesuffix("\n").replace("\n", "\n+"))
            before_chunk = "\n+" if chunk.endswith("\n") else ""
        self.close()

    def add_hunks(self, file: FileDiff, hunks: str) -> None:
        """Take `hunks`, which have no file header, as the whole diff of `file`."""
        self._begin_file(file)
        self.feed(hunks)
        self.close()

    def _read_lines(self, text: str) -> None:
        """Parse whole lines, each with its newline in front, as hunks and headers."""
        position = 0
        while position < len(text):
            if self._old_lines_left is not None:
                position = self._read_hunk(text, position, self._old_lines_left)
            if position < len(text):
                end = _end_of_line(text, position)
                self._read_header(text[position + 1 : end])
                position = end

    def _read_hunk(self, text: str, start: int, old_lines_left: int) -> int:
        """Pass on the current hunk's lines from `start` on, and return where they end.

        `old_lines_left` is how many lines of the old file the hunk has still to show. While there
        are any, a line that starts with `--- ` or `-- ` is a removed line and not the hunk's end.
        """
        end = start
        while True:
            match = _MAYBE_END_OF_HUNK.search(text, end)
            stop = match.start() if match else len(text)
            old_lines_left -= _count_old_lines(text, end, stop)
            end = stop
            is_removed_line = match and match[0].startswith("\n-") and old_lines_left > 0
            if not is_removed_line:
                break
            end = _end_of_line(text, end)
            old_lines_left -= 1
        # Without a match the text ran out, and the hunk may go on in the next piece.
        self._old_lines_left = None if match else old_lines_left
        lines = text[start:end]
        if old_lines_left < 0:
            # Blank lines beyond the hunk's length come from an editor or a paste.
            lines = lines.rstrip()
        self._collector.add_lines(lines)
        return end

    def _read_header(self, line: str) -> None:
        """Parse a line outside a hunk, which may begin a hunk, or begin or describe a file."""
        file = self._file
        hunk = _HUNK.match(line)
        if hunk:
            self._hand_over_file()
            old_start, old_length, new_start, heading = hunk.groups()
            self._old_lines_left = int(old_length or 1)
            self._collector.start_hunk(int(old_start), int(new_start), heading.strip())
        elif line.startswith("diff --git "):
            self._begin_file(FileDiff(_path_in_header(line.removeprefix("diff --git "))))
        elif line.startswith("* Unmerged path "):
            self._begin_file(FileDiff(line.removeprefix("* Unmerged path "), kind=IN_CONFLICT))
        elif line.startswith("--- "):
            self._old_path = _unquote(line[4:])
        elif line.startswith("+++ ") and self._old_path and file is None:
            self._begin_file(_plain_file(self._old_path, _unquote(line[4:])))
        elif file:
            _read_git_header(file, line)

    def _begin_file(self, file: FileDiff) -> None:
        self._hand_over_file()
        self._file = file

    def _hand_over_file(self) -> None:
        """Pass the file whose header has now been read to the collector."""
        if self._file:
            self._collector.start_file(self._file)
        self._file = None
        self._old_path = ""


def _end_of_line(text: str, start: int) -> int:
    end = text.find("\n", start + 1)
    return len(text) if end < 0 else end


def _count_old_lines(text: str, start: int, end: int) -> int:
    """Return how many diff lines in `text[start:end]` belong to the old file."""
    others = text.count("\n+", start, end) + text.count("\n\\", start, end)
    return text.count("\n", start, end) - others


def _read_git_header(file: FileDiff, line: str) -> None:
    """Update `file` from one of git's extended header lines, such as `new file mode`."""
    if line.startswith(("new file", "deleted file")):
        file.change = line.partition(" ")[0]
    elif line.startswith("new mode "):
        file.change = f"mode {line[-3:]}"
    elif line.startswith(("Binary files ", "GIT binary patch")):
        file.kind = "binary"
    elif moved := re.fullmatch(r"(rename|copy) (from|to) (.+)", line):
        action, direction, path = moved.groups()
        if direction == "to":
            file.path = _unquote(path)
        else:
            verb = "renamed" if action == "rename" else "copied"
            file.old_path = _unquote(path)
            file.change = f"{verb} from {file.old_path}"


def _plain_file(old: str, new: str) -> FileDiff:
    """Return the file that the paths of `---` and `+++` describe, in a diff with no git header."""
    if new == _NO_FILE:
        return FileDiff(old.removeprefix("a/"), "deleted")
    return FileDiff(new.removeprefix("b/"), "new" if old == _NO_FILE else "")


def _path_in_header(paths: str) -> str:
    """Return the new path in `a/x b/x`.

    Names may hold spaces, so the text is split in the middle: outside a rename, both paths are
    equally long.
    """
    # Spaces at the end come from a paste, unless the old name ends in a space too.
    if "  b/" not in paths:
        paths = paths.rstrip()
    quoted = re.fullmatch(f"({_QUOTED}) ({_QUOTED})", paths)
    if quoted:
        old = _unquote(quoted[1])
        new = _unquote(quoted[2])
    else:
        old = paths[: len(paths) // 2]
        new = paths[len(paths) // 2 + 1 :]
    if old == new:  # The diff was made with diff.noprefix.
        return new
    is_same_path = old.partition("/")[2] == new.partition("/")[2]
    return new.partition("/")[2] if is_same_path else paths.rpartition(" b/")[2]


def _unquote(name: str) -> str:
    """Return a header's path without git's quoting, or the timestamp that `diff -u` adds."""
    quoted = re.match(_QUOTED, name)
    if quoted:
        try:
            return readable(codecs.escape_decode(quoted[0][1:-1].encode())[0])
        except ValueError:
            return quoted[0][1:-1]
    return name.partition("\t")[0].strip()
