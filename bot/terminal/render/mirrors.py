"""A mirror in `gofer repo`."""

from datetime import UTC, datetime
from typing import Any

from bot.terminal.render.status import age
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.folders import packed_bytes
from subagents.mirrors.mirror import Mirror
from subagents.text import one_line


def mirror_json(mirror: Mirror) -> dict[str, Any]:
    state = mirror.engine.service(Fetcher).state(mirror)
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


def mirror_line(mirror: Mirror) -> str:
    facts = mirror_json(mirror)
    when = facts["fetched_at"] and f"fetched {age(datetime.fromisoformat(facts['fetched_at']))}"
    parts = (
        mirror.name,
        mirror.address.url,
        mirror.guild_id and f"server {mirror.guild_id}",
        f"{facts['bytes'] / 1e6:,.1f} MB",
        when or "not cloned here yet",
        facts["fetch_error"] and f"fetch failed: {facts['fetch_error']}",
    )
    return one_line(" · ".join(filter(None, parts)))
