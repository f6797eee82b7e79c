"""The commits that Gofer pushes: whose they are, their message and their signature."""

import re
from dataclasses import replace

from subagents.base.errors import Denied, LimitError, ModelError, UsageError
from subagents.base.text import one_line, shorten
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork
from subagents.engine import Context
from subagents.errands.git_commit_msg import (
    MAX_HINT_LENGTH,
    CommitRequest,
    NothingToCommit,
    write_message,
)
from subagents.git.queries import create_commit, identity_variables
from subagents.git.repository import Changes
from subagents.git.signing import sign_commit
from subagents.inputs.diffs.source import DiffSource, barred_path_test, read_diff
from subagents.mirrors.links import read_caller_links
from subagents.testing.claims import claims_passing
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


async def commit_message_for(
    context: Context, work: TopicWork, tree: str, title: str, notes: str
) -> str:
    """Return the message for a commit of `tree`.

    The agent's `title` and `notes` are a hint for its wording. Raise Denied if the change
    holds a secret, or a file that a rule hides.
    """
    git = work.git
    topic = work.topic
    base = topic.start if topic.is_merging else topic.parents[0]
    # This commit is only diffed, and never pushed. A message on it would mislead the errand.
    head = await git.commit_tree(tree, base, message="")
    changes = Changes("range", f"changes in {git.name}", base, head, None)
    _, diff = await read_diff(context, DiffSource(git, changes))
    if diff.leaks.warnings:
        raise Denied(f"Nothing was pushed. {' '.join(diff.leaks.warnings)}")

    if topic.is_merging:
        merged = ", ".join(parent[:10] for parent in topic.parents[1:])
        message = f"Merge {merged} into {topic.branch}"
    elif await git.changes(base, tree) != await work.changes(base, tree):
        raise Denied("Nothing was pushed: it would take along a file that a rule hides.")
    else:
        message = await _write_commit_message(context, work, changes, title, notes)
    subject, *lines = message.split("\n")
    lines = [line for line in lines if not claims_passing(line)]
    return await _with_trailers(context, work, "\n".join([subject, *lines]))


async def _write_commit_message(
    context: Context, work: TopicWork, changes: Changes, title: str, notes: str
) -> str:
    """Have the commit-message errand word `changes`. If it fails, `title` is the message."""
    git = work.git
    source = DiffSource(git, changes, is_barred=barred_path_test(context, git))
    request = CommitRequest(
        hint=shorten(f"{title}\n{notes}".strip(), MAX_HINT_LENGTH),
        style=settings_of(context.settings, git.source).commit_style,
    )
    try:
        # The model that the calling agent runs on does not apply to the errand.
        async with replace(context, model=None).step("git_commit_msg") as step:
            written = await write_message(step, source, request, prefers_history=True)
            return written.message
    except (ModelError, LimitError, UsageError, NothingToCommit) as error:
        if not title:
            raise
        context.span.notice(f"The commit's message is the title. {error}")
        return title


async def _with_trailers(context: Context, work: TopicWork, message: str) -> str:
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
