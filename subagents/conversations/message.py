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
    # Whether that is the whole turn, so that the chat agent is not asked.
    is_all: bool = False
    # The call that follows if this one succeeds. Its `is_all` then counts.
    then: "ButtonCall | None" = None


@dataclass(frozen=True)
class Message:
    text: str
    # Files, screenshots, piped input, or the message that this one replies to.
    attachments: tuple[Material, ...] = ()
    # The subagent to run in place of the chat agent. `@name` in the text says the same.
    agent: str | None = None
    call: ButtonCall | None = None
    # Then no branch is named after it.
    is_private: bool = False
    # Whether a person wrote `text` just now, unlike a bot's, a button's or a schedule's.
    is_typed: bool = False

    def check(self) -> None:
        if not self.text.strip() and all(item.is_empty for item in self.attachments):
            raise UsageError("The message is empty. Say what you need.")
        if len(self.text) > LONGEST_MESSAGE:
            raise UsageError(
                f"The message is over {LONGEST_MESSAGE:,} characters. Give the part that matters."
            )


@dataclass(frozen=True, kw_only=True)
class Answer:
    status: Literal["success", "error", "stopped"]
    # Unless it is a success: what had been said or found by then, if anything.
    text: str = ""
    # Set unless it is a success, and ready for the user.
    error: str | None = None
    # The subagents' included. Its `model` is the one that wrote the answer.
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    # What really changed in the workspace, through the shell too.
    files_modified: tuple[str, ...] = ()
    # For whoever asked, such as the patch of a mirror.
    files: tuple[FileProduced, ...] = ()
    notices: tuple[str, ...] = ()
    # The tools that were denied because there was nobody to approve them.
    unapproved: tuple[str, ...] = ()
    # What a person denied, or nobody approved in time.
    declined: tuple[str, ...] = ()
    # What undoes its changes, if it made any.
    checkpoint: str = ""
    trace_id: str = ""
    cards: tuple[ChangeCard, ...] = ()
    # The addresses of those that it opened or pushed to.
    pull_requests: tuple[str, ...] = ()
    # Why it did not, although it tried and no approval was lacking, as `Headline: reason`.
    failed_push: str = ""
    # Why nothing was written, although it tried. It is among the notices too.
    failed_writes: str = ""
    # Tools and subagents that failed on the way, and the tools that acted outside.
    failing: tuple[str, ...] = ()
    acted: tuple[str, ...] = ()
    # The run that was under way took the message in, and its answer is this one's too.
    has_joined: bool = False


def spoken(author: str, user_id: str | None, text: str) -> str:
    """Someone's words under their name, which no text of theirs can pass off as another's."""
    return (
        f"<message from={_quoted(author)} id={_quoted(user_id or '')}>\n{_inert(text)}\n</message>"
    )


def circumstances(text: str) -> str:
    return f"\n<circumstances>{_inert(text)}</circumstances>"


def attached(context: Context, message: Message) -> str:
    """The attachments' text. A long one keeps its start and its end, and the reply says so."""
    window = context.window("subagent" if message.agent else "chat")
    # As characters, that is a third of what the window has left.
    pieces = []
    room = min(LONGEST_ATTACHED, tokens_left_for_messages(window) if window else LONGEST_ATTACHED)
    documents = sorted((it for it in message.attachments if it.text), key=lambda it: len(it.text))
    for left, document in enumerate(documents, -len(documents)):
        text = document.text
        share = room // -left
        if len(text) > share:
            context.span.notice(f"{document.name} is long, so only its start and end were read.")
            text = both_ends(text, share)
        room -= min(len(text), share)
        pieces.append(
            f"\n<attachment name={_quoted(document.name)}>\n{_inert(text)}\n</attachment>"
        )
    return "".join(pieces)


def _quoted(name: str) -> str:
    return json.dumps(_inert(shorten(name, 200)), ensure_ascii=False)


def _inert(text: str) -> str:
    return _OUR_TAGS.sub("&lt;", text).encode(errors="backslashreplace").decode()
