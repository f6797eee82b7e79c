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
    """A server's settings, keyed by target (`server`, `channel:ID`, `role:ID`) and name.

    A channel's or a role's rule replaces the server's. Among a member's roles the most generous
    counts, as in Discord. Where a channel and a role both have a rule, both must be met.
    """

    values: Mapping[tuple[str, str], Any] = field(default_factory=dict)

    def of_server(self, name: str) -> Any:
        """Return the value of `name` that is set for the whole server, or None."""
        return self.values.get((SERVER, name))

    @property
    def models(self) -> dict[str, str]:
        """Return the model that the server has chosen for each task."""
        names = (name for _, name in self.values if name.startswith(MODEL))
        return {name.removeprefix(MODEL): self.of_server(name) for name in names}

    def profiles(self, caller: Caller) -> list[Profile]:
        """Return the profiles that bind `caller`, all of which must be met."""
        # `PROFILES` starts with the most generous, and that is the one that counts in a group.
        return [min(group, key=PROFILES.index) for group in self._binding_values(caller, "profile")]

    def tools(self, caller: Caller) -> list[list[str]]:
        """Return the lists of tools that bind `caller`. A tool must be in every one of them."""
        groups = self._binding_values(caller, "tools")
        return [sorted({tool for tools in group for tool in tools}) for group in groups]

    def _binding_values(self, caller: Caller, name: str) -> list[list[Any]]:
        """Return the values of `name` that bind `caller`, in groups.

        Each group must be met, by any one of its values.
        """
        groups = [
            self._values_for([f"channel:{caller.channel_id}"], name),
            self._values_for([f"channel:{caller.parent_channel_id}"], name),
            self._values_for([f"role:{role_id}" for role_id in caller.role_ids], name),
        ]
        if not any(groups):
            groups = [self._values_for([SERVER], name)]
        return [group for group in groups if group]

    def _values_for(self, targets: list[str], name: str) -> list[Any]:
        return [self.values[target, name] for target in targets if (target, name) in self.values]


async def load_rules(database: Database, guild_id: str | None) -> ServerRules:
    """Read a server's rules. Outside a server there are none, and no database is loaded."""
    if guild_id is None or not database.exists:
        return ServerRules()
    await database.load()
    from subagents.store.rules import find_rules

    return ServerRules(await database.read(lambda session: find_rules(session, guild_id)))
