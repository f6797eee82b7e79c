"""Where outside agents keep their own records of a conversation."""

import hashlib
from pathlib import Path

from subagents.settings import Settings


def agent_homes_of(settings: Settings, guild_id: str | None, conversation: str) -> Path:
    """Return the folder with a conversation's homes. It is deleted with any of its turns."""
    digest = hashlib.sha256(ascii((guild_id, conversation)).encode()).hexdigest()[:16]
    return settings.home / "agent-homes" / digest
