"""`remember`. The model proposes a note; only a person's own words, or their yes, save it."""

import re
from dataclasses import dataclass, field

from subagents.admin.asking import ask_person
from subagents.base.errors import NO_WAY_ROUND, Denied
from subagents.core.approvals import ApprovalRequest
from subagents.core.caller import Caller
from subagents.engine import Context
from subagents.team.notes import LONGEST_NOTE, as_note, keep_note, place_for, place_in_words
from subagents.tools.tool import Tool

# Only at the very start: further on, it could be part of something that was pasted.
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


@dataclass(frozen=True, kw_only=True)
class RememberCall:
    text: str = field(metadata={"description": "Their exact words, after “remember that”."})
    for_server: bool = field(default=False, metadata={"description": "Not only this channel."})


async def _remember(context: Context, call: RememberCall) -> str:
    if context.own_words is None:
        raise Denied(f"Denied: only a person who is talking to you can keep a note.{NO_WAY_ROUND}")
    if context.is_private:
        raise Denied(
            "Denied: everyone here reads notes, and this is private. /memory add keeps one."
        )
    text = as_note(context, call.text)
    author = context.caller
    said, for_server = _asked_for(context.own_words, text)
    place = place_for(context, for_server=for_server or call.for_server)
    if not said or place != place_for(context, for_server=for_server):
        author = await _confirmer(context, said or text, place)
    note = await keep_note(context, said or text, place, author)
    # In the reply whatever the model says, so that no note is kept unseen.
    kept = f"Noted for {place_in_words(place)}: {note.text}"
    context.span.notice(kept)
    return kept


def _asked_for(words: str, text: str) -> tuple[str, bool]:
    """`text` as they spelt it, if it is what they asked to keep; and whether for the server.

    It must be a whole sentence: a part of "never deploy on Fridays" says the opposite.
    """
    request = _REQUEST.fullmatch(words.strip()[: 10 * LONGEST_NOTE])
    if not request:
        return "", False
    rest = request["note"]
    for end in (*(found.start() for found in _SENTENCE_END.finditer(rest)), len(rest)):
        said = rest[:end].strip()
        if _gist(said) == _gist(text) and (request["asking"] or not said.endswith("?")):
            return said.rstrip("?"), bool(request["server"])
    return "", False


def _gist(text: str) -> list[str]:
    return re.sub(r"""[`"'“”‘’]""", "", text).rstrip(".!? ").casefold().split()


async def _confirmer(context: Context, text: str, place: str) -> Caller:
    """No profile or rule can say yes in a person's place."""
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
    # It changes no file, and it asks by its own rule whatever the profile.
    effect="reads",
)
