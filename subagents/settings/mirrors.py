"""Settings of mirrors and the forge."""

from dataclasses import dataclass

from subagents.settings.values import Url, secret, unprefixed


@dataclass(frozen=True, kw_only=True)
class MirrorSettings:
    github_token: str | None = secret()
    github_api_url: Url | None = unprefixed()
