"""An audit entry in words, for both front ends."""

from collections.abc import Callable

from subagents.admin.audit import AuditEntry

_UNANSWERED = {
    "timed_out": "No answer in time",
    "nobody": "Nobody to ask",
    "stopped": "Stopped unanswered",
}


def who_did_what(entry: AuditEntry, mention: Callable[[str], str]) -> str:
    """`mention` shows a `user:ID`, `channel:ID` or `role:ID`."""

    def person(user_id: str | None) -> str:
        return mention(f"user:{user_id}") if user_id else "(forgotten)"

    if entry.action in ("set", "reset", "forgot", "undid"):
        target = (
            f" for {mention(entry.target)}" if entry.target and entry.target != "server" else ""
        )
        return f"{person(entry.by_user_id)} {entry.action}{target}"
    outcome = _UNANSWERED.get(entry.action) or f"{person(entry.by_user_id)} {entry.action}"
    place = f" in {mention(f'channel:{entry.channel_id}')}" if entry.channel_id else ""
    return f"{outcome}, for {person(entry.user_id)}{place}"
