"""Settings of pipelines and their workers."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PipelineSettings:
    pass
