"""Answering someone's comment on a forge, once."""

import re
from functools import partial

from subagents.base.text import both_ends
from subagents.engine import Context
from subagents.forges.facts import Comment
from subagents.git.authors import is_bot
from subagents.git.repository import Repository
from subagents.tools.forge.posting import (
    MAX_TEXT,
    Poster,
    Receipt,
    mark_of,
    screened,
    signature,
    without_marks,
)

TOOL = "comment"


def is_by_a_person(comment: Comment) -> bool:
    """Return whether a comment has words, and they are neither Gofer's nor another bot's."""
    # A reply may quote a post of Gofer's, with its mark.
    text = re.sub(r"(?m)^>.*", "", comment.body).strip()
    return bool(text) and without_marks(text) == text and not is_bot(comment.author, "")


def mark_of_reply_to(comment: Comment) -> str:
    return mark_of("reply", comment.key)


async def find_reply(poster: Poster, number: int, comment: Comment) -> str | None:
    """Return the address of Gofer's answer to a comment, if there is one."""
    forge = poster.forge
    comments = await forge.comments(await forge.issue(number, is_pull=comment.is_on_pull))
    return (await poster.marks_in(comments)).get(mark_of_reply_to(comment))


async def reply_to(
    context: Context, repository: Repository, number: int, comment: Comment, text: str
) -> Receipt:
    """Answer a comment on issue or pull request `number`, in its thread if it is in one."""
    poster = await Poster.open(context, repository, TOOL)
    forge = poster.forge
    issue = await forge.issue(number, is_pull=comment.is_on_pull)
    mark = mark_of_reply_to(comment)
    parts = [screened(context, both_ends(text, MAX_TEXT // 2)), signature(context), mark]
    if not comment.thread:
        parts.insert(0, f"In reply to [{screened(context, comment.author)}]({comment.url}):")
    body = "\n\n".join(parts)

    if comment.thread:
        send = partial(forge.post_reply, number, comment.thread, body)
    else:
        send = partial(forge.post_comment, issue, body)
    summary = f"Answer {comment.author} on {repository.name}{issue.reference}"
    return await poster.post(summary, body, partial(find_reply, poster, number, comment), send)
