"""One repository's history as a run may read it: its revisions, its paths and its commits."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from subagents.base.concurrency import for_each
from subagents.base.errors import UsageError
from subagents.base.files import read_regular
from subagents.base.paths import is_under
from subagents.base.text import one_line, shorten
from subagents.base.zones import find_zone
from subagents.engine import Context
from subagents.forges.hosts import recognised
from subagents.git.command import as_lines
from subagents.git.landings import pull_number
from subagents.git.renames import deleted_names, former_names, later_names
from subagents.git.repository import Repository
from subagents.inputs.diffs.source import barring
from subagents.inputs.files import Files, OffLimits, gofers_own
from subagents.inputs.freshness import catch_up_for
from subagents.mirrors.fetched_checkout import FetchedCheckout
from subagents.secrets.redaction import is_secret_file
from subagents.tools.in_repository import InRepository

_FIELDS = ("%H", "%aN", "%at", "%ct", "%s", "%b")


@dataclass(frozen=True)
class CommitText:
    # Its id, date, author and subject, then its pull request and its link.
    heading: str
    body: str


@dataclass(frozen=True, eq=False)
class Past:
    context: Context
    # The conversation's own checkout of `source`, if it has one.
    repository: Repository
    source: Repository
    # The commit whose files the other tools read; None before the first.
    tip: str | None
    names: frozenset[str]
    is_barred: Callable[[str], bool]

    @classmethod
    async def of(cls, context: Context, source: Repository, revision: str | None = None) -> Self:
        """`revision` is what the call names, if it is about commits and not the working tree."""
        workbench = context.workbench
        assert workbench, "tools run through execute()"
        history = await _with_remote_commits(context, source, revision)
        repository = source
        start = None
        own = workbench.own.get(source.folder_in(context.settings.workspace))
        if own:
            await own.snapshot()
            if revision:
                await own.refresh_refs()
            repository = own.git
            history = await own.origin.store()
        elif workbench.keeps_apart(source, to_write=False):
            has_commits = await source.find_commit("HEAD")
            repository = await workbench.pinned(source) if has_commits else source
        elif isinstance(history, FetchedCheckout):
            repository = replace(history, revision=None)
            # In Discord, it is of no interest when somebody last pulled.
            if not context.caller.at_terminal:
                start = await source.current_branch()
        repository = await repository.surveyed()
        tip = await repository.find_commit(start or repository.revision or "HEAD")
        names = frozenset(await replace(repository, revision=tip).files() if tip else ())
        is_guarded = barring(context, source)
        ours = {os.path.relpath(path, source.path) for path in gofers_own(context.settings)}

        def is_closed(path: str) -> bool:
            return is_secret_file(path) or is_guarded(path) or path in ours

        ever = set(names)
        if tip and context.permissions.may_hide_below(source.folder_in(context.settings.workspace)):
            ever |= await deleted_names(repository, tip)
        closed = await asyncio.to_thread(lambda: set(filter(is_closed, ever)))
        former = await former_names(repository, tip or "", closed)
        # A name that is in use here is another file's.
        other = (former | await later_names(history, closed & names)) - names
        return cls(context, repository, source, tip, names, lambda p: p in other or is_closed(p))

    @classmethod
    async def at(
        cls, context: Context, repo: str, path: str = "", revision: str | None = None
    ) -> tuple[Self, str]:
        """The repository that a call means, and its path within that: `.` for all of it."""
        root = context.settings.workspace
        if "\0" in path or any("\ud800" <= character <= "\udfff" for character in path):
            raise UsageError("That is not a path. Give one relative to the workspace.")
        path = os.path.relpath(root / path.strip(), root)
        if is_under(path, ".."):
            raise OffLimits("outside")
        holders = [it for it in context.scope.repositories if is_under(path, it.folder_in(root))]
        if repo.strip() or not holders:
            source = await InRepository(repo=repo).repository(context)
        else:
            source = max(holders, key=lambda one: len(one.prefix_in(root)))
        if source in holders:
            path = os.path.relpath(path, source.folder_in(root))
        past = await cls.of(context, source, revision)
        if path != ".":
            files = Files.of(context, past.repository)
            path = await asyncio.to_thread(files.check, path)
            if past.is_barred(path):
                raise OffLimits("rule", files.prefix + path)
        return past, path

    def name_of(self, path: str) -> str:
        return one_line(Files.of(self.context, self.source).name_of(path))

    async def commit(self, typed: str) -> str:
        """Only ever a commit, so no spelling of a file or a tree can be read through it."""
        name = typed.strip().strip("\"'`") or "HEAD"
        if re.search(r":|[\0\n\ud800-\udfff]", name):
            raise UsageError("Give a branch, a tag or a commit, and a file as `path`.")
        if not self.tip and name == "HEAD":
            raise UsageError(f"{self.source.name} has no commits yet.")
        if self.tip:
            name = re.sub(r"^(?:HEAD|@)(?=$|[~^])", self.tip, name)
        # People write `origin/main` for `main` where there is no remote, too.
        for spelling in dict.fromkeys([name, name.removeprefix("origin/")]):
            sha = await self.repository.find_commit(spelling)
            if sha:
                return sha
        return (await self.source.at(name)).revision or ""

    async def describe(self, shas: Sequence[str]) -> list[CommitText]:
        if not shas:
            return []
        repository = self.repository
        settings = self.context.settings
        output = await repository.git(
            *("log", "--no-walk=unsorted", "--stdin", "-z", f"--format={'%x00'.join(_FIELDS)}"),
            stdin=as_lines(shas),
        )
        words = output.stdout.decode(errors="replace").split("\0")[:-1]
        remote = recognised(await repository.remote(), settings)
        zone = find_zone(settings.timezone)

        cut_at = await asyncio.to_thread(read_regular, self.source.layout.common_dir / "shallow")

        def day(seconds: str) -> str:
            return f"{datetime.fromtimestamp(_plausible(seconds), zone):%a %Y-%m-%d}"

        async def one(at: int) -> CommitText:
            sha, author, written, landed, subject, body = words[at : at + len(_FIELDS)]
            when = day(landed) + f" (written {day(written)})" * (day(written) != day(landed))
            said = shorten(one_line(self.context.redact(f"{author}: {subject}")), 300)
            links = [remote.commit_url(sha) if remote else None]
            number = await pull_number(repository, sha, subject, self.tip or sha)
            if number:
                page = (remote and remote.pull_url(number)) or ""
                links.insert(0, f"pull request #{number} {page}".strip())
            if sha.encode() in (cut_at or b""):
                links.append("this shallow clone starts here, so what it seems to add may be older")
            heading = f"{sha[:10]} {when} {said}\n  {' · '.join(filter(None, links))}".rstrip()
            return CommitText(heading, body.strip())

        return await for_each(range(0, len(words), len(_FIELDS)), one, settings.git_concurrency)


async def _with_remote_commits(
    context: Context, source: Repository, revision: str | None
) -> Repository:
    if revision is None:
        return source
    history = await catch_up_for(context, source, revision)
    if history is source and not context.caller.at_terminal:
        return await context.engine.mirrors.current(source)
    return history


def _plausible(seconds: str) -> int:
    """A commit can claim any date, or none."""
    return min(int(seconds), 2**37) if seconds.isdecimal() else 0
