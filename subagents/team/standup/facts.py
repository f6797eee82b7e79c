"""Who did what, from git alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from subagents.base.text import count, readable
from subagents.engine import Context
from subagents.forges.hosts import recognised
from subagents.git.authors import is_bot
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.git.status import Commit, parse_commit
from subagents.team.radar.report import scan_each
from subagents.team.radar.results import Line, Overlap, Unchecked
from subagents.team.radar.scanner import Scan

MAX_COMMITS = 2000


@dataclass(frozen=True)
class Landed:
    repo: str
    commit: Commit
    url: str | None


@dataclass(frozen=True)
class Underway:
    repo: str
    line: Line
    # `2 commits, last: Retry webhooks`, or what a snapshot holds.
    summary: str
    url: str | None


@dataclass
class Person:
    name: str
    landed: list[Landed] = field(default_factory=list)
    underway: list[Underway] = field(default_factory=list)
    conflicts: list[Overlap] = field(default_factory=list)


@dataclass(frozen=True)
class Facts:
    since: datetime
    repos: tuple[str, ...]
    people: tuple[Person, ...]
    bots: tuple[Person, ...]
    conflicts: int
    unchecked: tuple[Unchecked, ...]

    @property
    def totals(self) -> str:
        landed = sum(len(person.landed) for person in self.people)
        underway = sum(len(person.underway) for person in self.people)
        conflicts = count(self.conflicts, "conflict")
        return f"{count(landed, 'commit')} landed · {underway:,} in progress · {conflicts}"


@dataclass(frozen=True)
class _RepositoryFacts:
    repo: str
    remote: Remote | None
    scan: Scan
    # Each with its author's email.
    commits: Sequence[tuple[Commit, str]]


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
        head = scan.work.branches.head
        commits = await _landed(repository, head, since) if head else []
        if len(commits) == MAX_COMMITS:
            context.span.notice(
                f"Only the last {MAX_COMMITS:,} commits of {repository.name} count."
            )
        remote = await repository.remote()
        return _RepositoryFacts(
            repository.name, recognised(remote, context.settings), scan, commits
        )

    readings, failed = await scan_each(context, query, read)
    roll = _Roll()
    for reading in readings:
        _enter(context, roll, reading)
    findings = [reading.scan.findings for reading in readings]
    return Facts(
        since=since,
        repos=tuple(reading.repo for reading in readings),
        people=tuple(sorted(roll.people, key=lambda one: (not one.conflicts, one.name.casefold()))),
        bots=tuple(roll.bots),
        conflicts=sum(len(found.conflicts) for found in findings),
        unchecked=(
            *failed,
            *(one for found in findings for one in found.unchecked if one.is_failure),
        ),
    )


def _enter(context: Context, roll: _Roll, reading: _RepositoryFacts) -> None:
    repo, remote, work = reading.repo, reading.remote, reading.scan.work
    for commit, email in reading.commits:
        safe = replace(commit, subject=context.redact(commit.subject))
        url = remote.commit_url(commit.sha) if remote else None
        roll.person(commit.author, email).landed.append(Landed(repo, safe, url))
    summaries = {
        branch.name: f"{count(branch.ahead, 'commit')}, last: {branch.commit.subject}"
        for branch in work.branches.active
        if branch.base
    } | {one.ref: f"{count(len(one.files), 'file')} not pushed yet" for one in work.snapshots}
    ahead = {branch.name: branch.ahead for branch in work.branches.active}
    # A checkout has someone's branch twice when it differs from its upstream: the longer stays.
    copies = {
        (line.branch, line.email) if line.kind == "branch" else line.ref: line
        for line in sorted(work.lines, key=lambda line: ahead.get(line.ref, 0))
    }
    kept = set(copies.values())
    for line in work.lines:
        if line in kept and (summary := summaries.get(line.ref)):
            url = remote.commit_url(line.tip) if remote and line.kind == "branch" else None
            roll.person(line.author, line.email).underway.append(Underway(repo, line, summary, url))
    for overlap in reading.scan.findings.conflicts:
        owners = [
            roll.person(one.author, one.email) for one in overlap.sides if one.kind != "default"
        ]
        owners[0].conflicts.append(overlap)
        if owners[-1] is not owners[0]:
            owners[-1].conflicts.append(overlap)


async def _landed(repository: Repository, head: str, since: datetime) -> list[tuple[Commit, str]]:
    """What reached the default branch in the period, however long ago it was written."""
    cutoff = f"--min-age={int(since.timestamp()) - 1}"
    before = (await repository.git("rev-list", "-1", "--first-parent", cutoff, head)).text
    log = await repository.git(
        *("log", "--no-merges", f"-{MAX_COMMITS}", "--format=%aE%x00%H%x00%aI%x00%aN%x00%s"),
        f"{before}..{head}" if before else head,
    )
    rows = (line.split(b"\0", 1) for line in log.stdout.split(b"\n")[:-1])
    return [(parse_commit(rest), readable(email)) for email, rest in rows]
