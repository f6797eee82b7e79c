"""Finding the agent that a message addresses, as in `@explore where is auth handled?`."""

import re

from subagents.agents.catalog import Catalog
from subagents.agents.types import AgentType
from subagents.conversations.message import Message

# Code is matched only to be passed over. `@types/node`, `@plan.md` and `a@build` address nobody.
_MENTION = re.compile(r"```.*?```|`[^`\n]*`|(?<![^\s(,])@(\w[\w.:-]{0,63})(?![\w/(@-])", re.DOTALL)


def addressee(message: Message, catalog: Catalog) -> tuple[AgentType | None, str]:
    """Return the agent that a message addresses, if any, and the text without the agent's name.

    A message for several agents is left to the chat agent, which can share the work out.
    """
    text = message.text
    if message.agent:
        return catalog.find(message.agent), text
    mentions = []
    for match in _MENTION.finditer(text):
        agent = catalog.get(match[1].rstrip(".:")) if match[1] else None
        if agent:
            mentions.append((agent, match))
    mentioned_names = {agent.name for agent, _ in mentions}
    if len(mentioned_names) != 1:
        return None, text
    agent, match = mentions[0]
    before = text[: match.start()].rstrip()
    after = text[match.end() :].lstrip(" ,")
    return agent, f"{before} {after}".strip()
