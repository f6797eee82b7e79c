"""`@explore where is auth handled?` goes straight to that agent."""

import re

from subagents.agents.catalog import Catalog
from subagents.agents.types import AgentType
from subagents.conversations.message import Message

# Code is matched only to be passed over. `@types/node`, `@plan.md` and `a@build` address nobody.
_MENTION = re.compile(r"```.*?```|`[^`\n]*`|(?<![^\s(,])@(\w[\w.:-]{0,63})(?![\w/(@-])", re.DOTALL)


def addressee(message: Message, catalog: Catalog) -> tuple[AgentType | None, str]:
    """The agent that is addressed, and the text without its name.

    A message for several agents is left to the chat agent, which can share the work out.
    """
    text = message.text
    if message.agent:
        return catalog.find(message.agent), text
    mentions = [
        (agent, match)
        for match in _MENTION.finditer(text)
        if match[1] and (agent := catalog.get(match[1].rstrip(".:")))
    ]
    if len({agent.name for agent, _ in mentions}) != 1:
        return None, text
    agent, match = mentions[0]
    return agent, f"{text[: match.start()].rstrip()} {text[match.end() :].lstrip(' ,')}".strip()
