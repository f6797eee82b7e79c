"""The form of a snapshot, and reading those that a repository has fetched.

A snapshot is shaped like a stash: its tree is the working tree, its first parent is HEAD,
and its second parent's tree is the index.
"""

import os
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from subagents.base.text import readable
from subagents.git.command import as_lines
from subagents.git.repository import Repository

PREFIX = "refs/gofer/wip/"
_DETACHED = "(no branch)"
_SUBJECT = re.compile(r"(?:WIP on|On) ([^:\n]+):")
_LEFT_OUT = re.compile(r"^Left-out: (\d{1,9})$", re.MULTILINE)
_MAY_RUN = "May-run: yes\n"
_FIELDS = ("%H", "%P", "%ct", "%ae", "%aN", "%aE", "%B")
_HIDDEN = {"json": False}


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    ref: str
    # The person's, after `.mailmap`.
    name: str
    email: str = field(metadata=_HIDDEN)
    machine: str
    branch: str | None
    taken_at: datetime
    # How many files stayed on the machine.
    left_out: int
    # Whether its owner has agreed to have the tests run on it.
    may_run: bool = False
    sha: str
    head: str = field(metadata=_HIDDEN)
    index: str = field(metadata=_HIDDEN)
    # The rest is read only of a fresh snapshot. The files are those of any change not yet pushed.
    is_fresh: bool = field(default=False, metadata=_HIDDEN)
    files: tuple[str, ...] = ()
    unpushed: int = 0
    has_staged: bool = field(default=False, metadata=_HIDDEN)
    has_unstaged: bool = field(default=False, metadata=_HIDDEN)


def ref_part(text: str) -> str:
    """An email address or a host's name as one part of a ref's name."""
    part = re.sub(r"[^\w@+.-]+|\.{2,}", "-", text.strip().lower())[:100].strip(".-")
    return re.sub(r"\.lock$", "-lock", part) or "unnamed"


def snapshot_message(branch: str | None, left_out: int, *, may_run: bool) -> str:
    subject = f"WIP on {branch or _DETACHED}: shared with gofer share"
    return f"{subject}\n\nLeft-out: {left_out}\n{_MAY_RUN * may_run}"


async def read_snapshots(repository: Repository, fresh_days: float) -> list[Snapshot]:
    """Every snapshot, stale ones too, newest first. A ref that holds none is passed over."""
    listed = await repository.git(
        "for-each-ref", "--format=%(objecttype) %(objectname) %(refname)", PREFIX
    )
    rows = (line.split(" ", 2) for line in listed.text.split("\n") if line)
    shas = {ref: sha for kind, sha, ref in rows if kind == "commit"}
    if not shas:
        return []
    layout = f"--format={'%x00'.join(_FIELDS)}"
    log = await repository.git(
        "log", "--no-walk", "-z", layout, "--stdin", stdin=as_lines(shas.values())
    )
    words = log.text.split("\0")
    commits = {
        words[at]: words[at : at + len(_FIELDS)] for at in range(0, len(words), len(_FIELDS))
    }
    found = []
    for snapshot in filter(None, (_parse(ref, *commits[sha]) for ref, sha in shas.items())):
        # A clock that runs days ahead must not keep a snapshot fresh until then.
        days = abs((datetime.now(UTC) - snapshot.taken_at).total_seconds()) / 86400
        found.append(await _inspect(repository, snapshot) if days <= fresh_days else snapshot)
    return sorted(found, key=lambda snapshot: snapshot.taken_at, reverse=True)


async def fresh_snapshots(repository: Repository, fresh_days: float) -> tuple[Snapshot, ...]:
    return tuple(one for one in await read_snapshots(repository, fresh_days) if one.is_fresh)


def _parse(
    ref: str, sha: str, parents: str, seconds: str, signed: str, name: str, email: str, message: str
) -> Snapshot | None:
    person, _, machine = ref.removeprefix(PREFIX).partition("/")
    if not (machine and parents and re.fullmatch(r"\d{1,11}", seconds)):
        return None
    head, *others = parents.split()
    subject = _SUBJECT.match(message)
    left_out = _LEFT_OUT.search(message)
    return Snapshot(
        ref=ref,
        name=name if name and ref_part(signed) == person else person,
        email=email,
        machine=machine,
        branch=subject[1] if subject and subject[1] != _DETACHED else None,
        taken_at=datetime.fromtimestamp(int(seconds), UTC),
        left_out=int(left_out[1]) if left_out else 0,
        may_run=f"\n{_MAY_RUN}" in message,
        sha=sha,
        head=head,
        index=others[0] if others else head,
    )


async def _inspect(repository: Repository, snapshot: Snapshot) -> Snapshot:
    # No path starts with a slash, so that marks a commit.
    log = await repository.git(
        *("log", "-z", "--format=/%H", "-c", "--name-only", "--no-renames", snapshot.sha),
        *("--not", "--branches", "--remotes", "--"),
    )
    files: dict[str, list[str]] = {}
    for word in filter(None, os.fsdecode(log.stdout).split("\0")):
        if word.startswith("/"):
            current = files[word[1:]] = []
        else:
            current.append(readable(word if current else word.removeprefix("\n")))
    wrapping = {snapshot.sha, snapshot.index} - {snapshot.head}
    return replace(
        snapshot,
        is_fresh=True,
        files=tuple(sorted({path for paths in files.values() for path in paths})),
        unpushed=len(files.keys() - wrapping),
        has_staged=snapshot.index in wrapping and bool(files.get(snapshot.index)),
        has_unstaged=bool(files.get(snapshot.sha)),
    )
