"""Settings of logs, telemetry and the connection to Discord."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HostingSettings:
    pass
