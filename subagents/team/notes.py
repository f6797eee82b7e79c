"""Keeps people's notes for a channel or a server. Callers must first have a person's consent."""

import os
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from subagents.base.errors import LimitError, UsageError
from subagents.core.caller import Caller
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.secrets.redaction import REDACTED
from subagents.store.base import now
from subagents.store.notes import NoteRow

LONGEST_NOTE = 300
# A channel may have this many notes, and so may the server.
MOST_NOTES = 25
SERVER = "server"
# The place of a rejected finding is this, followed by the address of its repository.
_REPOSITORY = "repository:"
# Persian and emoji need these; other unseen characters could carry words that nobody approved.
_JOINERS = "\u200c\u200d"
# Unicode's categories for control characters, format characters and surrogates.
_INVISIBLE_CATEGORIES = {"Cc", "Cf", "Cs"}


@dataclass(frozen=True)
class Note:
    """Something that a person has asked Gofer to remember."""

    id: str
    text: str
    # See `place_for`.
    place: str
    # The name and the id of whoever said it.
    author: str
    user_id: str | None
    # When it was added, or last renewed.
    created_at: datetime


def clean_note_text(context: Context, typed: str) -> str:
    """Return the text as it would be kept. Raises UsageError if it cannot be kept."""
    text = " ".join(typed.split())
    if not 0 < len(text) <= LONGEST_NOTE:
        raise UsageError(f"A note has 1 to {LONGEST_NOTE} characters. Say it in a sentence.")
    # "The password is x" is also tried as "password = x", which the redactor recognises.
    spellings = (typed, text, text.replace(" is ", " = "))
    if any(REDACTED in context.redact(spelling) for spelling in spellings):
        raise UsageError(
            "That note holds a secret, so I won't keep it. Note where to find it instead."
        )
    categories = {unicodedata.category(char) for char in text if char not in _JOINERS}
    if categories & _INVISIBLE_CATEGORIES:
        raise UsageError(
            "That note has characters that cannot be seen. Type it again without them."
        )
    return text


def place_for(context: Context, *, for_server: bool) -> str:
    """Return where the caller's note is kept: "server", `channel:ID` or `workspace:PATH`.

    A thread's notes are its channel's, unless the thread is private.
    """
    caller = context.caller
    if caller.at_terminal:
        return f"workspace:{context.settings.workspace}"
    is_private = not caller.guild_id or bool(context.channel and context.channel.is_private_thread)
    if for_server and is_private:
        raise UsageError("What is said here stays here. Ask in a channel for a server's note.")
    if for_server:
        return SERVER
    if caller.parent_channel_id and not is_private:
        return f"channel:{caller.parent_channel_id}"
    return f"channel:{caller.channel_id}"


async def place_of_repository(repository: Repository) -> str:
    """Return where a repository's rejected findings are kept, which all of its copies share."""
    return _REPOSITORY + await repository.shared_key()


def place_in_words(place: str) -> str:
    """Return words such as "the server" or "this channel" for a note's place."""
    if place.startswith(_REPOSITORY):
        return f"reviews of {place.rpartition('/')[2]}"
    return "the server" if place == SERVER else f"this {place.partition(':')[0]}"


async def notes_for(context: Context) -> list[Note]:
    """Return the notes that apply where the caller is, oldest first."""
    if not context.database.exists:
        return []
    caller = context.caller
    places = [SERVER, place_for(context, for_server=False)]
    places += [
        f"channel:{channel}" for channel in (caller.channel_id, caller.parent_channel_id) if channel
    ]
    rows = await context.database.read(lambda session: _query_notes(session, caller, places))
    return [_note_from(row) for row in rows]


async def has_rejections(context: Context) -> bool:
    """Return whether any repository has a rejected finding, which is quick to tell."""
    query = select(NoteRow.id).where(NoteRow.place.startswith(_REPOSITORY)).limit(1)
    database = context.database
    return database.exists and bool(await database.read(lambda session: session.scalar(query)))


async def notes_at(context: Context, places: list[str]) -> list[Note]:
    """Return the notes at some places. The terminal's user owns the disk, and gets all."""
    query = select(NoteRow).where(NoteRow.place.in_(places)).order_by(NoteRow.created_at)
    if not context.caller.at_terminal:
        query = query.filter_by(guild_id=context.caller.guild_id)
    return await context.database.read(
        lambda session: list(map(_note_from, session.scalars(query)))
    )


async def add_note(context: Context, text: str, place: str, author: str, *, most: int) -> Note:
    """Store a note by someone who is not in Discord. Of a place's notes, the `most` newest stay."""
    caller = context.caller

    def add(session: Session) -> Note:
        existing = _query_notes(session, caller, [place])
        row = next((note for note in existing if note.text == text), None)
        if row is None:
            for old in existing[: max(len(existing) + 1 - most, 0)]:
                session.delete(old)
            row = NoteRow(id=os.urandom(4).hex(), place=place, text=text, author=author)
            row.guild_id = caller.guild_id
            session.add(row)
        row.created_at = now()
        return _note_from(row)

    return await context.database.write(add)


async def renew_notes(context: Context, notes: Collection[Note]) -> None:
    """Keep notes from expiring, since they are still of use."""
    is_among = NoteRow.id.in_([note.id for note in notes])
    change = update(NoteRow).where(is_among).values(created_at=now())
    await context.database.write(lambda session: session.execute(change))


async def keep_note(context: Context, typed: str, place: str, author: Caller) -> Note:
    """Store a note, and return it. If it is there already, it is renewed and keeps its author."""
    text = clean_note_text(context, typed)
    caller = context.caller

    def keep(session: Session) -> Note:
        existing = _query_notes(session, caller, [place])
        row = next((note for note in existing if note.text.casefold() == text.casefold()), None)
        if row is None:
            if len(existing) >= MOST_NOTES:
                raise LimitError(
                    f"There are {MOST_NOTES} notes for {place_in_words(place)}, which is the "
                    "most. Delete one with /memory."
                )
            row = NoteRow(id=os.urandom(4).hex(), place=place, text=text, author=author.name)
            row.guild_id = caller.guild_id
            row.user_id = author.user_id
            session.add(row)
        row.created_at = now()
        return _note_from(row)

    return await context.database.write(keep)


async def delete_note(context: Context, note: Note) -> None:
    await context.database.write(
        lambda session: session.query(NoteRow).filter_by(id=note.id).delete()
    )


def _note_from(row: NoteRow) -> Note:
    return Note(
        id=row.id,
        text=row.text,
        place=row.place,
        author=row.author,
        user_id=row.user_id,
        created_at=row.created_at,
    )


def _query_notes(session: Session, caller: Caller, places: list[str]) -> list[NoteRow]:
    query = select(NoteRow).filter_by(guild_id=caller.guild_id).where(NoteRow.place.in_(places))
    return list(session.scalars(query.order_by(NoteRow.created_at, NoteRow.id)))
