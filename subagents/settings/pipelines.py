"""Settings of pipelines and their workers."""

from dataclasses import dataclass
from typing import Annotated

from subagents.settings.values import Positive


@dataclass(frozen=True, kw_only=True)
class PipelineSettings:
    # Seconds of silence after which a process on another machine counts as dead.
    worker_timeout: Annotated[float, Positive] = 30.0
