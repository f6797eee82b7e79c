"""The form of a snapshot, and reading those that a repository has fetched.

A snapshot is shaped like a stash: its tree is the working tree, its first parent is HEAD,
and its second parent's tree is the index.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from subagents.base.text import readable
from subagents.git.command import as_lines
from subagents.git.repository import Repository

PREFIX = "refs/gofer/wip/"
_DETACHED = "(no branch)"
_SUBJECT = re.compile(r"(?:WIP on|On) ([^:\n]+):")
_LEFT_OUT = re.compile(r"^Left-out: (\d{1,9})$", re.MULTILINE)
_MAY_RUN = "May-run: yes\n"
# These placeholders of `git log` give the fields of `_SnapshotCommit`, in order.
_FIELDS = ("%H", "%P", "%ct", "%ae", "%aN", "%aE", "%B")
_NOT_IN_JSON = {"json": False}
_SECONDS_PER_DAY = 86400


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """One person's work in progress on one machine, as `gofer share` has pushed it."""

    ref: str
    # The person's name and email have been through `.mailmap`.
    name: str
    email: str = field(metadata=_NOT_IN_JSON)
    machine: str
    branch: str | None
    taken_at: datetime
    # How many files stayed on the machine.
    left_out: int
    # Whether its owner has agreed to have the tests run on it.
    may_run: bool = False
    sha: str
    head: str = field(metadata=_NOT_IN_JSON)
    index: str = field(metadata=_NOT_IN_JSON)
    # The fields below are read only for a fresh snapshot. `files` are those of every change that
    # is not yet pushed, and `unpushed` counts the commits.
    is_fresh: bool = field(default=False, metadata=_NOT_IN_JSON)
    files: tuple[str, ...] = ()
    unpushed: int = 0
    has_staged: bool = field(default=False, metadata=_NOT_IN_JSON)
    has_unstaged: bool = field(default=False, metadata=_NOT_IN_JSON)


class _SnapshotCommit(NamedTuple):
    """What `git log` prints about the commit of a snapshot."""

    sha: str
    parents: str
    seconds: str
    committed_email: str
    # The name and this email have been through `.mailmap`.
    name: str
    email: str
    message: str


def ref_part(text: str) -> str:
    """Return an email address or a host's name as one valid part of a ref's name."""
    part = re.sub(r"[^\w@+.-]+|\.{2,}", "-", text.strip().lower())[:100].strip(".-")
    return re.sub(r"\.lock$", "-lock", part) or "unnamed"


def snapshot_message(branch: str | None, left_out: int, *, may_run: bool) -> str:
    """Return a snapshot's commit message, from which its readers take these three facts."""
    subject = f"WIP on {branch or _DETACHED}: shared with gofer share"
    message = f"{subject}\n\nLeft-out: {left_out}\n"
    if may_run:
        message += _MAY_RUN
    return message


async def read_snapshots(repository: Repository, fresh_days: float) -> list[Snapshot]:
    """Return every snapshot, stale ones too, newest first. A ref that holds none is skipped."""
    row_format = "--format=%(objecttype) %(objectname) %(refname)"
    output = await repository.git("for-each-ref", row_format, PREFIX)
    rows = (line.split(" ", 2) for line in output.text.split("\n") if line)
    shas = {ref: sha for object_type, sha, ref in rows if object_type == "commit"}
    if not shas:
        return []
    commits = await _read_commits(repository, shas.values())
    snapshots = []
    for ref, sha in shas.items():
        snapshot = _parse_snapshot(ref, commits[sha])
        if snapshot is None:
            continue
        # A date in the future counts as age too. Otherwise a snapshot from a machine whose clock
        # runs days ahead would stay fresh for that much longer.
        age_days = abs((datetime.now(UTC) - snapshot.taken_at).total_seconds()) / _SECONDS_PER_DAY
        if age_days <= fresh_days:
            snapshot = await _with_unpushed_work(repository, snapshot)
        snapshots.append(snapshot)
    return sorted(snapshots, key=lambda snapshot: snapshot.taken_at, reverse=True)


async def fresh_snapshots(repository: Repository, fresh_days: float) -> tuple[Snapshot, ...]:
    """Return the snapshots that are at most `fresh_days` old, newest first."""
    snapshots = await read_snapshots(repository, fresh_days)
    return tuple(snapshot for snapshot in snapshots if snapshot.is_fresh)


async def _read_commits(repository: Repository, shas: Iterable[str]) -> dict[str, _SnapshotCommit]:
    log_format = f"--format={'%x00'.join(_FIELDS)}"
    log = await repository.git(
        "log", "--no-walk", "-z", log_format, "--stdin", stdin=as_lines(shas)
    )
    words = log.text.split("\0")[:-1]
    commits = {}
    for start in range(0, len(words), len(_FIELDS)):
        commit = _SnapshotCommit(*words[start : start + len(_FIELDS)])
        commits[commit.sha] = commit
    return commits


def _parse_snapshot(ref: str, commit: _SnapshotCommit) -> Snapshot | None:
    """Return the snapshot that a ref and its commit describe, or None if they are not one."""
    person, _, machine = ref.removeprefix(PREFIX).partition("/")
    is_snapshot = machine and commit.parents and re.fullmatch(r"\d{1,11}", commit.seconds)
    if not is_snapshot:
        return None
    head, *other_parents = commit.parents.split()
    subject = _SUBJECT.match(commit.message)
    left_out = _LEFT_OUT.search(commit.message)
    is_by_owner_of_ref = ref_part(commit.committed_email) == person
    return Snapshot(
        ref=ref,
        name=commit.name if commit.name and is_by_owner_of_ref else person,
        email=commit.email,
        machine=machine,
        branch=subject[1] if subject and subject[1] != _DETACHED else None,
        taken_at=datetime.fromtimestamp(int(commit.seconds), UTC),
        left_out=int(left_out[1]) if left_out else 0,
        may_run=f"\n{_MAY_RUN}" in commit.message,
        sha=commit.sha,
        head=head,
        index=other_parents[0] if other_parents else head,
    )


async def _with_unpushed_work(repository: Repository, snapshot: Snapshot) -> Snapshot:
    """Return the snapshot marked as fresh, with the files and commits that are on no branch."""
    # No path starts with a slash, so a slash marks a commit.
    options = ("-z", "--format=/%H", "-c", "--name-only", "--no-renames")
    log = await repository.git(
        "log", *options, snapshot.sha, "--not", "--branches", "--remotes", "--"
    )
    files_by_commit: dict[str, list[str]] = {}
    files: list[str] = []
    for word in filter(None, os.fsdecode(log.stdout).split("\0")):
        if word.startswith("/"):
            files = []
            files_by_commit[word[1:]] = files
        else:
            # Git prints a newline before a commit's first path.
            files.append(readable(word if files else word.removeprefix("\n")))
    # These commits only wrap the working tree and the index, and are not the person's own.
    wrappers = {snapshot.sha, snapshot.index} - {snapshot.head}
    return replace(
        snapshot,
        is_fresh=True,
        files=tuple(sorted({path for paths in files_by_commit.values() for path in paths})),
        unpushed=len(files_by_commit.keys() - wrappers),
        has_staged=snapshot.index in wrappers and bool(files_by_commit.get(snapshot.index)),
        has_unstaged=bool(files_by_commit.get(snapshot.sha)),
    )
