"""Pull requests from forks, as refs of a mirror. No branch of its own holds their work."""

import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, unquote

from subagents.base.errors import GitError, GoferError
from subagents.engine import Context
from subagents.forges.facts import PullRequest
from subagents.forges.hosts import forge_host_of, pull_reference
from subagents.git.branches import read_tips
from subagents.git.queries import list_refs, update_refs
from subagents.git.repository import Repository
from subagents.inputs.diffs.pull_requests import fetch_heads
from subagents.mirrors.mirror import RemoteCopy
from subagents.radar.results import WorkLine

_FORKS = "refs/gofer/forks/"
_LONGEST_BRANCH_NAME = 60
_SECONDS_PER_DAY = 86400


async def catch_up_on_forks(context: Context, mirror: RemoteCopy) -> bool:
    """Fetch the open pull requests from forks, and return False if some may be missing."""
    site = forge_host_of(mirror.address.remote, context.settings)
    if not (site and site.is_set_up):
        return True
    try:
        forge = await context.engine.forges.of(mirror)
        await track_forks(mirror, await forge.pulls())
    except GoferError as error:
        context.span.notice(f"Pull requests from {mirror.name}'s forks may be missing: {error}")
        return False
    return True


async def track_forks(mirror: RemoteCopy, pulls: Sequence[PullRequest]) -> None:
    """Keep one ref for each of the open `pulls` that is from a fork, and delete the others."""
    from_forks = [pull for pull in pulls if pull.is_from_fork]
    wanted = {_fork_ref(pull): pull.head_sha for pull in await fetch_heads(mirror, from_forks)}
    present = await list_refs(mirror.git, _FORKS)
    if wanted == present:
        return
    commands = [f"delete {ref}" for ref in present.keys() - wanted.keys()]
    commands += [f"update {ref} {sha}" for ref, sha in wanted.items()]
    with suppress(GitError):  # Another process is updating the same refs.
        await update_refs(mirror.git, commands)


def _fork_ref(pull: PullRequest) -> str:
    """Return the ref for a pull request: its number, then its branch quoted as one valid part."""
    # Dots are quoted too, since a ref may not hold `..` or end in `.lock`.
    branch = quote(pull.head[:_LONGEST_BRANCH_NAME], safe="").replace(".", "%2E")
    return f"{_FORKS}{pull.number}/{branch}"


async def fork_lines(repository: Repository, days: float) -> list[WorkLine]:
    """Return a line of work for each pull request from a fork with a commit in the last `days`."""
    if not isinstance(repository, RemoteCopy):
        return []
    refs = await list_refs(repository.git, _FORKS)
    tips = await read_tips(repository, refs.values())
    oldest = time.time() - days * _SECONDS_PER_DAY
    lines = []
    for ref, sha in refs.items():
        tip = tips.get(sha)
        if tip is None or tip.updated <= oldest:
            continue
        number, branch = ref.removeprefix(_FORKS).split("/")
        reference = await pull_reference(repository, int(number), repository.settings)
        name = f"{unquote(branch)} ({reference})"
        line = WorkLine(
            kind="fork",
            ref=ref,
            name=name,
            branch=name,
            tip=sha,
            author=tip.commit.author,
            email=tip.email,
            updated=tip.commit.date,
        )
        lines.append(line)
    return lines
