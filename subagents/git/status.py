"""The state of one repository, and reading it from what `git-status.sh` prints."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import ClassVar, Literal

from subagents.base.text import readable

# The states are listed in the order in which they need attention.
RepositoryState = Literal["blocked", "changed", "error", "clean"]

_HEADER = re.compile(rb"^# (\S+) ?([^\n]*)", re.MULTILINE)
_ENTRY = re.compile(rb"\n([12] ..|[u?]) ")
# A rename has one more column, and its former path after a tab.
_TRACKED = rb"\n(?:1|(2)) %s (?:\S+ ){6}(?(1)\S+ )(?P<path>[^\n\t]+)"
_PATHS = {
    "conflicts": re.compile(rb"\nu (?:\S+ ){9}(?P<path>[^\n]+)"),
    "staged": re.compile(_TRACKED % rb"[^.]."),
    "unstaged": re.compile(_TRACKED % rb".[^.]"),
    "untracked": re.compile(rb"\n\? (?P<path>[^\n]+)"),
}
_MOST_PATHS = 5
_NOTES = {
    b"shallow": "shallow clone: history is cut short",
    b"locked": "index.lock exists: if no git is running, delete it",
    b"partial": "partial clone: renames or line counts need objects that it lacks",
}


@dataclass(frozen=True)
class Commit:
    """One commit, as a status card lists it."""

    sha: str
    subject: str
    author: str
    date: datetime


@dataclass(frozen=True, kw_only=True)
class Status:
    """One repository's facts. With an `error`, nothing is known and every count is None."""

    is_mirror: ClassVar[bool] = False

    name: str
    branch: str | None = None
    head: str | None = None
    upstream: str | None = None
    ahead: int | None = None
    behind: int | None = None
    operation: str | None = None
    staged: int | None = None
    unstaged: int | None = None
    untracked: int | None = None
    conflicts: int | None = None
    stashes: int | None = None
    insertions: int | None = None
    deletions: int | None = None
    commits: tuple[Commit, ...] = ()
    error: str | None = None
    # Tracked files that differ from HEAD; one that is both staged and unstaged counts once.
    changed_files: int | None = None
    bare: bool = False
    fetched_at: datetime | None = None
    notes: tuple[str, ...] = ()
    # The first few of the `conflicts`, `staged`, `unstaged` and `untracked`.
    paths: dict[str, list[str]] = field(default_factory=dict, metadata={"json": False})
    # Each mark pairs a branch or snapshot with the name of one that the radar says it conflicts
    # with. The marks are None if the radar has not answered.
    conflict_marks: tuple[tuple[str, str], ...] | None = field(default=(), metadata={"json": False})
    # Whether the radar has answered, and could not check all that the card shows.
    has_unchecked: bool = field(default=False, metadata={"json": False})

    @property
    def upstream_gone(self) -> bool:
        """Whether the branch follows a remote branch that no longer exists."""
        return self.upstream is not None and self.ahead is None and self.head is not None

    @property
    def state(self) -> RepositoryState:
        """The one word that sums up how much attention the repository needs."""
        if self.error:
            return "error"
        if self.operation or self.conflicts:
            return "blocked"
        is_out_of_step = self.ahead or self.behind or self.upstream_gone
        return "changed" if self.changed_files or self.untracked or is_out_of_step else "clean"


def parse_status(name: str, output: bytes) -> Status:
    """Return the status of the repository `name` from what `git-status.sh` printed."""
    header_lines = _HEADER.findall(output)
    headers = dict(header_lines)
    entries = Counter(_ENTRY.findall(output))
    # A tracked file's code is like `1 MM`: the letters tell the staged and the unstaged change.
    tracked = {code: number for code, number in entries.items() if len(code) > 1}
    ahead, _, behind = headers.get(b"branch.ab", b"").partition(b" ")
    has_line_counts = b"diffstat" in headers or b"partial" not in headers

    def header_text(key: bytes, placeholder: bytes = b"") -> str | None:
        """Return a header's value, or None if it is missing or is git's `placeholder` for none."""
        value = headers.get(key, placeholder)
        return None if value == placeholder else readable(value)

    def line_count(kind: bytes) -> int | None:
        """Return the number of inserted or deleted lines, or None if git could not count them."""
        match = re.search(rb"(\d+) " + kind, headers.get(b"diffstat", b""))
        if match:
            return int(match[1])
        return 0 if has_line_counts else None

    return Status(
        name=name,
        branch=header_text(b"branch.head", b"(detached)"),
        head=header_text(b"branch.oid", b"(initial)"),
        upstream=header_text(b"branch.upstream"),
        ahead=int(ahead) if ahead else None,
        # Git prints the count of commits behind with a minus sign.
        behind=-int(behind) if behind else None,
        operation=header_text(b"operation"),
        staged=sum(number for code, number in tracked.items() if code[2:3] != b"."),
        unstaged=sum(number for code, number in tracked.items() if code[3:4] != b"."),
        untracked=entries[b"?"],
        conflicts=entries[b"u"],
        stashes=int(headers.get(b"stash", 0)),
        insertions=line_count(b"insertion"),
        deletions=line_count(b"deletion"),
        commits=tuple(parse_commit(value) for key, value in header_lines if key == b"commit"),
        changed_files=sum(tracked.values()) + entries[b"u"],
        paths={kind: _first_paths(pattern, output) for kind, pattern in _PATHS.items()},
        bare=b"bare" in headers,
        notes=tuple(note for key, note in _NOTES.items() if key in headers),
    )


def _first_paths(pattern: re.Pattern[bytes], output: bytes) -> list[str]:
    """Return the paths of the first few status entries that match, without git's quoting."""
    paths = []
    for entry in islice(pattern.finditer(output), _MOST_PATHS):
        path = entry["path"]
        if path.startswith(b'"'):
            path, _length = codecs.escape_decode(path[1:-1])
        paths.append(readable(path))
    return paths


def parse_commit(line: bytes) -> Commit:
    """Return the commit that a line in the log format `%H%x00%aI%x00%an%x00%s` describes."""
    sha, date, author, subject = line.decode("utf-8", "replace").split("\0", 3)
    try:
        when = datetime.fromisoformat(date)
    except ValueError:  # Git itself shows the epoch for a commit whose date it cannot read.
        when = datetime.fromisoformat("1970-01-01T00:00:00+00:00")
    return Commit(sha, subject, author, when)
