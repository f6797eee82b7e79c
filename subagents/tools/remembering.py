"""The `remember` tool, which keeps a note for later conversations.

The model only proposes a note. A person's own words, or their yes, save it.
"""

import re
from dataclasses import dataclass, field

from subagents.admin.asking import ask_person
from subagents.base.errors import NO_WAY_ROUND, Denied
from subagents.core.approvals import ApprovalRequest
from subagents.core.caller import Caller
from subagents.engine import Context
from subagents.team.notes import LONGEST_NOTE, clean_note_text, keep_note, place_for, place_in_words
from subagents.tools.tool import Tool

# A request to remember counts only at the very start of a message. Further on, it could be part of
# something that was pasted.
_REQUEST = re.compile(
    r"(?:(?:hey|hi|ok|okay|also|and|gofer|please|thanks)\b[\s,.:!]*){0,4}"
    r"(?P<asking>(?:can|could|would|will) you (?:please )?)?"
    r"(?:remember|keep in mind|make a note|don['’]t forget)\b"
    r"(?!,? (?:when|how|what|why|where|who|if|whether)\b)[\s,]*"
    r"(?:(?P<server>for (?:the|this) (?:whole )?server|everywhere)|for this channel)?"
    r"[\s,:]*(?:that\b|this:)?[\s,:]*(?P<note>.+)",
    re.IGNORECASE | re.DOTALL,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
# Only this many characters at the start of a message are searched for the note.
_CHARACTERS_SEARCHED = 10 * LONGEST_NOTE


@dataclass(frozen=True, kw_only=True)
class RememberCall:
    text: str = field(metadata={"description": "Their exact words, after “remember that”."})
    for_server: bool = field(default=False, metadata={"description": "Not only this channel."})


@dataclass(frozen=True)
class _RequestedNote:
    """A note that a person asked for in their own words."""

    text: str
    for_server: bool


async def _remember(context: Context, call: RememberCall) -> str:
    """Run the `remember` tool: keep a note, and return the sentence that confirms it.

    A person is asked first, unless their own message asked for just that note in that place.
    """
    if context.own_words is None:
        raise Denied(f"Denied: only a person who is talking to you can keep a note.{NO_WAY_ROUND}")
    if context.is_private:
        raise Denied(
            "Denied: everyone here reads notes, and this is private. /memory add keeps one."
        )
    text = clean_note_text(context, call.text)
    for_server = call.for_server
    requested = _requested_note(context.own_words, text)
    if requested:
        text = requested.text
        for_server = for_server or requested.for_server
    place = place_for(context, for_server=for_server)
    is_as_requested = requested and place == place_for(context, for_server=requested.for_server)
    if is_as_requested:
        author = context.caller
    else:
        author = await _ask_to_confirm(context, text, place)
    note = await keep_note(context, text, place, author)
    # A notice is in the reply whatever the model says, so that no note is kept unseen.
    confirmation = f"Noted for {place_in_words(place)}: {note.text}"
    context.span.notice(confirmation)
    return confirmation


def _requested_note(message: str, proposed: str) -> _RequestedNote | None:
    """Return the `proposed` note as the person spelt it, if their message asks to keep just that.

    Otherwise return None. The note must be whole sentences of the `message`, since a part of
    "never deploy on Fridays" can say the opposite.
    """
    request = _REQUEST.fullmatch(message.strip()[:_CHARACTERS_SEARCHED])
    if not request:
        return None
    rest = request["note"]
    sentence_ends = [match.start() for match in _SENTENCE_END.finditer(rest)]
    for end in (*sentence_ends, len(rest)):
        sentences = rest[:end].strip()
        # "Remember the outage?" is a question, and "Can you remember that …?" is a request.
        is_question = sentences.endswith("?") and not request["asking"]
        if _comparable_words(sentences) == _comparable_words(proposed) and not is_question:
            text = sentences.rstrip("?")
            return _RequestedNote(text, for_server=bool(request["server"])) if text else None
    return None


def _comparable_words(text: str) -> list[str]:
    """Return the words of `text` without case, quotes or final punctuation."""
    return re.sub(r"""[`"'“”‘’]""", "", text).rstrip(".!? ").casefold().split()


async def _ask_to_confirm(context: Context, text: str, place: str) -> Caller:
    """Ask a person to confirm a note, and return who did, or raise Denied.

    No profile or rule can say yes in a person's place.
    """
    request = ApprovalRequest(
        tool="remember",
        kind="call",
        summary=f"Keep this note for {place_in_words(place)}",
        detail=text,
        agent=context.span.name,
        caller=context.caller,
        timeout=context.settings.approval_timeout,
    )
    verdict = await ask_person(context, request)
    if not (verdict.allowed and verdict.by):
        raise Denied(f"Denied: nobody confirmed that note, so it was not kept.{NO_WAY_ROUND}")
    return verdict.by


REMEMBER = Tool(
    name="remember",
    description="Keep a note for later conversations, when a person asks you to.",
    arguments=RememberCall,
    function=_remember,
    # The tool changes no file, and it asks by its own rule whatever the profile.
    effect="reads",
)
