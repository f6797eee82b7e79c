"""The settings of MCP servers, which give agents further tools."""

import re
from dataclasses import dataclass, field
from itertools import permutations
from typing import Annotated

from subagents.permissions.rules import server_prefix
from subagents.secrets.files import secrets_of
from subagents.settings.checks import Ids, Url, check_positive
from subagents.settings.values import CommandLine

# A server's name is part of each of its tools' names, which have at most 64 characters.
_LONGEST_NAME = 32


def _check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise ValueError('must be in ASCII, as in {Authorization = "Bearer TOKEN"}')


@dataclass(frozen=True, kw_only=True)
class McpSettings:
    """The settings of one MCP server, from an `[mcp.NAME]` table."""

    command: CommandLine = field(default=CommandLine(()), repr=False)
    url: Url | None = field(default=None, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    headers: Annotated[dict[str, str], _check_headers] = field(default_factory=dict, repr=False)
    # If no channel is named, the server is available in every channel.
    channels: Ids = ()
    # Seconds for one call.
    timeout: Annotated[float, check_positive] = 60.0
    # Seconds that a message waits for the server to start.
    start_timeout: Annotated[float, check_positive] = 10.0

    def secrets(self) -> list[str]:
        """Return the secret values among the server's variables and headers."""
        secrets = []
        for name, value in self.env.items():
            secrets += secrets_of(name, value)
        secrets += self.headers.values()
        # The token in `Bearer TOKEN` must also be hidden when it turns up alone.
        secrets += (value.partition(" ")[2].strip() for value in self.headers.values())
        return secrets


def check_servers(servers: dict[str, McpSettings]) -> None:
    """Raise ValueError if a server's table is inconsistent, or two names could be confused."""
    for name, server in servers.items():
        if len(name) > _LONGEST_NAME or not re.fullmatch(r"[A-Za-z0-9][\w .-]*", name, re.ASCII):
            raise ValueError(
                f"cannot have a server called {name!r}; rename it with at most {_LONGEST_NAME} "
                "ASCII letters, digits, spaces, dots, hyphens or underscores, starting with a "
                "letter or digit"
            )
        if bool(server.command) == bool(server.url):
            raise ValueError(f"needs either a command or a url under [mcp.{name}]")
        if (server.url and server.env) or (server.command and server.headers):
            raise ValueError(
                "takes env only with a command, and headers only with a url; "
                f"remove the one that does not fit from [mcp.{name}]"
            )
    for name, other in permutations(servers, 2):
        if server_prefix(other).lower().startswith(server_prefix(name).lower()):
            raise ValueError(
                f"has both {name} and {other}, so a rule for {server_prefix(name)}* would hold "
                "for both; rename one"
            )
