"""Finds the changes of a pull request. Its commits are fetched when they are asked for."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from subagents.base.errors import GitError, GoferError, UsageError
from subagents.engine import Context
from subagents.forges.facts import ForgeError, PullRequest
from subagents.forges.hosts import forge_host_of, is_same_repository, pull_ref, pull_reference
from subagents.forges.pages import PullPage
from subagents.git.divergence import resolve_commits
from subagents.git.queries import find_merge_base
from subagents.git.repository import Changes, Repository
from subagents.inputs.selection.names import repository_of
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.fetched_checkout import fetched_checkout
from subagents.mirrors.mirror import Mirror, RemoteCopy
from subagents.mirrors.network import NO_SUCH_REF
from subagents.mirrors.state import read_state

_FETCHED_PULL_REFS = "refs/gofer/pull/"


async def repository_with_pull(context: Context, query: str | None, page: PullPage) -> Repository:
    """Return the repository that a pull request is of. A mirror goes before a checkout."""
    if page.remote and not query:
        return await repository_of(context, page.remote)
    selected = await select_one(context, query)
    if isinstance(selected, Mirror):
        return selected
    remote = await selected.remote()
    if remote:
        preferred = await repository_of(context, remote)
        if isinstance(preferred, Mirror):
            return preferred
    return selected


async def pull_changes(context: Context, repository: Repository, page: PullPage) -> Changes:
    """Fetch a pull request, and return its changes. `repository` comes from `catch_up_for`."""
    head = await fetch_pull_head(context, repository, page)
    assert isinstance(repository, RemoteCopy)
    number = page.number
    pull = await _look_up_pull(context, repository, number)
    target = pull.base if pull else read_state(repository.layout.git_dir).branch
    assert target
    name = await pull_reference(repository, number, context.settings)
    base = await _find_base(repository, head, target, pull)
    if base:
        label = f"{name} against {target} in {repository.name}"
        branch = pull.head if pull else None
        is_to_be_merged = pull is None or pull.is_open
        ref = repository.remote_branches + target if is_to_be_merged else None
        return Changes("range", label, base, head, branch, pull=number, target=ref)
    raise UsageError(f"{name} has no commits of its own against {target}. Give base..branch.")


async def fetch_pull_head(context: Context, repository: Repository, page: PullPage) -> str:
    """Fetch a pull request, and return its last commit. `repository` is from `catch_up_for`."""
    if not isinstance(repository, RemoteCopy):
        raise await _unreachable_error(context, repository)
    if read_state(repository.layout.git_dir).branch is None:
        raise UsageError(f"{repository.name} has no commits yet. Push some first.")
    remote = await repository.remote()
    number = page.number
    if page.remote and not is_same_repository(remote, page.remote, context.settings):
        raise UsageError(
            f"That pull request is not one of {repository.name}. Give only its address."
        )
    try:
        await _fetch_pulls(repository, [number])
    except GitError as error:
        name = await pull_reference(repository, number, context.settings)
        if str(error) == NO_SUCH_REF:
            raise UsageError(
                f"{repository.name} has no pull request {name}. Check the number."
            ) from None
        raise GitError(f"Cannot fetch {name} of {repository.name}: {error}.") from None
    return await repository.commit(f"{_FETCHED_PULL_REFS}{number}")


async def _find_base(
    repository: RemoteCopy, head: str, target: str, pull: PullRequest | None
) -> str | None:
    """Return the commit at which `head` left the branch `target`, or None if it adds nothing."""
    candidates = [repository.remote_branches + target]
    if pull and pull.is_open:
        candidates.append(pull.base_sha)
    elif pull:
        # After a merge, `target` holds the pull request's commits itself. The forge knows where
        # `target` stood before.
        candidates.insert(0, pull.base_sha)
    for candidate in filter(None, candidates):
        sha = await repository.find_commit(candidate)
        if sha:
            base = await find_merge_base(repository.git, sha, head)
            if base and base != head:
                return base
    return None


async def fetch_heads(repository: RemoteCopy, pulls: Sequence[PullRequest]) -> list[PullRequest]:
    """Fetch the pull requests whose last commit is missing, and return those that now have it."""
    heads = [pull.head_sha for pull in pulls]
    present = await resolve_commits(repository, heads)
    missing = [pull.number for pull in pulls if pull.head_sha not in present]
    if missing:
        await _fetch_pulls(repository, missing)
        present = await resolve_commits(repository, heads)
    return [pull for pull in pulls if pull.head_sha in present]


async def _fetch_pulls(repository: RemoteCopy, numbers: Iterable[int]) -> None:
    remote = await repository.remote()
    settings = repository.settings
    await repository.transfer().fetch_refs(
        {pull_ref(remote, number, settings): f"{_FETCHED_PULL_REFS}{number}" for number in numbers}
    )


async def fetch_commit(repository: RemoteCopy, sha: str) -> str | None:
    """Fetch a commit that is on no branch here, such as a fork's.

    Return its full id, or None if the remote does not hand it over.
    """
    with suppress(GitError):
        # Anything but a plain id could mean something else in a refspec.
        if sha.isalnum():
            await repository.transfer().fetch_refs({sha: "refs/gofer/asked"})
    return await repository.find_commit(sha)


async def _look_up_pull(
    context: Context, repository: RemoteCopy, number: int
) -> PullRequest | None:
    """Ask the forge about a pull request, since git does not know which branch it is aimed at.

    If the forge cannot be asked, give a notice and return None.
    """
    remote = await repository.remote()
    reason = ""
    if remote and forge_host_of(remote, context.settings):
        try:
            return await (await context.engine.forges.at(remote)).pull(number)
        except ForgeError as error:
            reason = f" {error}"
    context.span.notice(f"The pull request's base is taken to be the default branch.{reason}")
    return None


async def _unreachable_error(context: Context, checkout: Repository) -> GoferError:
    """Return why a checkout's pull requests cannot be read."""
    copy = await fetched_checkout(checkout, context.settings, on_any_forge=True)
    if copy is None:
        return UsageError(
            f"Gofer does not fetch from the remote of {checkout.name}. Give it a token for that "
            "forge, add the host to GOFER_MIRROR_HOSTS, or name the pull request's branch."
        )
    reason = context.engine.mirrors.fetcher.state(copy).error or "the fetch is still running"
    return GitError(f"its remote could not be fetched: {reason}")
