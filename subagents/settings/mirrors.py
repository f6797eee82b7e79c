"""Settings of mirrors and the forge."""

import re
from dataclasses import dataclass
from typing import Annotated

from subagents.settings.values import Positive, Url, secret, unprefixed


def _check_hosts(hosts: tuple[str, ...]) -> None:
    if not all(re.fullmatch(r"[\w.-]+(:\d+)?(/[\w./-]*)?", host, re.ASCII) for host in hosts):
        raise ValueError("must be hosts separated by commas, as in github.com/acme,git.corp:2222")


def _check_forges(forges: tuple[str, ...]) -> None:
    if not all(re.fullmatch(r"(?i)[\w.-]+ *= *(github|gitlab|gitea)", forge) for forge in forges):
        raise ValueError("must be host=github, host=gitlab or host=gitea, separated by commas")


@dataclass(frozen=True, kw_only=True)
class MirrorSettings:
    github_token: str | None = secret()
    github_api_url: Url | None = unprefixed()
    forges: Annotated[tuple[str, ...], _check_forges] = ()

    mirror_hosts: Annotated[tuple[str, ...], _check_hosts] = ()
    mirror_megabytes: Annotated[float, Positive] = 2000.0
    mirror_timeout: Annotated[float, Positive] = 600.0
    mirror_fetch_seconds: Annotated[float, Positive] = 120.0
    branch_days: Annotated[float, Positive] = 30.0

    @property
    def github_api(self) -> str:
        return (self.github_api_url or "https://api.github.com").rstrip("/")

    @property
    def github_origin(self) -> str:
        """Where the repositories of that API are: the one place that git sends the token to."""
        scheme, _, host = self.github_api.lower().split("/")[:3]
        host = re.sub(r"^api\.(?=github\.com$|.*\.ghe\.com$)", "", host.removesuffix(":443"))
        return f"{scheme}//{host}"
