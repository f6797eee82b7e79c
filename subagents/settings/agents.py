"""Settings of the chat agent and its subagents."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    pass
