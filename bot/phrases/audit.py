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
_NAME_PREFIXES = {"channel": "#", "role": "@"}


def name_of(entry: AuditEntry, target: str) -> str:
    """Return `#general` for a `channel:ID`, or the target itself if the entry has no name."""
    if target not in entry.names:
        return target
    kind = target.partition(":")[0]
    name = _NAME_PREFIXES.get(kind, "") + entry.names[target]
    return f"{name} (terminal)" if target.startswith("user:terminal:") else name


def with_roles(detail: str, mention: Callable[[str], str]) -> str:
    """Replace each `role:ID` in `detail` by what `mention` makes of it."""
    return re.sub(r"(?<= )role:\d+", lambda match: mention(match[0]), detail)


def in_words(entry: AuditEntry) -> str:
    """Describe an audit entry on one line of plain text, with names in place of ids."""
    named = partial(name_of, entry)
    return f"{who_did_what(entry, named)}: {with_roles(entry.detail, named)}"


def who_did_what(entry: AuditEntry, mention: Callable[[str], str]) -> str:
    """Say who acted, how, and for whom. `mention` shows a `user:ID`, `channel:ID` or `role:ID`."""

    def person(user_id: str | None) -> str:
        return mention(f"user:{user_id}") if user_id else "(forgotten)"

    action = f"{person(entry.by_user_id)} {entry.action}"
    if entry.action in ("set", "reset", "forgot", "undid", "posted"):
        if entry.target and entry.target != "server":
            return f"{action} for {mention(entry.target)}"
        return action
    # Every other entry records how a request for approval ended.
    outcome = _UNANSWERED.get(entry.action, action)
    place = f" in {mention(f'channel:{entry.channel_id}')}" if entry.channel_id else ""
    return f"{outcome}, for {person(entry.user_id)}{place}"
