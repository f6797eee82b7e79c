"""Reading a unified diff as it streams: git's, `diff -u`'s, or one in a mail or a paste.

The lines of a hunk are passed on in runs, never one by one, since most of a large diff
is only counted.
"""

import codecs
import re
from collections.abc import Iterable

from subagents.base.text import readable
from subagents.inputs.diffs.collector import Collector
from subagents.inputs.diffs.files import FileDiff

# Past this, the rest of a line is only searched for secrets.
_LONGEST_LINE = 100_000
IN_CONFLICT = "in conflict"
_HUNK = re.compile(r"@@ -(\d{1,15})(?:,(\d{1,15}))? \+(\d{1,15})(?:,\d+)? @@(.*)")
# `--- ` and `-- ` are removed lines while the hunk lasts, else a header or a mail's signature.
_MAYBE_END_OF_HUNK = re.compile(r"\n(?:[^ +\\\n-]|---? )")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_NOTHING = "/dev/null"


class Parser:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._pending = ""
        self._is_overflowing = False
        # The file whose header is being read.
        self._file: FileDiff | None = None
        self._old_path = ""
        # How many lines of the old file the hunk has still to show; None outside a hunk.
        self._old_left: int | None = None

    def feed(self, text: str) -> None:
        if self._is_overflowing:
            rest, newline, text = text.partition("\n")
            if self._pending.startswith("+"):
                self._collector.search(rest)
            text = newline + text
            self._is_overflowing = not newline
        lines, newline, self._pending = (self._pending + text).rpartition("\n")
        if newline:
            lines = f"\n{lines}"
            if "\r" in lines:
                lines = lines.replace("\r\n", "\n").removesuffix("\r")
            self._collector.leaks.screen(lines)
            self._read(lines)
        self._is_overflowing = len(self._pending) > _LONGEST_LINE

    def close(self) -> None:
        if self._pending:
            self.feed("\n")
        self._announce()
        self._old_left = None
        self._collector.end_file()

    def add_file(self, file: FileDiff, chunks: Iterable[str]) -> None:
        """Take a whole text as a new file's lines."""
        self._begin(file)
        opening = "@@ -0,0 +1 @@\n+"
        for chunk in filter(None, chunks):
            self.feed(opening + chunk.removesuffix("\n").replace("\n", "\n+"))
            opening = "\n+" if chunk.endswith("\n") else ""
        self.close()

    def add_hunks(self, file: FileDiff, hunks: str) -> None:
        self._begin(file)
        self.feed(hunks)
        self.close()

    def _read(self, text: str) -> None:
        """`text` is whole lines, each with its newline in front."""
        at = 0
        while at < len(text):
            if self._old_left is not None:
                at = self._read_hunk(text, at, self._old_left)
            if at < len(text):
                end = _end_of_line(text, at)
                self._read_header(text[at + 1 : end])
                at = end

    def _read_hunk(self, text: str, start: int, old_left: int) -> int:
        end = start
        while True:
            found = _MAYBE_END_OF_HUNK.search(text, end)
            stop = found.start() if found else len(text)
            old_left -= _old_lines(text, end, stop)
            end = stop
            if not (found and found[0].startswith("\n-") and old_left > 0):
                break
            end = _end_of_line(text, end)
            old_left = old_left - 1
        self._old_left = None if found else old_left
        # Blank lines beyond the hunk's length come from an editor or a paste.
        self._collector.add_lines(text[start:end].rstrip() if old_left < 0 else text[start:end])
        return end

    def _read_header(self, line: str) -> None:
        file = self._file
        hunk = _HUNK.match(line)
        if hunk:
            self._announce()
            self._old_left = int(hunk[2] or 1)
            self._collector.start_hunk(int(hunk[1]), int(hunk[3]), hunk[4].strip())
        elif line.startswith("diff --git "):
            self._begin(FileDiff(_path_in_header(line.removeprefix("diff --git "))))
        elif line.startswith("* Unmerged path "):
            self._begin(FileDiff(line.removeprefix("* Unmerged path "), kind=IN_CONFLICT))
        elif line.startswith("--- "):
            self._old_path = _unquote(line[4:])
        elif line.startswith("+++ ") and self._old_path and file is None:
            self._begin(_plain_file(self._old_path, _unquote(line[4:])))
        elif file:
            _read_git_header(file, line)

    def _begin(self, file: FileDiff) -> None:
        self._announce()
        self._file = file

    def _announce(self) -> None:
        if self._file:
            self._collector.start_file(self._file)
        self._file = None
        self._old_path = ""


def _end_of_line(text: str, start: int) -> int:
    end = text.find("\n", start + 1)
    return len(text) if end < 0 else end


def _old_lines(text: str, start: int, end: int) -> int:
    others = text.count("\n+", start, end) + text.count("\n\\", start, end)
    return text.count("\n", start, end) - others


def _read_git_header(file: FileDiff, line: str) -> None:
    if line.startswith(("new file", "deleted file")):
        file.change = line.partition(" ")[0]
    elif line.startswith("new mode "):
        file.change = f"mode {line[-3:]}"
    elif line.startswith(("Binary files ", "GIT binary patch")):
        file.kind = "binary"
    elif moved := re.fullmatch(r"(rename|copy) (from|to) (.+)", line):
        if moved[2] == "to":
            file.path = _unquote(moved[3])
        else:
            verb = "renamed" if moved[1] == "rename" else "copied"
            file.old_path = _unquote(moved[3])
            file.change = f"{verb} from {file.old_path}"


def _plain_file(old: str, new: str) -> FileDiff:
    if new == _NOTHING:
        return FileDiff(old.removeprefix("a/"), "deleted")
    return FileDiff(new.removeprefix("b/"), "new" if old == _NOTHING else "")


def _path_in_header(paths: str) -> str:
    """The new one of `a/x b/x`. Names may hold spaces, but outside a rename both are as long."""
    if "  b/" not in paths:  # Else the spaces at the end belong to the name.
        paths = paths.rstrip()
    quoted = re.fullmatch(f"({_QUOTED}) ({_QUOTED})", paths)
    if quoted:
        old = _unquote(quoted[1])
        new = _unquote(quoted[2])
    else:
        old = paths[: len(paths) // 2]
        new = paths[len(paths) // 2 + 1 :]
    if old == new:  # Made with diff.noprefix.
        return new
    is_same = old.partition("/")[2] == new.partition("/")[2]
    return new.partition("/")[2] if is_same else paths.rpartition(" b/")[2]


def _unquote(name: str) -> str:
    quoted = re.match(_QUOTED, name)
    if quoted:
        try:
            return readable(codecs.escape_decode(quoted[0][1:-1].encode())[0])
        except ValueError:
            return quoted[0][1:-1]
    return name.partition("\t")[0].strip()
