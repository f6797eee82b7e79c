"""A mirror as `gofer repo` shows it, in JSON and as a line."""

from datetime import UTC, datetime
from typing import Any

from bot.terminal.render.cards import age
from subagents.base.text import one_line
from subagents.mirrors.folders import packed_bytes
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.state import FetchState


def mirror_json(mirror: Mirror, state: FetchState) -> dict[str, Any]:
    fetched_at = datetime.fromtimestamp(int(state.fetched_at), UTC)
    return {
        "name": mirror.name,
        "url": mirror.address.url,
        "private": mirror.is_private,
        "server": mirror.guild_id,
        "branch": state.branch,
        "bytes": packed_bytes(mirror.path),
        "fetched_at": fetched_at.isoformat() if state.fetched_at else None,
        "fetch_error": state.error,
    }


def mirror_line(facts: dict[str, Any]) -> str:
    """Return the line for a mirror, from the facts that `mirror_json` gives."""
    parts = [facts["name"], facts["url"]]
    if facts["server"]:
        parts.append(f"server {facts['server']}")
    parts.append(f"{facts['bytes'] / 1e6:,.1f} MB")
    if facts["fetched_at"]:
        parts.append(f"fetched {age(datetime.fromisoformat(facts['fetched_at']))}")
    else:
        parts.append("not cloned here yet")
    if facts["fetch_error"]:
        parts.append(f"fetch failed: {facts['fetch_error']}")
    return one_line(" · ".join(parts))
