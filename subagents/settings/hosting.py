"""Settings of logs and telemetry."""

from dataclasses import dataclass
from typing import Literal

from subagents.settings.values import Url


@dataclass(frozen=True, kw_only=True)
class HostingSettings:
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    # Unset, it is text on a terminal and JSON anywhere else.
    log_format: Literal["text", "json"] | None = None
    # Not OTEL_EXPORTER_OTLP_ENDPOINT, which is often set for the sake of other programs.
    otlp_endpoint: Url | None = None
