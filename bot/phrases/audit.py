"""An audit entry in words, for both front ends."""

import re
from collections.abc import Callable
from functools import partial

from subagents.admin.audit import AuditEntry

_UNANSWERED = {
    "timed_out": "No answer in time",
    "nobody": "Nobody to ask",
    "stopped": "Stopped unanswered",
}
_SIGNS = {"channel": "#", "role": "@"}


def name_of(entry: AuditEntry, target: str) -> str:
    """`#general` for a `channel:ID`, or the target itself if the entry has no name for it."""
    if target not in entry.names:
        return target
    where = " (terminal)" if target.startswith("user:terminal:") else ""
    return _SIGNS.get(target.partition(":")[0], "") + entry.names[target] + where


def with_roles(detail: str, mention: Callable[[str], str]) -> str:
    return re.sub(r"(?<= )role:\d+", lambda found: mention(found[0]), detail)


def in_words(entry: AuditEntry) -> str:
    named = partial(name_of, entry)
    return f"{who_did_what(entry, named)}: {with_roles(entry.detail, named)}"


def who_did_what(entry: AuditEntry, mention: Callable[[str], str]) -> str:
    """`mention` shows a `user:ID`, `channel:ID` or `role:ID`."""

    def person(user_id: str | None) -> str:
        return mention(f"user:{user_id}") if user_id else "(forgotten)"

    if entry.action in ("set", "reset", "forgot", "undid", "posted"):
        target = (
            f" for {mention(entry.target)}" if entry.target and entry.target != "server" else ""
        )
        return f"{person(entry.by_user_id)} {entry.action}{target}"
    outcome = _UNANSWERED.get(entry.action) or f"{person(entry.by_user_id)} {entry.action}"
    place = f" in {mention(f'channel:{entry.channel_id}')}" if entry.channel_id else ""
    return f"{outcome}, for {person(entry.user_id)}{place}"
