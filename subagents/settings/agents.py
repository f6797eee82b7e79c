"""The settings of outside agents: programs that speak the Agent Client Protocol."""

import re
from dataclasses import dataclass, field

from subagents.settings.values import CommandLine

# Gofer's own types of agent have these names.
TAKEN_NAMES = ("explore", "plan", "build", "general", "general-purpose", "subagent", "chat")


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """The settings of one outside agent, from an `[agents.NAME]` table."""

    command: CommandLine = field(default=CommandLine(()), repr=False)
    description: str = "The team's own coding agent."
    # Whether Fix it and See it through go to this agent.
    default: bool = False


def check_agents(agents: dict[str, AgentSettings]) -> None:
    """Raise ValueError if an agent's name cannot be used, or its table is incomplete."""
    for name, agent in agents.items():
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,31}", name, re.ASCII):
            raise ValueError(
                f"cannot have an agent called {name!r}; rename it with at most 32 ASCII letters, "
                "digits, hyphens or underscores"
            )
        others = [other.lower() for other in agents if other != name]
        if name.lower() in (*TAKEN_NAMES, *others):
            raise ValueError(f"has [agents.{name}], but that name is taken; rename it")
        if not (agent.command and agent.command[0]) or "\0" in "".join(agent.command):
            raise ValueError(
                f'needs a command under [agents.{name}], as in command = ["codex-acp"]'
            )
    defaults = [name for name, agent in agents.items() if agent.default]
    if len(defaults) > 1:
        raise ValueError(f"has default = true for {' and '.join(defaults)}; keep it for one")
