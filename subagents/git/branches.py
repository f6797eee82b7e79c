"""A repository's default branch, and the branches that still have work to bring to it."""

import asyncio
import os
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.text import readable
from subagents.git.command import as_lines
from subagents.git.divergence import read_history, walk_history
from subagents.git.layout import layout_of
from subagents.git.repository import Repository
from subagents.git.squashes import Fingerprints, landed_tips
from subagents.git.status import Commit, parse_commit
from subagents.secrets.redaction import Redactor

_LOCAL = "refs/heads/"
_REMOTE = "refs/remotes/"
_USUAL_DEFAULTS = (
    *(f"{_REMOTE}origin/{name}" for name in ("main", "master")),
    *(f"{_LOCAL}{name}" for name in ("main", "master", "trunk")),
)
_MAX_FINGERPRINTS = 20_000


@dataclass(frozen=True)
class Branch:
    name: str
    # The last commit. Its author and `email` have been through `.mailmap`.
    commit: Commit
    email: str = field(metadata={"json": False})
    # When that commit was made or rebased, in seconds since the epoch.
    updated: int = field(metadata={"json": False})
    ahead: int
    # These two are None for a branch that shares no history with the default one.
    behind: int | None
    base: str | None
    # The commits that the default branch lacks, newest first.
    own: tuple[str, ...] = field(default=(), repr=False, metadata={"json": False})
    squashed_into: str | None = field(default=None, metadata={"json": False})


@dataclass(frozen=True)
class Branches:
    # None in a repository with no branch.
    default: str | None = None
    head: str | None = None
    # Newest first.
    active: tuple[Branch, ...] = ()
    merged: int = 0
    # Branches with no commit in `branch_days`, merged or not.
    inactive: int = 0
    # Those of the merged that became one commit.
    squashed: tuple[Branch, ...] = ()


# A branch's fields from `ahead` on.
_Position = tuple[int, int | None, str | None, tuple[str, ...], str | None]


@dataclass
class _Known:
    """What is worked out, by commit. Only fingerprints outlive a move of the default branch."""

    head: str = ""
    tips: dict[str, tuple[Commit, str, int]] = field(default_factory=dict)
    # None for a tip that was merged or rebased in.
    standings: dict[str, _Position | None] = field(default_factory=dict)
    fingerprints: Fingerprints = field(default_factory=Fingerprints)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class BranchReader:
    """Lists branches with one git call, and works out only those whose commit is new to it."""

    def __init__(self, days: float, redact: Redactor) -> None:
        self.days = days
        self._redact = redact
        self._known: dict[Path, _Known] = defaultdict(_Known)

    async def read(self, repository: Repository) -> Branches:
        default, tips = await _list_refs(repository)
        if default is None:
            return Branches()
        head = tips.pop(default)
        known = self._known[repository.path]
        async with known.lock:
            if known.head != head:
                known.head = head
                known.tips = {}
                known.standings = {}
            await self._describe(repository, known, set(tips.values()))
            oldest = time.time() - self.days * 86400
            recent = {name: tip for name, tip in tips.items() if known.tips[tip][2] >= oldest}
            await _compare(repository, known, set(recent.values()))
            found = []
            for name, tip in recent.items():
                standing = known.standings[tip]
                if standing:
                    commit, email, updated = known.tips[tip]
                    found.append(Branch(name, commit, email, updated, *standing))
        found.sort(key=lambda branch: -branch.updated)
        active = tuple(branch for branch in found if not branch.squashed_into)
        squashed = tuple(branch for branch in found if branch.squashed_into)
        merged = len(recent) - len(active)
        inactive = len(tips) - len(recent)
        return Branches(default, head, active, merged, inactive, squashed)

    def forget(self, folder: Path) -> None:
        self._known.pop(folder, None)

    async def _describe(self, repository: Repository, known: _Known, tips: set[str]) -> None:
        known.tips = {tip: facts for tip, facts in known.tips.items() if tip in tips}
        new = tips - known.tips.keys()
        if not new:
            return
        log = await repository.git(
            *("log", "--no-walk", "--stdin", "--format=%ct%x00%aE%x00%H%x00%aI%x00%aN%x00%s"),
            stdin=as_lines(new),
        )
        for line in log.stdout.split(b"\n")[:-1]:
            updated, email, rest = line.split(b"\0", 2)
            raw = parse_commit(rest)
            commit = Commit(raw.sha, self._redact(raw.subject), raw.author, raw.date)
            known.tips[commit.sha] = (commit, readable(email), int(updated or 0))


async def _compare(repository: Repository, known: _Known, tips: set[str]) -> None:
    known.standings = {tip: facts for tip, facts in known.standings.items() if tip in tips}
    new = sorted(tips - known.standings.keys())
    if not new:
        return
    if len(known.fingerprints.paths) > _MAX_FINGERPRINTS:
        known.fingerprints = Fingerprints()
    walk = await walk_history(repository, known.head, new)
    history = await asyncio.to_thread(read_history, walk, known.head, new)
    landed = await landed_tips(repository, history, known.fingerprints)
    for tip, branch in history.branches.items():
        behind = branch.behind if branch.base else None
        squash = landed.get(tip)
        standing = (len(branch.own), behind, branch.base, tuple(branch.own), squash)
        known.standings[tip] = None if tip in landed and not squash else standing


async def _list_refs(repository: Repository) -> tuple[str | None, dict[str, str]]:
    """The default branch's name, and every branch's commit. A checkout's include `origin/…`."""
    listed = await repository.git(
        "for-each-ref", "--format=%(HEAD)%00%(objectname)%00%(refname)%00%(symref)", _LOCAL, _REMOTE
    )
    rows = [os.fsdecode(line).split("\0") for line in listed.stdout.split(b"\n")[:-1]]
    refs = {ref: sha for _, sha, ref, target in rows if not target}
    current = [ref for mark, _, ref, _ in rows if mark == "*"]
    pointed = [target for _, _, ref, target in rows if ref == f"{_REMOTE}origin/HEAD"]
    first = current if layout_of(repository.path).bare else pointed
    default = next(
        (ref for ref in (*first, *_USUAL_DEFAULTS, *current, *refs) if ref in refs), None
    )

    def is_copy(ref: str) -> bool:
        local = _LOCAL + ref.split("/", 3)[-1]
        return ref != default and ref.startswith(_REMOTE) and refs.get(local) == refs[ref]

    tips = {_short(ref): sha for ref, sha in refs.items() if not is_copy(ref)}
    return default and _short(default), tips


def _short(ref: str) -> str:
    return readable(ref.split("/", 2)[2])
