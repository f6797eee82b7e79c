"""What an errand may ask of a repository, whether or not it has a working tree."""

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
from subagents.base.process import Consumer, Output
from subagents.base.text import shorten
from subagents.git.command import run_git
from subagents.git.layout import Layout, layout_of
from subagents.git.remote import Remote, parse_remote
from subagents.git.status import Status

MAX_FILE_BYTES = 1_000_000
# As a revision to read or search: `:0:path` is to git what is staged there.
INDEX = ":0"
# The environment of a command whose paths are names, never patterns.
LITERAL_PATHS = {"GIT_LITERAL_PATHSPECS": "1"}

_MAY_BE_BRANCH = re.compile(r"(?!HEAD\b|refs/|[0-9a-f]{40})\w")


@dataclass(frozen=True)
class Changes:
    """Which difference an errand is about."""

    source: Literal["staged", "working", "range"]
    # For the reply: "staged changes in api".
    label: str
    # Object ids of commits or trees. With no `head`, it is the index or the working tree.
    base: str
    head: str | None
    branch: str | None
    # What is meant instead if this turns out to be empty.
    otherwise: Changes | None = None
    # The number of the pull request that it is.
    pull: int | None = None


@dataclass(frozen=True, kw_only=True)
class Repository(ABC):
    name: str
    path: Path
    timeout: float
    # The commit whose files are read; None reads the working tree.
    revision: str | None = None

    @property
    def key(self) -> str:
        """What is stored of it. Unlike a name, this cannot come to mean some other repository."""
        return f"checkout:{self.name}"

    @property
    def known_as(self) -> tuple[str, ...]:
        """The names that a rule about paths may have for it."""
        return (self.name,)

    def prefix_in(self, workspace: Path) -> str:
        """What its files' paths start with there: its name, unless it is the workspace."""
        return "" if self.path == workspace else f"{os.path.normpath(self.name)}/"

    def folder_in(self, workspace: Path) -> str:
        return self.prefix_in(workspace).removesuffix("/") or "."

    @property
    def layout(self) -> Layout:
        return layout_of(self.path)

    @property
    def original(self) -> Repository:
        """The checkout, if this is what Gofer has fetched for one. Otherwise it is itself."""
        return self

    @property
    def remote_branches(self) -> str:
        """What the refs start with under which it keeps the remote's branches."""
        return "refs/heads/" if self.layout.bare else "refs/remotes/origin/"

    @abstractmethod
    async def status(self) -> Status: ...

    @abstractmethod
    async def environment(self) -> dict[str, str]:
        """The variables under which git is harmless in this repository."""

    async def surveyed(self) -> Self:
        """The same repository, checked once for a burst of commands. It is not for keeping."""
        return self

    async def git(
        self,
        *arguments: str,
        ok: Container[int] = (0,),
        stdin: bytes | None = None,
        limit: int | None = None,
        consume: Consumer | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Output:
        """Run a git command that reads. A diff also needs `--no-ext-diff --no-textconv`."""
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
        """Return the commit that someone's text names. It is never taken as an option."""
        verify = ("rev-parse", "--quiet", "--verify", "--end-of-options")
        for spelling in self.spellings_of(revision):
            sha = (await self.git(*verify, f"{spelling}^{{commit}}", ok=(0, 1))).text
            if sha.isalnum():
                return sha
        return None

    def spellings_of(self, revision: str) -> list[str]:
        """Return what to ask git for: a mirror's `main` is `origin/main` in a checkout."""
        if not _MAY_BE_BRANCH.match(revision):
            return [revision]
        return [revision, self.remote_branches + revision.removeprefix("origin/")]

    async def commit(self, revision: str) -> str:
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
        """The same repository, with its files read from a branch, tag or commit."""
        return replace(self, revision=await self.commit(revision))

    async def files(self) -> list[str]:
        """Every file's path, without the ignored ones."""
        if self.revision:
            output = await self.git("ls-tree", "-r", "-z", "--name-only", self.revision)
        else:
            output = await self.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return list(dict.fromkeys(output.names))

    async def read(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """The start of a file; None if it is missing, under `.git` or outside the repository."""
        if self.revision:
            name = f"{self.revision}:{path}"
            output = await self.git("cat-file", "blob", name, ok=(0, 128), limit=limit)
            return None if output.code else output.stdout
        file = resolve_inside(self.path, path)
        if file is None or ".git" in str(file.relative_to(self.path)).lower().split("/"):
            return None
        return await asyncio.to_thread(read_regular, file, limit)

    async def is_link(self, path: str) -> bool:
        """At its revision, where reading one gives only the name that it holds."""
        if self.revision in (None, INDEX):
            return False
        entry = await self.git("ls-tree", str(self.revision), "--", f":(literal){path}")
        return entry.text.startswith("120000")

    async def remote(self, preferred: str = "origin") -> Remote | None:
        """The forge behind the remote called `preferred`, else behind the first one."""
        return parse_remote((await self.remote_url(preferred))[1])

    async def remote_url(self, preferred: str = "origin") -> tuple[str, str]:
        """Return the name and the address of that remote, both empty if there is none."""
        try:
            output = await self.git("config", "-z", "--get-regexp", r"^remote\..*\.url$", ok=(0, 1))
        except GitError:
            return "", ""
        entries = (entry.partition("\n") for entry in output.text.split("\0") if entry)
        urls = {key.removeprefix("remote.").removesuffix(".url"): url for key, _, url in entries}
        name = preferred if urls.get(preferred) else next(iter(urls), "")
        return name, urls.get(name, "")
