"""A server's own settings, and which of them count for a member in a channel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from subagents.core.caller import Caller
from subagents.permissions import PROFILES, Profile
from subagents.store.database import Database

SERVER = "server"
MODEL = "model:"


@dataclass(frozen=True)
class ServerRules:
    """Values by target (`server`, `channel:ID`, `role:ID`) and name.

    A channel's or a role's rule replaces the server's. Among a member's roles the most generous
    counts, as in Discord. Where a channel and a role both have a rule, both must be met.
    """

    values: Mapping[tuple[str, str], Any] = field(default_factory=dict)

    def of_server(self, name: str) -> Any:
        return self.values.get((SERVER, name))

    @property
    def models(self) -> dict[str, str]:
        names = (name for _, name in self.values if name.startswith(MODEL))
        return {name.removeprefix(MODEL): self.of_server(name) for name in names}

    def profiles(self, caller: Caller) -> list[Profile]:
        """The profiles that all bind `caller`."""
        return [min(group, key=PROFILES.index) for group in self._binding(caller, "profile")]

    def tools(self, caller: Caller) -> list[list[str]]:
        """The lists that a tool must be in, every one of them."""
        groups = self._binding(caller, "tools")
        return [sorted({tool for tools in group for tool in tools}) for group in groups]

    def _binding(self, caller: Caller, name: str) -> list[list[Any]]:
        """Groups of values. Each group must be met, by any one of its values."""

        def found(*targets: str) -> list[Any]:
            return [
                self.values[target, name] for target in targets if (target, name) in self.values
            ]

        groups = [
            found(f"channel:{caller.channel_id}"),
            found(f"channel:{caller.parent_channel_id}"),
            found(*(f"role:{role_id}" for role_id in caller.role_ids)),
        ]
        return list(filter(None, groups if any(groups) else [found(SERVER)]))


async def load_rules(database: Database, guild_id: str | None) -> ServerRules:
    """Outside a server there are none, and the database is not loaded to learn that."""
    if guild_id is None or not database.exists:
        return ServerRules()
    await database.load()
    from subagents.store.rules import find_rules

    return ServerRules(await database.read(lambda session: find_rules(session, guild_id)))
