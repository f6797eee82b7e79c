"""Notes that people keep for a channel or a server. Whoever calls this has a person's word."""

import os
import unicodedata

from sqlalchemy import select
from sqlalchemy.orm import Session

from subagents.base.errors import LimitError, UsageError
from subagents.core.caller import Caller
from subagents.engine import Context
from subagents.secrets.redaction import REDACTED
from subagents.store.base import now
from subagents.store.notes import NoteRow

LONGEST_NOTE = 300
# In one channel, and as many again for the server.
MOST_NOTES = 25
SERVER = "server"
# Persian and emoji need these; other unseen characters could carry words that nobody approved.
_JOINERS = "\u200c\u200d"


def as_note(context: Context, typed: str) -> str:
    """The text as it would be kept. Raises if it cannot be."""
    text = " ".join(typed.split())
    if not 0 < len(text) <= LONGEST_NOTE:
        raise UsageError(f"A note has 1 to {LONGEST_NOTE} characters. Say it in a sentence.")
    # People say in words what a file says with `=`.
    if any(REDACTED in context.redact(it) for it in (typed, text, text.replace(" is ", " = "))):
        raise UsageError("That holds a secret, so I won't keep it. Note where to find it instead.")
    if any(unicodedata.category(it) in ("Cc", "Cf", "Cs") for it in text if it not in _JOINERS):
        raise UsageError("That has characters that cannot be seen. Type it again without them.")
    return text


def place_for(context: Context, *, for_server: bool) -> str:
    """A thread's notes are its channel's, unless it is private."""
    caller = context.caller
    if caller.at_terminal:
        return f"workspace:{context.settings.workspace}"
    is_secluded = not caller.guild_id or bool(context.channel and context.channel.is_private_thread)
    if for_server and is_secluded:
        raise UsageError("What is said here stays here. Ask in a channel for a server's note.")
    if for_server:
        return SERVER
    return f"channel:{(not is_secluded and caller.parent_channel_id) or caller.channel_id}"


def place_in_words(place: str) -> str:
    return "the server" if place == SERVER else f"this {place.partition(':')[0]}"


async def notes_for(context: Context) -> list[NoteRow]:
    """Those that hold where the caller is, oldest first."""
    if not context.database.exists:
        return []
    caller = context.caller
    places = [SERVER, place_for(context, for_server=False)]
    places += [f"channel:{it}" for it in (caller.channel_id, caller.parent_channel_id) if it]
    return await context.database.read(lambda session: _notes_in(session, caller, places))


async def keep_note(context: Context, typed: str, place: str, author: Caller) -> NoteRow:
    """A note that is there already is renewed, and stays its first author's."""
    text = as_note(context, typed)
    caller = context.caller

    def keep(session: Session) -> NoteRow:
        kept = _notes_in(session, caller, [place])
        row = next((one for one in kept if one.text.casefold() == text.casefold()), None)
        if row is None:
            if len(kept) >= MOST_NOTES:
                raise LimitError(
                    f"There are {MOST_NOTES} notes for {place_in_words(place)}, which is the "
                    "most. Delete one with /memory."
                )
            row = NoteRow(id=os.urandom(4).hex(), place=place, text=text, author=author.name)
            row.guild_id = caller.guild_id
            row.user_id = author.user_id
            session.add(row)
        row.created_at = now()
        return row

    return await context.database.write(keep)


def notes_named(kept: list[NoteRow], typed: str) -> list[NoteRow]:
    """By an id, or by some of their words."""
    words = " ".join(typed.strip(" `\"'“”…").casefold().split())
    exact = [one for one in kept if words == one.id]
    return exact or [one for one in kept if words in one.text.casefold()]


async def find_note(context: Context, typed: str) -> NoteRow:
    found = notes_named(await notes_for(context), typed)
    if len(found) != 1:
        problem = f"{len(found)} notes have those words" if found else "No note here is that"
        raise UsageError(f"{problem}. Give an id from /memory list.")
    return found[0]


async def delete_note(context: Context, note: NoteRow) -> None:
    await context.database.write(lambda s: s.query(NoteRow).filter_by(id=note.id).delete())


def _notes_in(session: Session, caller: Caller, places: list[str]) -> list[NoteRow]:
    query = select(NoteRow).filter_by(guild_id=caller.guild_id).where(NoteRow.place.in_(places))
    return list(session.scalars(query.order_by(NoteRow.created_at, NoteRow.id)))
