"""Settings of the chat agent and its subagents."""

from dataclasses import dataclass
from typing import Annotated

from subagents.settings.tools import Rules, ToolNames
from subagents.settings.values import Positive


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    max_concurrent_subagents: Annotated[int, Positive] = 5
    subagent_timeout: Annotated[float, Positive] = 300.0
    enable_parallel_subagents: bool = True
    show_subagent_progress: bool = True
    # 1: subagents do not delegate. 0: nobody does.
    max_subagent_depth: int = 1
    max_subagent_tokens: Annotated[int, Positive] = 500_000
    max_subagent_calls: Annotated[int, Positive] = 20
    subagent_allowed_tools: ToolNames = ()
    subagent_denied_tools: Rules = ()

    max_chat_turns: Annotated[int, Positive] = 40
    compaction_tokens: Annotated[int, Positive] = 60_000
    compaction_tools: ToolNames = ()
