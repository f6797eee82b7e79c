"""The commits that Gofer pushes: whose they are, their trailers and their signature."""

import re

from subagents.base.text import one_line
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork
from subagents.engine import Context
from subagents.git.queries import create_commit, identity_variables
from subagents.git.signing import sign_commit
from subagents.mirrors.links import read_caller_links
from subagents.tools.forge.posting import screened

_TRAILER = re.compile(r"(?im)^(?:Requested-by|Co-authored-by|Signed-off-by): .*\n?")
_EMAIL = re.compile(r"[^\s<>@]+@[^\s<>@]+")


async def commit_to_push(context: Context, work: TopicWork, tree: str, message: str) -> str:
    """Write the commit of `tree` on the work's parents, as the operator has set Gofer up."""
    settings = context.settings
    identity = identity_variables(settings.commit_name, settings.commit_email)
    parents = work.topic.parents
    if not settings.signing_key:
        return await create_commit(work.git.git, tree, parents, f"{message}\n", identity)
    return await sign_commit(
        work.git.git, tree, parents, f"{message}\n", identity, settings.signing_key
    )


async def with_trailers(context: Context, work: TopicWork, message: str) -> str:
    """Return a message fit for a forge, with Gofer's trailers in the place of any of a model's."""
    settings = context.settings
    name = screened(context, re.sub("[<>]", "", one_line(context.caller.name)))
    trailers = [f"Requested-by: {name}"]
    email = await _linked_email(context)
    if email:
        trailers.append(f"Co-authored-by: {name} <{email}>")
    if settings_of(settings, work.source).sign_off:
        trailers.append(f"Signed-off-by: {settings.commit_name} <{settings.commit_email}>")
    return "\n".join([screened(context, without_trailers(message)), "", *trailers])


def without_trailers(message: str) -> str:
    """Return a commit's message without the lines that say who had a part in it."""
    return _TRAILER.sub("", message).strip()


async def _linked_email(context: Context) -> str | None:
    """Return an address that the person who asked has linked. A `noreply` one comes first."""
    caller = context.caller
    links = await read_caller_links(context)
    # A request in a comment runs as whoever watches the repository, who did not ask.
    asker = links.user_of_account(caller.forge_account) if caller.forge_account else caller.user_id
    emails = list(filter(_EMAIL.fullmatch, links.identities_of(asker))) if asker else []
    return min(emails, key=lambda email: "noreply" not in email, default=None)
