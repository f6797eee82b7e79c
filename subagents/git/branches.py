"""A repository's default branch, and the branches that still have work to bring to it."""

import asyncio
import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from subagents.base.files import read_regular
from subagents.base.stored_results import load_results, save_results
from subagents.base.text import readable
from subagents.git.command import as_lines
from subagents.git.divergence import read_branch_history
from subagents.git.layout import layout_of
from subagents.git.repository import Repository
from subagents.git.squashes import Fingerprints, landed_tips
from subagents.git.status import Commit, parse_commit
from subagents.secrets.redaction import Redactor

_LOCAL = "refs/heads/"
_REMOTE = "refs/remotes/"
_USUAL_DEFAULTS = (
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
    "refs/heads/trunk",
)
_MAX_FINGERPRINTS = 20_000
_SECONDS_PER_DAY = 86400
_STANDINGS_FILE = "gofer.branches"
# Raise this number whenever the same commits can get another standing, or its fields change.
_STANDINGS_FORMAT = 1


@dataclass(frozen=True)
class Branch:
    """A branch with recent commits, and how it stands against the default branch."""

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
    """The default branch of a repository, its active branches, and counts of the others."""

    # The default branch's name and commit. Both are None in a repository with no branch.
    default: str | None = None
    head: str | None = None
    # Newest first.
    active: tuple[Branch, ...] = ()
    merged: int = 0
    # Branches with no commit in `branch_days`, merged or not.
    inactive: int = 0
    # The merged branches that were squashed into one commit.
    squashed: tuple[Branch, ...] = ()


@dataclass(frozen=True)
class BranchTip:
    """The last commit of a branch. Its author and `email` have been through `.mailmap`."""

    commit: Commit
    email: str
    # When the commit was made or rebased, in seconds since the epoch.
    updated: int


class _Standing(NamedTuple):
    """How a tip stands against the default branch. The fields are those of `Branch`.

    A mirror stores it as a list of these fields. Names and subjects are never stored, because they
    depend on `.mailmap` and on which secrets are known.
    """

    own: tuple[str, ...]
    behind: int | None
    base: str | None
    squashed_into: str | None


@dataclass
class _BranchCache:
    """What has been worked out about one repository's branches, by the commit at their tips.

    Only the fingerprints stay valid when the default branch moves on from `head`.
    """

    head: str = ""
    # This names all that the standings depend on, besides their tips.
    rules: str = ""
    tips: dict[str, BranchTip] = field(default_factory=dict)
    # The standing is None for a tip that was merged or rebased into the default branch.
    standings: dict[str, _Standing | None] = field(default_factory=dict)
    fingerprints: Fingerprints = field(default_factory=Fingerprints)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def branch(self, name: str, sha: str) -> Branch | None:
        """Return the branch whose tip is `sha`, or None if it was merged or rebased in."""
        standing = self.standings[sha]
        if standing is None:
            return None
        tip = self.tips[sha]
        return Branch(
            name=name,
            commit=tip.commit,
            email=tip.email,
            updated=tip.updated,
            ahead=len(standing.own),
            behind=standing.behind,
            base=standing.base,
            own=standing.own,
            squashed_into=standing.squashed_into,
        )


class BranchReader:
    """Lists branches with one git call, and works out only those whose commit is new to it."""

    def __init__(self, days: float, redact: Redactor) -> None:
        # A branch with no commit in this many days is inactive.
        self.days = days
        self._redact = redact
        self._caches: dict[Path, _BranchCache] = defaultdict(_BranchCache)

    async def read(self, repository: Repository) -> Branches:
        """Return the repository's branches, each compared with the default branch."""
        default, tips = await _list_branches(repository)
        if default is None:
            return Branches()
        head = tips.pop(default)
        rules = _standing_rules(repository, head)
        cache = self._caches[repository.path]
        async with cache.lock:
            if cache.rules != rules:
                cache.head = head
                cache.rules = rules
                cache.tips = {}
                cache.standings = {}
            await self._update_tips(repository, cache, set(tips.values()))
            active_since = time.time() - self.days * _SECONDS_PER_DAY
            recent = {
                name: sha for name, sha in tips.items() if cache.tips[sha].updated >= active_since
            }
            await _update_standings(repository, cache, set(recent.values()))
            branches = [cache.branch(name, sha) for name, sha in recent.items()]
        newest_first = sorted(filter(None, branches), key=lambda branch: -branch.updated)
        active = tuple(branch for branch in newest_first if not branch.squashed_into)
        return Branches(
            default=default,
            head=head,
            active=active,
            merged=len(recent) - len(active),
            inactive=len(tips) - len(recent),
            squashed=tuple(branch for branch in newest_first if branch.squashed_into),
        )

    def forget(self, folder: Path) -> None:
        """Drop what is cached for the repository in `folder`."""
        self._caches.pop(folder, None)

    async def _update_tips(
        self, repository: Repository, cache: _BranchCache, shas: set[str]
    ) -> None:
        """Make the cache describe exactly these commits, reading only the new ones."""
        cache.tips = {sha: tip for sha, tip in cache.tips.items() if sha in shas}
        new_tips = await read_tips(repository, shas - cache.tips.keys())
        for sha, tip in new_tips.items():
            commit = replace(tip.commit, subject=self._redact(tip.commit.subject))
            cache.tips[sha] = replace(tip, commit=commit)


async def read_tips(repository: Repository, shas: Collection[str]) -> dict[str, BranchTip]:
    """Return the author, dates and unredacted subject of each commit, by its id."""
    if not shas:
        return {}
    log_format = "--format=%ct%x00%aE%x00%H%x00%aI%x00%aN%x00%s"
    log = await repository.git("log", "--no-walk", "--stdin", log_format, stdin=as_lines(shas))
    tips = {}
    for line in log.stdout.split(b"\n")[:-1]:
        updated, email, rest = line.split(b"\0", 2)
        commit = parse_commit(rest)
        tips[commit.sha] = BranchTip(commit, readable(email), int(updated or 0))
    return tips


def _standing_rules(repository: Repository, head: str) -> str:
    """Return a text that changes whenever the same tip may get another standing."""
    # The history of a shallow repository can grow while no branch moves.
    shallow_commits = read_regular(repository.layout.shallow_file) or b""
    return f"{_STANDINGS_FORMAT}:{head}:{hashlib.sha256(shallow_commits).hexdigest()}"


async def _update_standings(repository: Repository, cache: _BranchCache, tips: set[str]) -> None:
    """Make the cache hold the standing of exactly these tips, comparing only the new ones.

    A mirror's standings are also stored in its folder, so that no other process repeats the work.
    """
    cache.standings = {tip: standing for tip, standing in cache.standings.items() if tip in tips}
    folder = repository.results_folder
    if folder and tips != cache.standings.keys():
        stored = await asyncio.to_thread(_load_standings, folder, cache.rules)
        cache.standings |= {tip: standing for tip, standing in stored.items() if tip in tips}
    new_tips = sorted(tips - cache.standings.keys())
    if not new_tips:
        return
    await _add_standings(repository, cache, new_tips)
    if folder:
        file = folder / _STANDINGS_FILE
        await asyncio.to_thread(save_results, file, cache.rules, dict(cache.standings))


def _load_standings(folder: Path, rules: str) -> dict[str, _Standing | None]:
    """Return the standings that were stored in `folder` under these `rules`. This blocks."""
    standings: dict[str, _Standing | None] = {}
    for tip, fields in load_results(folder / _STANDINGS_FILE, rules).items():
        if fields is None:
            standings[tip] = None
        else:
            own, behind, base, squashed_into = fields
            standings[tip] = _Standing(tuple(own), behind, base, squashed_into)
    return standings


async def _add_standings(repository: Repository, cache: _BranchCache, new_tips: list[str]) -> None:
    """Compare these tips with the default branch, and add their standings to the cache."""
    if len(cache.fingerprints.paths) > _MAX_FINGERPRINTS:
        cache.fingerprints = Fingerprints()
    history = await read_branch_history(repository, cache.head, new_tips)
    landed = await landed_tips(repository, history, cache.fingerprints)
    for tip, divergence in history.branches.items():
        squashed_into = landed.get(tip)
        is_merged_or_rebased = tip in landed and not squashed_into
        if is_merged_or_rebased:
            cache.standings[tip] = None
        else:
            cache.standings[tip] = _Standing(
                own=tuple(divergence.own),
                behind=divergence.behind if divergence.base else None,
                base=divergence.base,
                squashed_into=squashed_into,
            )


async def _list_branches(repository: Repository) -> tuple[str | None, dict[str, str]]:
    """Return the default branch's name, and the commit of every branch by its name.

    A checkout's branches include those like `origin/fix`, unless the local `fix` is the same. The
    default's name is None if the repository has no branch.
    """
    row_format = "--format=%(HEAD)%00%(objectname)%00%(refname)%00%(symref)"
    output = await repository.git("for-each-ref", row_format, _LOCAL, _REMOTE)
    refs = {}
    checked_out = []
    default_of_remote = []
    for line in output.stdout.split(b"\n")[:-1]:
        head_mark, sha, ref, target = os.fsdecode(line).split("\0")
        if not target:
            refs[ref] = sha
        if head_mark == "*":
            checked_out.append(ref)
        if ref == f"{_REMOTE}origin/HEAD":
            default_of_remote.append(target)

    declared = checked_out if layout_of(repository.path).bare else default_of_remote
    candidates = (*declared, *_USUAL_DEFAULTS, *checked_out, *refs)
    default = next((ref for ref in candidates if ref in refs), None)
    if default is None:
        return None, {}

    def repeats_local_branch(ref: str) -> bool:
        # This turns `refs/remotes/REMOTE/NAME` into `refs/heads/NAME`.
        local = _LOCAL + ref.split("/", 3)[-1]
        return ref != default and ref.startswith(_REMOTE) and refs.get(local) == refs[ref]

    tips = {_branch_name(ref): sha for ref, sha in refs.items() if not repeats_local_branch(ref)}
    return _branch_name(default), tips


def _branch_name(ref: str) -> str:
    """Return a ref's name without `refs/heads/` or `refs/remotes/`."""
    return readable(ref.split("/", 2)[2])
