"""What a person says in one turn, and what comes back."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal

from subagents.base.errors import UsageError
from subagents.base.text import both_ends, shorten
from subagents.checkouts.cards import ChangeCard
from subagents.core.events import FileProduced
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.inputs.material import Material
from subagents.runner.window import tokens_left_for_messages

LONGEST_MESSAGE = 100_000
# For all of a message's attachments together.
LONGEST_ATTACHED = 100_000

_OUR_TAGS = re.compile(r"<(?=/?\s*(?:message|attachment|circumstances)\b)", re.IGNORECASE)


@dataclass(frozen=True)
class ButtonCall:
    """A tool that a button runs, under the same checks as an agent's call."""

    tool: str
    arguments: dict[str, str]
    # Whether this call is the whole turn, so that the chat agent is not asked.
    is_all: bool = False
    # The call that follows if this one succeeds. Its `is_all` then counts.
    then: "ButtonCall | None" = None

    @property
    def ends_the_turn(self) -> bool:
        """Whether no agent is asked after this call and those that follow it."""
        return self.is_all or bool(self.then and self.then.ends_the_turn)


@dataclass(frozen=True)
class Message:
    """What a person, a button or a schedule says to begin a turn."""

    text: str
    # Files, screenshots, piped input, or the message that this one replies to.
    attachments: tuple[Material, ...] = ()
    # The subagent to run in place of the chat agent. `@name` in the text says the same.
    agent: str | None = None
    call: ButtonCall | None = None
    # Whether only its author sees the message. No branch is named after a private message.
    is_private: bool = False
    # Whether a person wrote `text` just now, unlike a bot's, a button's or a schedule's.
    is_typed: bool = False

    def check(self) -> None:
        """Raise UsageError if the message is empty or too long."""
        if not self.text.strip() and all(item.is_empty for item in self.attachments):
            raise UsageError("The message is empty. Say what you need.")
        if len(self.text) > LONGEST_MESSAGE:
            raise UsageError(
                f"The message is over {LONGEST_MESSAGE:,} characters. Give the part that matters."
            )


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What came of a turn."""

    status: Literal["success", "error", "stopped"]
    # Unless it is a success: what had been said or found by then, if anything.
    text: str = ""
    # Set unless it is a success, and ready for the user.
    error: str | None = None
    # This includes what the subagents used. Its `model` is the one that wrote the answer.
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    # What really changed in the workspace, through the shell too.
    files_modified: tuple[str, ...] = ()
    # Files for whoever asked, such as the patch of a mirror.
    files: tuple[FileProduced, ...] = ()
    notices: tuple[str, ...] = ()
    # The tools that were denied because there was nobody to approve them.
    unapproved: tuple[str, ...] = ()
    # What a person denied, or nobody approved in time.
    declined: tuple[str, ...] = ()
    # The id of the checkpoint that undoes the turn's changes, if it made any.
    checkpoint: str = ""
    trace_id: str = ""
    cards: tuple[ChangeCard, ...] = ()
    # The addresses of the pull requests that the turn opened or pushed to.
    pull_requests: tuple[str, ...] = ()
    # Why a push failed although no approval was lacking, as `Headline: reason`.
    failed_push: str = ""
    # Why nothing was written, although the agent tried. This is among the notices too.
    failed_writes: str = ""
    # Tools and subagents that failed on the way, and the tools that acted outside.
    failing: tuple[str, ...] = ()
    acted: tuple[str, ...] = ()
    # Whether a run that was under way took the message in, so that its answer serves for both.
    has_joined: bool = False


def message_tag(author: str, user_id: str | None, text: str) -> str:
    """Return someone's words in a tag with their name, so that no text can pose as another's."""
    opening = f"<message from={_quoted(author)} id={_quoted(user_id or '')}>"
    return f"{opening}\n{_escape_tags(text)}\n</message>"


def circumstances_tag(text: str) -> str:
    """Return a tag to append to a message, for facts such as the time and who asks."""
    return f"\n<circumstances>{_escape_tags(text)}</circumstances>"


def attachment_tags(context: Context, message: Message) -> str:
    """Return the text of a message's attachments, each in a tag, to append to the message.

    The attachments share one limit on characters. One that is over its share keeps its start and
    its end, and a notice says so.
    """
    characters_left = LONGEST_ATTACHED
    window = context.window("subagent" if message.agent else "chat")
    if window:
        # A number of tokens serves as a number of characters. At about three characters a token,
        # the attachments then fill a third of what the window has left.
        characters_left = min(characters_left, tokens_left_for_messages(window))
    # The shortest come first, so that the longer ones get the room that those leave.
    documents = [attachment for attachment in message.attachments if attachment.text]
    documents.sort(key=lambda document: len(document.text))
    tags = []
    for index, document in enumerate(documents):
        text = document.text
        share = characters_left // (len(documents) - index)
        if len(text) > share:
            context.span.notice(f"{document.name} is long, so only its start and end were read.")
            text = both_ends(text, share)
        characters_left -= min(len(text), share)
        tags.append(
            f"\n<attachment name={_quoted(document.name)}>\n{_escape_tags(text)}\n</attachment>"
        )
    return "".join(tags)


def _quoted(name: str) -> str:
    """Return a name in quotes, as the value of a tag's attribute."""
    return json.dumps(_escape_tags(shorten(name, 200)), ensure_ascii=False)


def _escape_tags(text: str) -> str:
    """Return `text` with Gofer's own tags escaped, and with no invalid character."""
    return _OUR_TAGS.sub("&lt;", text).encode(errors="backslashreplace").decode()
