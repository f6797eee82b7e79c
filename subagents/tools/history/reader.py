"""Reading one repository's revisions, paths and commits, as far as a run may see them."""

import asyncio
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import NamedTuple, Self

from subagents.base.concurrency import for_each
from subagents.base.errors import UsageError
from subagents.base.files import read_regular
from subagents.base.paths import is_under
from subagents.base.text import one_line, shorten
from subagents.base.zones import find_zone
from subagents.engine import Context
from subagents.forges.hosts import with_known_forge
from subagents.forges.pages import reference_at
from subagents.git.command import as_lines
from subagents.git.landings import pull_number
from subagents.git.renames import deleted_names, former_names, later_names
from subagents.git.repository import Repository
from subagents.git.secret_files import harmless_at
from subagents.inputs.diffs.source import barred_path_test
from subagents.inputs.files import Files, OffLimits, gofer_data_paths
from subagents.inputs.freshness import catch_up_for
from subagents.mirrors.fetched_checkout import FetchedCheckout
from subagents.secrets.redaction import is_secret_file
from subagents.tools.in_repository import InRepository

# A colon would name a file, as in `HEAD:.env`. The other characters cannot be passed to git.
_NOT_IN_A_COMMIT_NAME = re.compile(r":|[\0\n\ud800-\udfff]")
# These placeholders of `git log` give the fields of a `_LoggedCommit`.
_FIELDS = ("%H", "%aN", "%at", "%ct", "%s", "%b")
# A commit can claim any date, but Python cannot show one much later than this.
_LATEST_TIMESTAMP = 2**37


class _LoggedCommit(NamedTuple):
    """A commit's fields as git prints them. The two times are in seconds."""

    sha: str
    author: str
    author_time: str
    commit_time: str
    subject: str
    body: str


@dataclass(frozen=True)
class CommitText:
    """A commit as a model reads it."""

    # The id, date, author and subject, then the pull request and the link.
    heading: str
    body: str


@dataclass(frozen=True, eq=False)
class HistoryReader:
    """One repository's history, with the paths in it that the run may not read."""

    context: Context
    # Git runs here: in the conversation's own checkout of `source`, a fetched copy, or `source`.
    repository: Repository
    source: Repository
    # The commit whose files the other tools read, or None in a repository with no commits.
    tip: str | None
    # The paths of the files at `tip`.
    names: frozenset[str]
    # Whether a path is hidden by a rule, or is another name of a hidden or secret file.
    is_hidden: Callable[[str], bool]

    @classmethod
    async def of(cls, context: Context, source: Repository, revision: str | None = None) -> Self:
        """Return the reader for `source`.

        `revision` is the branch, commit or range that a tool call names. The remote's commits are
        fetched if it needs them. None means the working tree, and nothing is fetched.
        """
        workbench = context.workbench
        assert workbench, "tools run through execute()"
        upstream = await _with_remote_commits(context, source, revision)
        repository = source
        branch = None
        own_checkout = workbench.own.get(source.folder_in(context.settings.workspace))
        if own_checkout:
            await own_checkout.snapshot()
            if revision:
                await own_checkout.refresh_refs()
            repository = own_checkout.git
            upstream = await own_checkout.origin.store()
        elif workbench.uses_own_checkout(source, to_write=False):
            if await source.find_commit("HEAD"):
                repository = await workbench.pinned(source)
        elif isinstance(upstream, FetchedCheckout):
            repository = replace(upstream, revision=None)
            # In Discord the branch is read as the remote has it, so that the answer does not depend
            # on when someone last pulled into this checkout.
            if not context.caller.at_terminal:
                branch = await source.current_branch()
        repository = await repository.with_filters_checked()
        tip = await repository.find_commit(branch or repository.revision or "HEAD")
        names: frozenset[str] = frozenset()
        if tip:
            names = frozenset(await replace(repository, revision=tip).files())
        is_hidden = await _hidden_in_history(context, source, repository, upstream, tip, names)
        return cls(context, repository, source, tip, names, is_hidden)

    @classmethod
    async def for_call(
        cls, context: Context, repo: str, path: str = "", revision: str | None = None
    ) -> tuple[Self, str]:
        """Return the reader for the repository that a call means, and `path` within that.

        The repository is `repo` or, if that is empty, the one that holds `path`. The path returned
        is `.` for the whole repository. Raises OffLimits if the run may not read the path.
        """
        root = context.settings.workspace
        if re.search(r"[\0\ud800-\udfff]", path):
            raise UsageError("That is not a path. Give one relative to the workspace.")
        path = os.path.relpath(root / path.strip(), root)
        if is_under(path, ".."):
            raise OffLimits("outside")
        holders = [
            repository
            for repository in context.scope.repositories
            if is_under(path, repository.folder_in(root))
        ]
        if repo.strip() or not holders:
            source = await InRepository(repo=repo).repository(context)
        else:  # Of nested repositories, the innermost is meant.
            source = max(holders, key=lambda holder: len(holder.prefix_in(root)))
        if source in holders:
            path = os.path.relpath(path, source.folder_in(root))
        reader = await cls.of(context, source, revision)
        if path != ".":
            files = Files.of(context, reader.repository)
            # This lets the path be named. Each version that a tool shows is judged by itself.
            harmless = await harmless_at(reader.repository.git, reader.tip or "HEAD", [path])
            path = await asyncio.to_thread(files.check, path, secrets=bool(harmless))
            if reader.is_barred(path, harmless):
                raise OffLimits("rule", files.prefix + path)
        return reader, path

    def is_barred(self, path: str, harmless: Collection[str] = ()) -> bool:
        """Return whether `path` is hidden, or has a secret's name and is not in `harmless`."""
        return self.is_hidden(path) or (is_secret_file(path) and path not in harmless)

    def name_of(self, path: str) -> str:
        """Return a path of this repository as the workspace's path, on one line."""
        return one_line(Files.of(self.context, self.source).name_of(path))

    async def resolve_commit(self, typed: str) -> str:
        """Return the id of the commit that a model typed, or raise UsageError.

        Only a commit is accepted, so that no spelling of a file or a tree can be read through it.
        """
        name = typed.strip().strip("\"'`") or "HEAD"
        if _NOT_IN_A_COMMIT_NAME.search(name):
            raise UsageError(
                "The revision names no commit. "
                "Give a branch, a tag or a commit, and a file as `path`."
            )
        if not self.tip and name == "HEAD":
            raise UsageError(f"{self.source.name} has no commits yet.")
        if self.tip:
            # HEAD stands for `tip`, the commit whose files the other tools read.
            name = re.sub(r"^(?:HEAD|@)(?=$|[~^])", self.tip, name)
        # People write `origin/main` for `main` where there is no remote, too.
        for spelling in dict.fromkeys([name, name.removeprefix("origin/")]):
            sha = await self.repository.find_commit(spelling)
            if sha:
                return sha
        # A mirror's `at` fetches a name that the mirror lacks. `at` raises for an unknown name.
        fetched = await self.source.at(name)
        assert fetched.revision is not None
        return fetched.revision

    async def describe(self, shas: Sequence[str]) -> list[CommitText]:
        """Return the heading and the message of each commit, in the same order."""
        if not shas:
            return []
        settings = self.context.settings
        commits = await _read_commits(self.repository, shas)
        remote = with_known_forge(await self.repository.remote(), settings)
        zone = find_zone(settings.timezone)
        shallow_file = self.source.layout.shallow_file
        shallow_boundary = await asyncio.to_thread(read_regular, shallow_file) or b""

        async def describe_one(commit: _LoggedCommit) -> CommitText:
            """Return a commit's text, with its pull request and its link in the heading."""
            sha = commit.sha
            details = []
            number = await pull_number(self.repository, sha, commit.subject, self.tip or sha)
            if number:
                url = remote.pull_url(number) if remote else None
                details.append(f"pull request {reference_at(url, number)} {url or ''}".strip())
            commit_url = remote.commit_url(sha) if remote else None
            if commit_url:
                details.append(commit_url)
            if sha.encode() in shallow_boundary:
                details.append(
                    "this shallow clone starts here, so what it seems to add may be older"
                )
            title = shorten(
                one_line(self.context.redact(f"{commit.author}: {commit.subject}")), 300
            )
            heading = f"{sha[:10]} {_describe_dates(commit, zone)} {title}\n  {' · '.join(details)}"
            return CommitText(heading.rstrip(), commit.body.strip())

        return await for_each(commits, describe_one, settings.git_concurrency)


async def _hidden_in_history(
    context: Context,
    source: Repository,
    repository: Repository,
    upstream: Repository,
    tip: str | None,
    names: frozenset[str],
) -> Callable[[str], bool]:
    """Return a function that tells whether a path of `source` may not be read in any commit.

    Those are the paths that a rule hides, and the other names of a hidden or secret file: those
    that it had before `tip` in `repository`, and those that it got later in `upstream`. `names` are
    the files at `tip`.
    """
    is_guarded = barred_path_test(context, source)
    gofers_files = {
        os.path.relpath(path, source.path) for path in gofer_data_paths(context.settings)
    }

    def is_hidden_by_name(path: str) -> bool:
        return is_guarded(path) or path in gofers_files

    def is_barred_by_name(path: str) -> bool:
        return is_secret_file(path) or is_hidden_by_name(path)

    all_names = set(names)
    if tip and context.permissions.may_hide_below(source.folder_in(context.settings.workspace)):
        all_names |= await deleted_names(repository, tip)
    barred = await asyncio.to_thread(lambda: set(filter(is_barred_by_name, all_names)))
    former = await former_names(repository, tip or "", barred)
    later = await later_names(upstream, barred & names)
    # A name that is in use at `tip` belongs to another file.
    other_names = (former | later) - names
    return lambda path: path in other_names or is_hidden_by_name(path)


async def _with_remote_commits(
    context: Context, source: Repository, revision: str | None
) -> Repository:
    """Return `source` with its remote's commits, if the call names a revision that needs them."""
    if revision is None:
        return source
    history = await catch_up_for(context, source, revision)
    if history is source and not context.caller.at_terminal:
        return await context.engine.mirrors.current(source)
    return history


async def _read_commits(repository: Repository, shas: Sequence[str]) -> list[_LoggedCommit]:
    """Return the fields of each commit, in the same order."""
    options = ("--no-walk=unsorted", "--stdin", "-z", f"--format={'%x00'.join(_FIELDS)}")
    output = await repository.git("log", *options, stdin=as_lines(shas))
    values = output.stdout.decode(errors="replace").split("\0")[:-1]
    starts = range(0, len(values), len(_FIELDS))
    return [_LoggedCommit(*values[start : start + len(_FIELDS)]) for start in starts]


def _describe_dates(commit: _LoggedCommit, zone: tzinfo | None) -> str:
    """Return the day of a commit, and the day on which it was written if that is another."""
    committed = _format_day(commit.commit_time, zone)
    written = _format_day(commit.author_time, zone)
    return committed if written == committed else f"{committed} (written {written})"


def _format_day(seconds: str, zone: tzinfo | None) -> str:
    """Return the day of a timestamp from git, which may be absurd or missing."""
    timestamp = min(int(seconds), _LATEST_TIMESTAMP) if seconds.isdecimal() else 0
    return f"{datetime.fromtimestamp(timestamp, zone):%a %Y-%m-%d}"
