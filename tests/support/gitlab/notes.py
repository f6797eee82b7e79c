"""Notes and discussions, and what issues and merge requests have in common."""

import hashlib
from dataclasses import dataclass, field

from tests.support.gitlab.errors import Refused, bad_request, not_found
from tests.support.gitlab.people import REPORTER, user_json
from tests.support.gitlab.quick_actions import extract
from tests.support.gitlab.records import new_id, now

MAX_TITLE_LENGTH = 255
MAX_NOTE_LENGTH = 1_000_000


def _new_discussion_id():
    return hashlib.sha1(str(new_id()).encode()).hexdigest()


@dataclass(eq=False)
class Note:
    parent: "Issuable"
    author: str
    body: str
    # None for a note by itself, or else "DiscussionNote" or "DiffNote".
    type: str | None = None
    position: dict | None = None
    is_system: bool = False
    is_internal: bool = False
    is_reply: bool = False
    is_resolved: bool = False
    discussion_id: str = field(default_factory=_new_discussion_id)
    id: int = field(default_factory=new_id)
    created_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)

    @property
    def is_resolvable(self):
        return self.type is not None

    def is_visible_to(self, who):
        if self.is_internal and self.parent.project.role_of(who) < REPORTER:
            return False
        return self.parent.is_visible_to(who)

    def json(self):
        """A note has no address of its own in any reply."""
        note = {
            "id": self.id,
            "type": self.type,
            "body": self.body,
            "author": user_json(self.author),
            "created_at": self.created_at,
            "updated_at": self.updated_at,
            "system": self.is_system,
            "noteable_id": self.parent.id,
            "noteable_iid": self.parent.iid,
            "noteable_type": type(self.parent).__name__,
            "project_id": self.parent.project.id,
            "resolvable": self.is_resolvable,
            "confidential": self.is_internal,
            "internal": self.is_internal,
        }
        if self.position:
            note["position"] = self.position
        if self.is_resolvable:
            note["resolved"] = self.is_resolved
        return note

    def event_json(self):
        """The event's target is the note, so `target_iid` is not the number of an issue."""
        return {
            "id": self.id + 1_000_000,
            "project_id": self.parent.project.id,
            "action_name": "commented on",
            "target_id": self.id,
            "target_iid": self.id,
            "target_type": self.type or "Note",
            "target_title": self.parent.title,
            "created_at": self.created_at,
            "author": user_json(self.author),
            "author_username": self.author,
            "note": self.json(),
        }


def discussion_json(notes):
    return {
        "id": notes[0].discussion_id,
        "individual_note": notes[0].type is None,
        "notes": [note.json() for note in notes],
    }


class Issuable:
    """An issue or a merge request."""

    def __init__(self, project, iid, author, title):
        self.project = project
        self.id = new_id()
        self.iid = iid
        self.author = author
        self.title = checked_title(title)
        self.description = None
        self.state = "opened"
        self.notes = []
        self.created_at = now()
        self.updated_at = self.created_at

    def is_visible_to(self, who):
        return True

    def describe(self, who, text):
        self.description = self._run_quick_actions(who, text)
        self.updated_at = now()

    def say(self, who, text, **fields):
        """Add a note. Return None if it held only quick actions, as nothing is stored then."""
        _check_note(text)
        body = self._run_quick_actions(who, text)
        return self._add(Note(self, who, body, **fields)) if body.strip() else None

    def reply(self, who, discussion_id, text):
        """A reply turns a note by itself into a thread."""
        notes = self.discussions(who).get(discussion_id)
        if not notes:
            raise not_found("Discussion")
        first = notes[0]
        if first.is_system:
            raise bad_request("Discussion can not be replied to.")
        first.type = first.type or "DiscussionNote"
        shared = {"type": first.type, "position": first.position, "is_internal": first.is_internal}
        return self.say(who, text, discussion_id=discussion_id, is_reply=True, **shared)

    def edit(self, who, note, text):
        """An edit runs quick actions too, and deletes a note that is left with nothing else."""
        _check_note(text)
        note.body = self._run_quick_actions(who, text)
        note.updated_at = now()
        self.updated_at = note.updated_at
        if not note.body.strip():
            self.notes.remove(note)
            return None
        return note

    def add_system_note(self, who, text):
        self._add(Note(self, who, text, is_system=True))

    def discussions(self, who):
        """Return the notes that someone may read, by the id of their discussion."""
        discussions = {}
        for note in self.notes:
            if note.is_visible_to(who):
                discussions.setdefault(note.discussion_id, []).append(note)
        return discussions

    def retitle(self, who, title):
        old = self.title
        self.title = checked_title(title)
        if self.title != old:
            self.add_system_note(who, f"changed title from **{old}** to **{self.title}**")

    def set_state(self, state):
        self.state = state
        self.updated_at = now()

    def run_quick_action(self, action):
        """Carry out the commands whose effect the loopback can show. The rest are only recorded."""
        if action.name == "close" and self.state == "opened":
            self.set_state("closed")
        elif action.name == "reopen" and self.state == "closed":
            self.set_state("opened")
        elif action.name == "title" and action.argument:
            self.retitle(action.who, action.argument)

    def json(self):
        return {
            "id": self.id,
            "iid": self.iid,
            "project_id": self.project.id,
            "title": self.title,
            "description": self.description,
            "state": self.state,
            "created_at": self.created_at,
            "updated_at": self.updated_at,
            "author": user_json(self.author),
            "user_notes_count": sum(not note.is_system for note in self.notes),
            "web_url": self.url,
        }

    def _add(self, note):
        self.notes.append(note)
        self.updated_at = note.created_at
        return note

    def _run_quick_actions(self, who, text):
        rest, actions = extract(who, text)
        self.project.quick_actions += actions
        for action in actions:
            if who == self.author or self.project.role_of(who) >= REPORTER:
                self.run_quick_action(action)
        return rest


def checked_title(title):
    if not title.strip():
        raise Refused(400, message={"title": ["can't be blank"]})
    if len(title) > MAX_TITLE_LENGTH:
        reason = f"is too long (maximum is {MAX_TITLE_LENGTH} characters)"
        raise Refused(400, message={"title": [reason]})
    return title.strip()


def _check_note(text):
    if not text.strip():
        raise bad_request("""Note {:note=>["can't be blank"]}""")
    if len(text) > MAX_NOTE_LENGTH:
        reason = f"is too long (maximum is {MAX_NOTE_LENGTH} characters)"
        raise bad_request(f'Note {{:note=>["{reason}"]}}')
