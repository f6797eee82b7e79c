"""Gathers who did what for a stand-up, from git alone."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from subagents.base.text import count, readable
from subagents.engine import Context
from subagents.forges.hosts import with_known_forge
from subagents.git.authors import is_bot
from subagents.git.branches import Branch, Branches
from subagents.git.command import as_lines
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.git.status import Commit, parse_commit
from subagents.radar.report import scan_each
from subagents.radar.results import Overlap, UncheckedWork, WorkLine
from subagents.radar.scanner import RadarScan
from subagents.team.standup.arrivals import landed_before

MAX_COMMITS = 2000
_commits_ahead = attrgetter("ahead")


@dataclass(frozen=True)
class LandedCommit:
    """A commit that reached the default branch in the period."""

    repo: str
    commit: Commit
    url: str | None
    # If it is the squash of a branch, the subjects of this person's commits there.
    squashed: Sequence[str] = ()


@dataclass(frozen=True)
class UnlandedWork:
    """A person's work that has not landed: a branch, or a shared snapshot."""

    repo: str
    line: WorkLine
    # `2 commits`, or what a snapshot holds.
    summary: str
    url: str | None
    # Of this person's commits, newest first.
    subjects: Sequence[str] = ()


@dataclass(eq=False)
class Person:
    """One author's part of the stand-up."""

    name: str
    landed: list[LandedCommit] = field(default_factory=list)
    underway: list[UnlandedWork] = field(default_factory=list)
    conflicts: list[Overlap] = field(default_factory=list)

    @property
    def commits_landed(self) -> int:
        """Return how many commits landed, counting each one that a squash replaced."""
        return sum(len(landed.squashed) or 1 for landed in self.landed)


@dataclass(frozen=True)
class StandupFacts:
    """All that a stand-up says, apart from its headline."""

    since: datetime
    repos: tuple[str, ...]
    people: tuple[Person, ...]
    bots: tuple[Person, ...]
    conflicts: int
    unchecked: tuple[UncheckedWork, ...]
    # How much the radar could not check, which includes what is too routine to be listed.
    gaps: int

    @property
    def totals(self) -> str:
        """Return the line that sums up the stand-up."""
        landed = sum(person.commits_landed for person in self.people)
        underway = sum(len(person.underway) for person in self.people)
        conflicts = count(self.conflicts, "conflict")
        if self.gaps:
            conflicts += f" found, {self.gaps:,} not checked"
        return f"{count(landed, 'commit')} landed · {underway:,} in progress · {conflicts}"


class _AuthoredCommit(NamedTuple):
    """A commit, and its author's email."""

    commit: Commit
    email: str


@dataclass(frozen=True)
class _RepositoryFacts:
    """What was read from one repository."""

    repo: str
    remote: Remote | None
    scan: RadarScan
    landed: Sequence[_AuthoredCommit]
    # The commits of the active and the squashed branches, by id.
    on_branches: Mapping[str, _AuthoredCommit]


class _People:
    """The people and bots of a stand-up. Each is known by their email, or else by their name."""

    def __init__(self) -> None:
        self._known: dict[str, Person] = {}
        self.people: list[Person] = []
        self.bots: list[Person] = []

    def person(self, name: str, email: str) -> Person:
        """Return the entry for an author, and add one if the author is new."""
        keys = [key.casefold() for key in (email, name) if key]
        person = next((self._known[key] for key in keys if key in self._known), None)
        if person is None:
            person = Person(name or email)
            if is_bot(name, email):
                self.bots.append(person)
            else:
                self.people.append(person)
        for key in keys:
            self._known.setdefault(key, person)
        return person


async def gather_facts(context: Context, query: str | None, since: datetime) -> StandupFacts:
    """Return what landed since `since`, what is in progress and what conflicts, by person."""

    async def read(repository: Repository, scan: RadarScan) -> _RepositoryFacts:
        branches = scan.work.branches
        commits = await _landed_commits(repository, branches, since)
        if len(commits) == MAX_COMMITS:
            context.span.notice(
                f"Only the last {MAX_COMMITS:,} commits of {repository.name} count."
            )
        remote = with_known_forge(await repository.remote(), context.settings)
        on_branches = await _commits_on_branches(repository, (*branches.active, *branches.squashed))
        return _RepositoryFacts(repository.name, remote, scan, commits, on_branches)

    readings, failed = await scan_each(context, query, read)
    authors = _People()
    conflicts = 0
    unchecked = list(failed)
    gaps = len(failed)
    for reading in readings:
        await asyncio.to_thread(_WorkSorter(context, authors, reading).add_all)
        findings = reading.scan.findings
        conflicts += sum(overlap.concerns_people for overlap in findings.conflicts)
        unchecked += [gap for gap in findings.unchecked if gap.is_failure]
        gaps += len(findings.unchecked)
    # People with a conflict come first.
    people = sorted(
        authors.people, key=lambda person: (not person.conflicts, person.name.casefold())
    )
    return StandupFacts(
        since=since,
        repos=tuple(reading.repo for reading in readings),
        people=tuple(people),
        bots=tuple(authors.bots),
        conflicts=conflicts,
        unchecked=tuple(unchecked),
        gaps=gaps,
    )


class _WorkSorter:
    """Adds the commits, branches and conflicts of one repository to the people they belong to."""

    def __init__(self, context: Context, people: _People, facts: _RepositoryFacts) -> None:
        self._redact = context.redact
        self._people = people
        self._facts = facts
        self._uncounted = dict(facts.on_branches)
        landed = facts.scan.findings.landed
        self._open_lines = {
            line.ref: line for line in facts.scan.work.lines if line.ref not in landed
        }

    def add_all(self) -> None:
        """Add everything. Landed commits go first, so that no branch counts them again."""
        self._add_landed()
        self._add_snapshots()
        self._add_branches()
        self._add_conflicts()

    def _add_landed(self) -> None:
        """Add each landed commit to its author, or a squash to the authors of its branch."""
        # Of several copies of one squashed branch, the longest sorts last and so stays in the dict.
        squashed = sorted(self._facts.scan.work.branches.squashed, key=_commits_ahead)
        branch_by_squash = {branch.squashed_into: branch for branch in squashed}
        replaced = {sha: self._claim_commits(branch) for sha, branch in branch_by_squash.items()}
        for commit, email in self._facts.landed:
            redacted = replace(commit, subject=self._redact(commit.subject))
            url = self._commit_url(commit.sha)
            authors = self._subjects_by_author(replaced.get(commit.sha, ()))
            if not authors:
                authors = {self._people.person(commit.author, email): []}
            for person, subjects in authors.items():
                person.landed.append(LandedCommit(self._facts.repo, redacted, url, subjects))

    def _add_snapshots(self) -> None:
        """Add each shared snapshot to its owner's work in progress."""
        for snapshot in self._facts.scan.work.snapshots:
            line = self._open_lines.get(snapshot.ref)
            if line:
                summary = f"{count(len(snapshot.files), 'file')} not pushed yet"
                owner = self._people.person(line.author, line.email)
                owner.underway.append(UnlandedWork(self._facts.repo, line, summary, url=None))

    def _add_branches(self) -> None:
        """Add each active branch to the work in progress of everyone with commits on it."""
        lines = self._open_lines
        active = [
            branch for branch in self._facts.scan.work.branches.active if branch.name in lines
        ]
        # The shortest goes first, so that a branch claims its commits before one stacked on it can.
        active.sort(key=_commits_ahead)
        # A checkout has someone's branch twice when it differs from its upstream: the longer stays.
        distinct = {(lines[branch.name].branch, branch.email): branch for branch in active}
        for branch in distinct.values():
            line = lines[branch.name]
            url = self._commit_url(branch.commit.sha)
            for person, subjects in self._subjects_by_author(self._claim_commits(branch)).items():
                summary = count(len(subjects), "commit")
                person.underway.append(UnlandedWork(self._facts.repo, line, summary, url, subjects))

    def _add_conflicts(self) -> None:
        """Add each conflict to the owners of its sides, once if both are the same person's."""
        for overlap in self._facts.scan.findings.conflicts:
            sides = [side for side in overlap.sides if side.kind != "default"]
            owners = [self._people.person(side.author, side.email) for side in sides]
            for owner in dict.fromkeys(owners):
                owner.conflicts.append(overlap)

    def _claim_commits(self, branch: Branch) -> list[_AuthoredCommit]:
        """Return the branch's commits that no other has claimed, so that each counts once."""
        return [self._uncounted.pop(sha) for sha in branch.own if sha in self._uncounted]

    def _subjects_by_author(self, commits: Iterable[_AuthoredCommit]) -> dict[Person, list[str]]:
        subjects = defaultdict(list)
        for commit, email in commits:
            author = self._people.person(commit.author, email)
            subjects[author].append(self._redact(commit.subject))
        return subjects

    def _commit_url(self, sha: str) -> str | None:
        remote = self._facts.remote
        return remote.commit_url(sha) if remote else None


async def _landed_commits(
    repository: Repository, branches: Branches, since: datetime
) -> list[_AuthoredCommit]:
    """Return what reached the default branch in the period, however long ago it was written."""
    if not (branches.default and branches.head):
        return []
    earlier = await landed_before(repository, branches.default, branches.head, since)
    return await _read_log(repository, f"-{MAX_COMMITS}", branches.head, "--not", *earlier, "--")


async def _commits_on_branches(
    repository: Repository, branches: Iterable[Branch]
) -> dict[str, _AuthoredCommit]:
    """Return, by id, the commits that the branches have and the default branch has not."""
    wanted = {sha for branch in branches if branch.base for sha in branch.own[:MAX_COMMITS]}
    if not wanted:
        return {}
    commits = await _read_log(repository, "--no-walk", "--stdin", stdin=as_lines(wanted))
    return {authored.commit.sha: authored for authored in commits}


async def _read_log(
    repository: Repository, *arguments: str, stdin: bytes | None = None
) -> list[_AuthoredCommit]:
    """Return the commits that `git log` lists with these arguments, without merges."""
    log_format = "--format=%aE%x00%H%x00%aI%x00%aN%x00%s"
    log = await repository.git("log", "--no-merges", log_format, *arguments, stdin=stdin)
    rows = (line.split(b"\0", 1) for line in log.stdout.split(b"\n")[:-1])
    return [_AuthoredCommit(parse_commit(rest), readable(email)) for email, rest in rows]
