"""Who did what, from git alone."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import attrgetter

from subagents.base.text import count, readable
from subagents.engine import Context
from subagents.forges.hosts import recognised
from subagents.git.authors import is_bot
from subagents.git.branches import Branch, Branches
from subagents.git.command import as_lines
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.git.status import Commit, parse_commit
from subagents.radar.report import scan_each
from subagents.radar.results import Line, Overlap, Unchecked
from subagents.radar.scanner import Scan
from subagents.team.standup.arrivals import landed_before

MAX_COMMITS = 2000
_length = attrgetter("ahead")


@dataclass(frozen=True)
class Landed:
    repo: str
    commit: Commit
    url: str | None
    # If it is the squash of a branch, the subjects of this person's commits there.
    squashed: Sequence[str] = ()


@dataclass(frozen=True)
class Underway:
    repo: str
    line: Line
    # `2 commits`, or what a snapshot holds.
    summary: str
    url: str | None
    # Of this person's commits, newest first.
    subjects: Sequence[str] = ()


@dataclass(eq=False)
class Person:
    name: str
    landed: list[Landed] = field(default_factory=list)
    underway: list[Underway] = field(default_factory=list)
    conflicts: list[Overlap] = field(default_factory=list)

    @property
    def commits_landed(self) -> int:
        return sum(len(one.squashed) or 1 for one in self.landed)


@dataclass(frozen=True)
class Facts:
    since: datetime
    repos: tuple[str, ...]
    people: tuple[Person, ...]
    bots: tuple[Person, ...]
    conflicts: int
    unchecked: tuple[Unchecked, ...]
    # How much the radar could not check, which includes what is too routine to be listed.
    gaps: int

    @property
    def totals(self) -> str:
        landed = sum(person.commits_landed for person in self.people)
        underway = sum(len(person.underway) for person in self.people)
        conflicts = count(self.conflicts, "conflict")
        if self.gaps:
            conflicts += f" found, {self.gaps:,} not checked"
        return f"{count(landed, 'commit')} landed · {underway:,} in progress · {conflicts}"


@dataclass(frozen=True)
class _RepositoryFacts:
    repo: str
    remote: Remote | None
    scan: Scan
    # Each with its author's email.
    commits: Sequence[tuple[Commit, str]]
    # Those of the active and the squashed branches, by id.
    on_branches: Mapping[str, tuple[Commit, str]]


class _Roll:
    """One entry a person, who is known by their email or else by their name."""

    def __init__(self) -> None:
        self._known: dict[str, Person] = {}
        self.people: list[Person] = []
        self.bots: list[Person] = []

    def person(self, name: str, email: str) -> Person:
        keys = [key.casefold() for key in (email, name) if key]
        person = next((self._known[key] for key in keys if key in self._known), None)
        if person is None:
            person = Person(name or email)
            (self.bots if is_bot(name, email) else self.people).append(person)
        self._known |= {key: person for key in keys if key not in self._known}
        return person


async def gather_facts(context: Context, query: str | None, since: datetime) -> Facts:
    async def read(repository: Repository, scan: Scan) -> _RepositoryFacts:
        branches = scan.work.branches
        commits = await _landed(repository, branches, since)
        if len(commits) == MAX_COMMITS:
            context.span.notice(
                f"Only the last {MAX_COMMITS:,} commits of {repository.name} count."
            )
        remote = recognised(await repository.remote(), context.settings)
        on_branches = await _commits_on(repository, (*branches.active, *branches.squashed))
        return _RepositoryFacts(repository.name, remote, scan, commits, on_branches)

    readings, failed = await scan_each(context, query, read)
    roll = _Roll()
    for reading in readings:
        await asyncio.to_thread(_enter, context, roll, reading)
    findings = [reading.scan.findings for reading in readings]
    return Facts(
        since=since,
        repos=tuple(reading.repo for reading in readings),
        people=tuple(sorted(roll.people, key=lambda one: (not one.conflicts, one.name.casefold()))),
        bots=tuple(roll.bots),
        conflicts=sum(one.concerns_people for found in findings for one in found.conflicts),
        unchecked=(
            *failed,
            *(one for found in findings for one in found.unchecked if one.is_failure),
        ),
        gaps=len(failed) + sum(len(found.unchecked) for found in findings),
    )


def _enter(context: Context, roll: _Roll, reading: _RepositoryFacts) -> None:
    repo = reading.repo
    remote = reading.remote
    work = reading.scan.work
    uncounted = dict(reading.on_branches)

    def take(branch: Branch) -> list[tuple[Commit, str]]:
        """A commit counts once, however many branches hold it."""
        return [uncounted.pop(sha) for sha in branch.own if sha in uncounted]

    def subjects_by_author(commits: Iterable[tuple[Commit, str]]) -> dict[Person, list[str]]:
        subjects = defaultdict(list)
        for commit, email in commits:
            subjects[roll.person(commit.author, email)].append(context.redact(commit.subject))
        return subjects

    # Of the copies of one squashed branch, the one with the most commits speaks for it.
    copies = {one.squashed_into: one for one in sorted(work.branches.squashed, key=_length)}
    squashes = {sha: take(branch) for sha, branch in copies.items()}
    for commit, email in reading.commits:
        safe = replace(commit, subject=context.redact(commit.subject))
        url = remote.commit_url(commit.sha) if remote else None
        authors = subjects_by_author(squashes.get(commit.sha, ()))
        for person, subjects in (authors or {roll.person(commit.author, email): []}).items():
            person.landed.append(Landed(repo, safe, url, subjects))

    lines = {line.ref: line for line in work.lines if line.ref not in reading.scan.findings.landed}
    for snapshot in work.snapshots:
        line = lines.get(snapshot.ref)
        if line:
            summary = f"{count(len(snapshot.files), 'file')} not pushed yet"
            roll.person(line.author, line.email).underway.append(
                Underway(repo, line, summary, None)
            )
    # The shortest first, so that a branch keeps its commits from one that is stacked on it.
    active = sorted((one for one in work.branches.active if one.name in lines), key=_length)
    # A checkout has someone's branch twice when it differs from its upstream: the longer stays.
    for branch in {(lines[one.name].branch, one.email): one for one in active}.values():
        url = remote.commit_url(branch.commit.sha) if remote else None
        for person, subjects in subjects_by_author(take(branch)).items():
            summary = count(len(subjects), "commit")
            person.underway.append(Underway(repo, lines[branch.name], summary, url, subjects))

    for overlap in reading.scan.findings.conflicts:
        owners = [
            roll.person(one.author, one.email) for one in overlap.sides if one.kind != "default"
        ]
        owners[0].conflicts.append(overlap)
        if owners[-1] is not owners[0]:
            owners[-1].conflicts.append(overlap)


async def _landed(
    repository: Repository, branches: Branches, since: datetime
) -> list[tuple[Commit, str]]:
    """Return what reached the default branch in the period, however long ago it was written."""
    if not (branches.default and branches.head):
        return []
    earlier = await landed_before(repository, branches.default, branches.head, since)
    return await _log(repository, f"-{MAX_COMMITS}", branches.head, "--not", *earlier, "--")


async def _commits_on(
    repository: Repository, branches: Iterable[Branch]
) -> dict[str, tuple[Commit, str]]:
    wanted = {sha for branch in branches if branch.base for sha in branch.own[:MAX_COMMITS]}
    found = await _log(repository, "--no-walk", "--stdin", stdin=as_lines(wanted)) if wanted else []
    return {commit.sha: (commit, email) for commit, email in found}


async def _log(
    repository: Repository, *which: str, stdin: bytes | None = None
) -> list[tuple[Commit, str]]:
    form = "--format=%aE%x00%H%x00%aI%x00%aN%x00%s"
    log = await repository.git("log", "--no-merges", form, *which, stdin=stdin)
    rows = (line.split(b"\0", 1) for line in log.stdout.split(b"\n")[:-1])
    return [(parse_commit(rest), readable(email)) for email, rest in rows]
