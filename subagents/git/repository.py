"""The interface through which errands read a repository, with or without a working tree."""

from __future__ import annotations

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from subagents.base.errors import GitError, UsageError
from subagents.base.files import read_regular, resolve_inside
from subagents.base.process import Consumer, ProcessOutput
from subagents.base.text import shorten
from subagents.git.command import run_git
from subagents.git.layout import GitLayout, layout_of
from subagents.git.queries import list_tree, read_blob
from subagents.git.remote import Remote, parse_remote
from subagents.git.status import Status

MAX_FILE_BYTES = 1_000_000
# This revision stands for the index, since git reads `:0:path` as what is staged at the path.
INDEX = ":0"
# With these variables, git takes a command's paths as names and never as patterns.
LITERAL_PATHS = {"GIT_LITERAL_PATHSPECS": "1"}

_MAY_BE_BRANCH = re.compile(r"(?!HEAD\b|refs/|[0-9a-f]{40})\w")
_SYMLINK_MODE = "120000"


@dataclass(frozen=True)
class Changes:
    """The difference that an errand is about, as its two sides."""

    source: Literal["staged", "working", "range"]
    # The reply calls the changes by this label, such as "staged changes in api".
    label: str
    # Object ids of commits or trees. With no `head`, it is the index or the working tree.
    base: str
    head: str | None
    branch: str | None
    # These other changes are meant if the difference turns out to be empty.
    otherwise: Changes | None = None
    # The number of the pull request, if the changes are those of one.
    pull: int | None = None
    # The revision that the changes are to be merged into, which may have moved on from `base`.
    target: str | None = None

    @property
    def new_revision(self) -> str | None:
        """The revision that holds the changed files, or None for the working tree."""
        if self.head:
            return self.head
        return INDEX if self.source == "staged" else None


@dataclass(frozen=True, kw_only=True)
class Repository(ABC):
    """A git repository that Gofer can read: a checkout, a mirror or a copy of either."""

    name: str
    path: Path
    timeout: float
    # The commit whose files are read; None reads the working tree.
    revision: str | None = None

    @property
    def key(self) -> str:
        """The key under which the database refers to the repository.

        Unlike a name, the key cannot come to mean some other repository.
        """
        return f"checkout:{self.name}"

    async def shared_key(self) -> str:
        """Return a key that all copies of one remote have, whether checkouts or mirrors."""
        remote = await self.remote()
        return f"{remote.host}/{remote.path}".lower() if remote else self.key

    @property
    def known_as(self) -> tuple[str, ...]:
        """The names that a rule about paths may have for it."""
        return (self.name,)

    def prefix_in(self, workspace: Path) -> str:
        """Return what its files' paths start with in the workspace, such as `api/`.

        The prefix is empty if the repository is the workspace itself.
        """
        return "" if self.path == workspace else f"{os.path.normpath(self.name)}/"

    def folder_in(self, workspace: Path) -> str:
        """Return its folder in the workspace, such as `api`, or `.` if it is the workspace."""
        return self.prefix_in(workspace).removesuffix("/") or "."

    @property
    def layout(self) -> GitLayout:
        return layout_of(self.path)

    @property
    def results_folder(self) -> Path | None:
        """The folder for stored results that goes when the repository does, if Gofer owns one."""
        return None

    @property
    def original(self) -> Repository:
        """The checkout that this is Gofer's fetched copy of, or else this repository itself."""
        return self

    @property
    def remote_branches(self) -> str:
        """The prefix of the refs under which the repository keeps the remote's branches."""
        return "refs/heads/" if self.layout.bare else "refs/remotes/origin/"

    @abstractmethod
    async def status(self) -> Status:
        """Return the repository's branch, uncommitted changes and latest commits."""

    @abstractmethod
    async def environment(self) -> dict[str, str]:
        """Return the variables under which git is harmless in this repository."""

    async def with_filters_checked(self) -> Self:
        """Return the same repository, checked for filters once instead of before each command.

        The result is for a burst of commands. Do not keep it, since the repository's config can
        change.
        """
        return self

    async def git(
        self,
        *arguments: str,
        ok: Container[int] = (0,),
        stdin: bytes | None = None,
        limit: int | None = None,
        consume: Consumer | None = None,
        env: Mapping[str, str] | None = None,
    ) -> ProcessOutput:
        """Run a git command that reads, and raise GitError unless its exit code is in `ok`.

        `env` adds to the repository's variables, and the other options are those of `run_git`.
        For a diff, the caller must pass `--no-ext-diff --no-textconv`.
        """
        return await run_git(
            arguments,
            cwd=self.path,
            env={**await self.environment(), **(env or {})},
            timeout=self.timeout,
            ok=ok,
            stdin=stdin,
            limit=limit,
            consume=consume,
        )

    async def find_commit(self, revision: str) -> str | None:
        """Return the commit that `revision` names, or None if it names none.

        `revision` may be anything that someone typed: git never takes it as an option.
        """
        verify = ("rev-parse", "--quiet", "--verify", "--end-of-options")
        for spelling in self.spellings_of(revision):
            output = await self.git(*verify, f"{spelling}^{{commit}}", ok=(0, 1))
            if output.text.isalnum():
                return output.text
        return None

    def spellings_of(self, revision: str) -> list[str]:
        """Return the names to try for a revision, since `main` may be `origin/main` here."""
        if not _MAY_BE_BRANCH.match(revision):
            return [revision]
        return [revision, self.remote_branches + revision.removeprefix("origin/")]

    async def commit(self, revision: str) -> str:
        """Return the commit that a branch, tag or id names, or raise UsageError."""
        sha = await self.find_commit(revision)
        if sha:
            return sha
        raise UsageError(
            f"{self.name} has no branch, tag or commit called {shorten(revision, 80)}. "
            "Check the spelling, and that it was pushed or fetched."
        )

    async def current_branch(self) -> str:
        """Return the name of the branch that is checked out. It is empty if HEAD is detached."""
        return (await self.git("branch", "--show-current")).text

    async def at(self, revision: str) -> Self:
        """Return the same repository, with its files read from a branch, tag or commit."""
        return replace(self, revision=await self.commit(revision))

    async def files(self) -> list[str]:
        """Return the path of every file, without the ignored ones."""
        if self.revision:
            paths = await list_tree(self.git, self.revision, recursive=True)
        else:
            output = await self.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
            paths = output.names
        # The index lists a file that has a conflict once for each side.
        return list(dict.fromkeys(paths))

    async def read(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """Return up to `limit` bytes of a file.

        Return None if the file is missing, under `.git` or outside the repository.
        """
        if self.revision:
            return await read_blob(self.git, self.revision, path, limit)
        file = resolve_inside(self.path, path)
        if file is None or ".git" in str(file.relative_to(self.path)).lower().split("/"):
            return None
        return await asyncio.to_thread(read_regular, file, limit)

    async def is_link(self, path: str) -> bool:
        """Return whether `path` is a symbolic link at the repository's revision.

        Reading a link at a revision gives only the name that it points to.
        """
        if self.revision in (None, INDEX):
            return False
        entry = await self.git("ls-tree", str(self.revision), "--", f":(literal){path}")
        return entry.text.startswith(_SYMLINK_MODE)

    async def remote(self, preferred: str = "origin") -> Remote | None:
        """Return the host and path of the remote called `preferred`, or else of the first one."""
        _name, url = await self.remote_url(preferred)
        return parse_remote(url)

    async def remote_url(self, preferred: str = "origin") -> tuple[str, str]:
        """Return the name and URL of the remote called `preferred`, or else of the first one.

        Both are empty if the repository has no remote.
        """
        try:
            output = await self.git("config", "-z", "--get-regexp", r"^remote\..*\.url$", ok=(0, 1))
        except GitError:
            return "", ""
        entries = (entry.partition("\n") for entry in output.text.split("\0") if entry)
        urls = {key.removeprefix("remote.").removesuffix(".url"): url for key, _, url in entries}
        name = preferred if urls.get(preferred) else next(iter(urls), "")
        return name, urls.get(name, "")
