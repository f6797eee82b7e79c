"""Pull requests from forks, as refs of a mirror. No branch of its own holds their work."""

import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, unquote

from subagents.base.errors import GitError, GoferError
from subagents.base.text import readable
from subagents.engine import Context
from subagents.forges.facts import PullRequest
from subagents.forges.hosts import site_of
from subagents.git.command import as_lines
from subagents.git.queries import list_refs, update_refs
from subagents.git.repository import Repository
from subagents.git.status import parse_commit
from subagents.inputs.diffs.pull_requests import fetch_heads
from subagents.mirrors.mirror import RemoteCopy
from subagents.radar.results import Line

_FORKS = "refs/gofer/forks/"


async def catch_up_on_forks(context: Context, mirror: RemoteCopy) -> bool:
    """Return False if some may be missing."""
    site = site_of(mirror.address.remote, context.settings)
    if site and site.is_set_up:
        try:
            await track_forks(mirror, await (await context.engine.forges.of(mirror)).pulls())
        except GoferError as error:
            context.span.notice(f"Pull requests from {mirror.name}'s forks may be missing: {error}")
            return False
    return True


async def track_forks(mirror: RemoteCopy, pulls: Sequence[PullRequest]) -> None:
    """Make the refs those of `pulls`, which are all the open ones."""
    forks = [pull for pull in pulls if pull.is_from_fork]
    wanted = {
        f"{_FORKS}{pull.number}/{quote(pull.head[:60], safe='').replace('.', '%2E')}": pull.head_sha
        for pull in await fetch_heads(mirror, forks)
    }
    if wanted != (present := await _refs(mirror)):
        changes = [f"delete {ref}" for ref in present.keys() - wanted.keys()]
        changes += (f"update {ref} {sha}" for ref, sha in wanted.items())
        with suppress(GitError):  # Another process is doing the same.
            await update_refs(mirror.git, changes)


async def fork_lines(repository: Repository, days: float) -> list[Line]:
    """Those with a commit in so many days."""
    if not isinstance(repository, RemoteCopy) or not (refs := await _refs(repository)):
        return []
    log = await repository.git(
        *("log", "--no-walk", "--stdin", "--format=%ct%x00%aE%x00%H%x00%aI%x00%aN%x00%s"),
        stdin=as_lines(refs.values()),
    )
    recent = {}
    for updated, address, rest in (row.split(b"\0", 2) for row in log.stdout.split(b"\n")[:-1]):
        if int(updated or 0) > time.time() - days * 86400:
            commit = parse_commit(rest)
            recent[commit.sha] = commit, readable(address)
    lines = []
    for ref, sha in refs.items():
        if sha in recent:
            (commit, email) = recent[sha]
            (number, branch) = ref.removeprefix(_FORKS).split("/")
            name = f"{unquote(branch)} (#{number})"
            lines.append(
                Line(
                    kind="fork",
                    ref=ref,
                    name=name,
                    branch=name,
                    tip=sha,
                    author=commit.author,
                    email=email,
                    updated=commit.date,
                )
            )
    return lines


async def _refs(mirror: RemoteCopy) -> dict[str, str]:
    return await list_refs(mirror.git, _FORKS)
