"""A pull request as a difference in a mirror. Its commits are fetched when they are asked for."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from subagents.base.errors import GitError, UsageError
from subagents.engine import Context
from subagents.forges.facts import ForgeError, PullRequest
from subagents.forges.hosts import is_same, site_of
from subagents.forges.pages import PullPage
from subagents.git.divergence import commits_called
from subagents.git.repository import Changes, Repository
from subagents.inputs.selection.names import repository_of
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.network import NO_SUCH_REF
from subagents.mirrors.transfer import Transfer

_OURS = "refs/gofer/pull/"


async def mirror_with_pull(context: Context, query: str | None, page: PullPage) -> Repository:
    """The mirror that a pull request is of. Gofer never fetches into someone's checkout."""
    if page.remote and not query:
        found = await repository_of(context, page.remote)
    else:
        found = await select_one(context, query)
    if not isinstance(found, Mirror) and (remote := await found.remote()):
        found = await repository_of(context, remote)
    if not isinstance(found, Mirror):
        raise UsageError(
            f"Pull requests are read from mirrors, and {found.name} is a checkout. "
            f"Mirror it with {'/repo add' if context.caller.channel_id else 'gofer repo add'}, "
            "or name the pull request's branch."
        )
    return found


async def pull_changes(context: Context, mirror: Mirror, page: PullPage, default: str) -> Changes:
    remote, number = await mirror.remote(), page.number
    if page.remote and not is_same(remote, page.remote, context.settings):
        raise UsageError(f"That pull request is not one of {mirror.name}. Give only its address.")
    try:
        await _fetch_pulls(mirror, [number])
    except GitError as error:
        if str(error) == NO_SUCH_REF:
            raise UsageError(
                f"{mirror.name} has no pull request #{number}. Check the number."
            ) from None
        raise GitError(f"Cannot fetch #{number} of {mirror.name}: {error}.") from None
    head, pull = await mirror.commit(f"{_OURS}{number}"), await _describe(context, mirror, number)
    target = pull.base if pull else default
    # Once merged, the branch holds the commits itself; the forge remembers where it stood before.
    starts = [f"refs/heads/{target}"]
    if pull:
        starts.insert(len(starts) if pull.is_open else 0, pull.base_sha)
    for start in starts:
        if sha := await mirror.find_commit(start):
            base = (await mirror.git("merge-base", sha, head, ok=(0, 1))).text
            if base and base != head:
                label = f"#{number} against {target} in {mirror.name}"
                return Changes("range", label, base, head, pull.head if pull else None, pull=number)
    raise UsageError(f"#{number} has no commits of its own against {target}. Give base..branch.")


async def fetch_heads(mirror: Mirror, pulls: Sequence[PullRequest]) -> list[PullRequest]:
    """Those whose last commit the mirror has, once it has fetched the ones that it lacked."""
    heads = [pull.head_sha for pull in pulls]
    found = await commits_called(mirror, heads)
    if missing := [pull.number for pull in pulls if pull.head_sha not in found]:
        await _fetch_pulls(mirror, missing)
        found = await commits_called(mirror, heads)
    return [pull for pull in pulls if pull.head_sha in found]


async def _fetch_pulls(mirror: Mirror, numbers: Iterable[int]) -> None:
    remote = await mirror.remote()
    kind = "merge-requests" if remote and remote.forge == "gitlab" else "pull"
    await _transfer(mirror).fetch_refs({f"refs/{kind}/{n}/head": f"{_OURS}{n}" for n in numbers})


async def fetch_commit(mirror: Mirror, sha: str) -> str | None:
    """A commit that is on no branch here, such as a fork's, if the remote hands it over."""
    with suppress(GitError):
        if sha.isalnum():
            await _transfer(mirror).fetch_refs({sha: "refs/gofer/asked"})
    return await mirror.find_commit(sha)


async def _describe(context: Context, mirror: Mirror, number: int) -> PullRequest | None:
    """Git has a pull request's commits, but only the forge knows what it is aimed at."""
    remote, reason = await mirror.remote(), ""
    if remote and site_of(remote, context.settings):
        try:
            return await (await context.engine.forges.at(remote)).pull(number)
        except ForgeError as error:
            reason = f" {error}"
    context.span.notice(f"The base of #{number} is taken to be the default branch.{reason}")
    return None


def _transfer(mirror: Mirror) -> Transfer:
    return Transfer(mirror.address, mirror.path, mirror.settings)
