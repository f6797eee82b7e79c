"""What can be set. A field `git_timeout` is `GOFER_GIT_TIMEOUT`, or that key in `gofer.toml`."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from subagents.settings.agents import AgentSettings
from subagents.settings.chat import ChatSettings
from subagents.settings.hosting import HostingSettings
from subagents.settings.mirrors import MirrorSettings
from subagents.settings.operations import OperationSettings
from subagents.settings.pipelines import PipelineSettings
from subagents.settings.team import TeamSettings
from subagents.settings.tools import ToolSettings
from subagents.settings.values import Ids, Positive, Url, secret, unprefixed


@dataclass(frozen=True, kw_only=True)
class Settings(
    AgentSettings,
    ChatSettings,
    HostingSettings,
    MirrorSettings,
    OperationSettings,
    PipelineSettings,
    TeamSettings,
    ToolSettings,
):
    workspace: Path
    home: Path
    config: Path | None = None
    database_url: str | None = field(default=None, repr=False)

    discord_token: str | None = secret()
    guild_ids: Ids = ()
    role_ids: Ids = ()
    message_content: bool = False

    discovery_depth: Annotated[int, Positive] = 4
    git_timeout: Annotated[float, Positive] = 15.0
    git_concurrency: Annotated[int, Positive] = 8

    anthropic_api_key: str | None = secret()
    anthropic_base_url: Url | None = unprefixed()
    openai_api_key: str | None = secret()
    openai_base_url: Url | None = unprefixed()
    model: str | None = None
    subagent_model: str | None = None
    models: dict[str, str] = field(default_factory=dict)
    model_timeout: Annotated[float, Positive] = 60.0

    cache_hours: float = 24.0
    cache_megabytes: float = 20.0
    trace_days: float = 7.0
    max_traces: int = 1000

    summary_prompt: str | None = None

    # What loading had to say, and which fields someone set. Neither can be set itself.
    warnings: tuple[str, ...] = field(default=(), metadata={"derived": True})
    given: frozenset[str] = field(default=frozenset(), metadata={"derived": True})

    def secrets(self) -> list[str]:
        values = (getattr(self, item.name) for item in fields(self) if "secret" in item.metadata)
        return [value for value in values if value]
