"""Messages that arrive during a run, and reach its agent at the next step."""

import asyncio
from dataclasses import dataclass, field

from subagents.agents.catalog import Catalog
from subagents.conversations.addressing import addressee
from subagents.conversations.message import Message, attached, spoken
from subagents.engine import Context


@dataclass(eq=False)
class Remark:
    """It is a queued turn too. Unless the running agent answers to it, it runs as that."""

    context: Context
    message: Message
    # False once it has been stopped, or its own turn has come.
    is_open: bool = True
    was_heard: bool = False


@dataclass
class Remarks:
    """Those for one run."""

    context: Context
    waiting: list[Remark] = field(default_factory=list)
    # The agents that a message can address, once the run knows them.
    catalog: Catalog = field(default_factory=Catalog)
    _sent: list[Remark] = field(default_factory=list)

    def admits(self, remark: Remark) -> bool:
        """Only from someone who sees the same, and could do all that this run can."""
        run = self.context
        theirs = remark.context
        message = remark.message
        is_plain = not (
            message.agent or message.call or any(it.images for it in message.attachments)
        )
        is_peer = theirs.permissions.includes(run.permissions) and theirs.scope.key == run.scope.key
        return is_plain and is_peer

    async def take(self) -> list[str]:
        """What to add to the next request. One that addresses a subagent waits for its turn."""
        due = (it for it in self.waiting if it.is_open and not it.was_heard)
        new = [it for it in due if addressee(it.message, self.catalog)[0] is None]
        self._sent = [*self._sent, *new]
        self.waiting = []
        return [
            spoken(it.context.caller.name, it.context.caller.user_id, it.message.text)
            + await asyncio.to_thread(attached, self.context, it.message)
            for it in new
        ]

    def confirm(self) -> None:
        """The model has answered that request."""
        for remark in self._sent:
            remark.was_heard = True
