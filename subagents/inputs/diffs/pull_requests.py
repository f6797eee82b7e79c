"""A pull request as a difference in a mirror. Its commits are fetched when they are asked for."""

from contextlib import suppress

from subagents.base.errors import GitError, UsageError
from subagents.engine import Context
from subagents.forges.github.api import GitHubError
from subagents.forges.github.pages import PullPage, is_same
from subagents.forges.github.pulls import PullRequest, read_pull
from subagents.forges.hosts import is_on_github
from subagents.git.repository import Changes, Repository
from subagents.inputs.selection.names import repository_of
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.network import NO_SUCH_REF
from subagents.mirrors.transfer import Transfer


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
    if page.remote and not is_same(remote, page.remote):
        raise UsageError(f"That pull request is not one of {mirror.name}. Give only its address.")
    kind = "merge-requests" if remote and remote.forge == "gitlab" else "pull"
    ours = f"refs/gofer/pull/{number}"
    try:
        await _transfer(mirror).fetch_ref(f"refs/{kind}/{number}/head", ours)
    except GitError as error:
        if str(error) == NO_SUCH_REF:
            raise UsageError(
                f"{mirror.name} has no pull request #{number}. Check the number."
            ) from None
        raise GitError(f"Cannot fetch #{number} of {mirror.name}: {error}.") from None
    head, pull = await mirror.commit(ours), await _describe(context, mirror, number)
    target = pull.base if pull else default
    # Once merged, the branch holds the commits itself; GitHub remembers where it stood before.
    starts = [f"refs/heads/{target}"]
    if pull:
        starts.insert(len(starts) if pull.is_open else 0, pull.base_sha)
    for start in starts:
        if sha := await mirror.find_commit(start):
            base = (await mirror.git("merge-base", sha, head, ok=(0, 1))).text
            if base and base != head:
                label = f"#{number} against {target} in {mirror.name}"
                return Changes("range", label, base, head, pull.head if pull else None)
    raise UsageError(f"#{number} has no commits of its own against {target}. Give base..branch.")


async def fetch_commit(mirror: Mirror, sha: str) -> str | None:
    """A commit that is on no branch here, such as a fork's, if the remote hands it over."""
    with suppress(GitError):
        if sha.isalnum():
            await _transfer(mirror).fetch_ref(sha, "refs/gofer/asked")
    return await mirror.find_commit(sha)


async def _describe(context: Context, mirror: Mirror, number: int) -> PullRequest | None:
    """Git has a pull request's commits, but only the forge knows what it is aimed at."""
    remote, reason = await mirror.remote(), ""
    if remote and is_on_github(remote, context.settings):
        try:
            return await read_pull(await context.engine.github.client(), remote, number)
        except GitHubError as error:
            reason = f" {error}"
    context.span.notice(f"The base of #{number} is taken to be the default branch.{reason}")
    return None


def _transfer(mirror: Mirror) -> Transfer:
    return Transfer(mirror.address, mirror.path, mirror.settings)
