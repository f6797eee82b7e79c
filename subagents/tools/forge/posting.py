"""The one way that text reaches a forge: allowed, screened, approved, posted once and logged.

What was posted is known by marks on the forge and not by a table, since a reply can be lost, and a
CI job has no database.
"""

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from subagents.admin.audit import audit_row
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError, UsageError
from subagents.base.locks import locked
from subagents.base.text import one_line, printable, with_newlines
from subagents.checkouts.repo_settings import settings_of, table_heading
from subagents.engine import Context
from subagents.engine.public import make_public
from subagents.forges.facts import Comment, ForgeError, Issue
from subagents.forges.forge import Forge
from subagents.forges.pages import PullPage
from subagents.git.repository import Repository
from subagents.inputs.diffs.pull_requests import repository_with_pull
from subagents.permissions import Action
from subagents.tools.execution import authorize

# GitHub takes 65,536 characters.
MAX_TEXT = 60_000

# Code, which pings nobody and must stay as it is, or else an `@` before a name.
_CODE_OR_MENTION = re.compile(
    r"(\\[\\`]|^(`{3,}+)[^`\n]*+\n(?:(?!\s*\2).*\n)*+\2$|(?<!`)(`++)[^`\n|]++\3(?!`))"
    r"|(?<![^\W_])(?:@|&#0*64;|&#x0*40;|&commat;)(?=\S)",
    re.MULTILINE | re.IGNORECASE,
)
_MARK = re.compile(r"<!-- gofer:[0-9a-f]{16} -->")
_MARKS = f"(?:{_MARK.pattern})+"
# Marks as a paragraph of their own, as a line of their own, or at the end of a line.
_MARKS_WITH_SPACING = re.compile(rf"\n\n{_MARKS}(?=\n\n|\Z)|^{_MARKS}\n| ?{_MARKS}", re.MULTILINE)
_POSTED_ALREADY = "That is posted already."


@dataclass(frozen=True)
class Receipt:
    """What came of a request to post something."""

    # None if there was nothing to post.
    url: str | None
    is_new: bool
    # A sentence, without the address.
    words: str

    def __str__(self) -> str:
        return f"{self.words} {self.url or ''}".strip()


def mark_of(*parts: object) -> str:
    """Return an HTML comment that identifies a post by its `parts`.

    The forge does not show the mark. Finding it there proves that the post has been made.
    """
    return f"<!-- gofer:{hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]} -->"


def without_marks(text: str) -> str:
    """Return `text` with Gofer's marks taken out."""
    return _MARK.sub("", text).strip()


def as_readers_see(text: str) -> str:
    """Return a post as the forge shows it: without Gofer's marks, or gaps in their place."""
    return _MARKS_WITH_SPACING.sub("", text).strip()


def screened(context: Context, text: str) -> str:
    """Return `text` fit for a forge: with no secret, no path of this machine and no ping.

    If the text held a secret, the run gets a notice.
    """
    if len(text) > MAX_TEXT:
        raise UsageError(f"A forge takes {MAX_TEXT:,} characters at most. Shorten the text.")
    if context.redact(text) != text:
        context.span.notice("A secret in the text is posted as [redacted].")
    public = printable(with_newlines(make_public(context.engine, without_marks(text))))
    # Code stays as it is. A zero-width space after any other `@` keeps that from pinging anyone.
    return _CODE_OR_MENTION.sub(lambda match: match[1] or "@\u200b", public)


def signature(context: Context, source: str | None = None) -> str:
    """Return the line that ends a post, which says who asked for it and where.

    It links to the message at `source`, or else to the caller's channel.
    """
    caller = context.caller
    escaped_name = re.sub(r"[\\`*_\[\]<>#&]", r"\\\g<0>", one_line(caller.name))
    if caller.guild_id:
        channel = f"https://discord.com/channels/{caller.guild_id}/{caller.channel_id}"
        place = f"[Discord]({source or channel})"
    else:
        place = "the terminal" if caller.at_terminal else "Discord"
    return screened(context, f"_Posted by Gofer for {escaped_name}, from {place}._")


@dataclass(frozen=True)
class Poster:
    """Writes to one repository's forge on behalf of one tool. `open` makes it."""

    context: Context
    repository: Repository
    forge: Forge
    tool: str

    @classmethod
    async def open(cls, context: Context, repository: Repository, tool: str) -> Self:
        """Return a poster, or raise Denied if no such write could go ahead.

        Call this before anything is spent on the text.
        """
        decision = context.permissions.decide(Action(tool, "outside"))
        name = repository.name
        if decision.answer == "deny":
            raise Denied(f"Denied: {decision.reason}.")
        forge = await context.engine.forges.of(repository)
        if not settings_of(context.settings, repository).write:
            raise Denied(
                f"Writing to {name}'s forge is off. Whoever runs Gofer can turn it on with "
                f"write = true under {table_heading(repository)} in gofer.toml."
            )
        context.engine.forges.forget_answers()
        return cls(context, repository, forge, tool)

    async def require_open(self, number: int) -> Issue:
        """Return a pull request's opening post, or raise if the pull request is not open."""
        opening = await self.forge.issue(number, is_pull=True)
        if not opening.is_open:
            noun = self.tool.removeprefix("post_")
            raise GoferError(
                f"{opening.reference} is merged or closed. Only an open one takes a {noun}."
            )
        return opening

    async def marks_in(self, posts: Iterable[Comment | Issue]) -> dict[str, str]:
        """Return the address of each of Gofer's own posts, by the marks that it has.

        Someone else's copy of a mark does not count, unless the forge will not say which account
        is Gofer's.
        """
        account = await self.forge.account()
        own_posts = [post for post in posts if account is None or post.author == account]
        return {mark: post.url for post in own_posts for mark in _MARK.findall(post.body)}

    async def post(
        self,
        summary: str,
        text: str,
        find_posted: Callable[[], Awaitable[str | None]],
        send: Callable[[], Awaitable[str]],
    ) -> Receipt:
        """Ask for approval and then post, unless the post is on the forge already.

        `text` must be all that `send` posts. `find_posted` returns the post's address if it is
        there, and `send` returns the address of the new post.
        """
        url = await find_posted()
        if url:
            return Receipt(url, is_new=False, words=_POSTED_ALREADY)
        await authorize(self.context, Action(self.tool, "outside"), summary, as_readers_see(text))
        return await self.send_once(find_posted, send)

    async def send_once(
        self, find_posted: Callable[[], Awaitable[str | None]], send: Callable[[], Awaitable[str]]
    ) -> Receipt:
        """Send a post that has been approved, unless `find_posted` finds it on the forge.

        A lock is held from the search to the sending, so two processes cannot send the same post.
        """

        async def send_or_find() -> str:
            """Send the post. After an error look for it, since a forge may have taken it anyway."""
            try:
                return await send()
            except ForgeError:
                with suppress(ForgeError):
                    url = await find_posted()
                    if url:
                        return url
                raise

        lock_folder = self.context.settings.home / "posting"
        lock_folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock_folder.mkdir(exist_ok=True)
        async with locked(lock_folder):
            url = await find_posted()
            if url:
                return Receipt(url, is_new=False, words=_POSTED_ALREADY)
            url = await finish_even_if_cancelled(self.send_and_log(send_or_find))
            return Receipt(url, is_new=True, words="Posted.")

    async def send_and_log(self, send: Callable[[], Awaitable[str]]) -> str:
        """Call `send`, write the address that it returns to the audit log, and return that."""
        url = await send()
        context = self.context
        try:
            database = await context.database.load()
            row = audit_row(context, "posted", f"{self.tool}: {url}")
            await database.write(lambda session: session.add(row))
        except GoferError as error:
            context.span.notice(f"This is missing from the audit log. {error}")
        return url


async def check_postable(context: Context, repo: str | None, page: PullPage, tool: str) -> None:
    """Raise if `tool` could post nothing on a pull request, before the work for that is done."""
    poster = await Poster.open(context, await repository_with_pull(context, repo, page), tool)
    await poster.require_open(page.number)
