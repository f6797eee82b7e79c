"""Messages that arrive during a run, and reach its agent at the next step.

A message that steers is a queued turn too. It is stored at once, and simply runs if the agent never
answered to it.
"""

import asyncio
from dataclasses import dataclass, field

from subagents.agents.catalog import Catalog
from subagents.agents.types import AgentType
from subagents.conversations.addressing import addressee
from subagents.conversations.message import Message, attachment_tags, message_tag
from subagents.engine import Context


@dataclass(eq=False)
class SteeringMessage:
    """A message that has arrived during a run.

    The message is also queued as a turn of its own, which runs unless the running agent hears it.
    """

    context: Context
    message: Message
    # False once it has been stopped, or its own turn has come.
    is_open: bool = True
    was_heard: bool = False


@dataclass
class SteeringInbox:
    """The messages that wait for the next step of one run."""

    context: Context
    waiting: list[SteeringMessage] = field(default_factory=list)
    # The agents that a message can address, once the run knows them.
    catalog: Catalog = field(default_factory=Catalog)
    # The subagent that the run's own message has addressed, if any.
    running_agent: AgentType | None = None
    # The messages that have been added to a request.
    _sent: list[SteeringMessage] = field(default_factory=list)

    def admits(self, arrival: SteeringMessage) -> bool:
        """Return whether a message may steer this run.

        It must be plain text, from someone who sees the same and could do all that this run can.
        """
        message = arrival.message
        has_images = any(attachment.images for attachment in message.attachments)
        if message.agent or message.call or has_images:
            return False
        author = arrival.context
        run = self.context
        may_do_as_much = author.permissions.includes(run.permissions)
        return may_do_as_much and author.scope.key == run.scope.key

    @property
    def has_messages(self) -> bool:
        return bool(self.waiting)

    async def take(self) -> list[str]:
        """Return the waiting messages as texts for the next request to the model.

        A message that addresses another agent is left out, and waits for its own turn.
        """
        taken = []
        for arrival in self.waiting:
            if arrival.is_open and not arrival.was_heard:
                agent, _ = addressee(arrival.message, self.catalog)
                if agent in (None, self.running_agent):
                    taken.append(arrival)
        self._sent += taken
        self.waiting = []

        texts = []
        for arrival in taken:
            author = arrival.context.caller
            attachments = await asyncio.to_thread(attachment_tags, self.context, arrival.message)
            texts.append(
                message_tag(author.name, author.user_id, arrival.message.text) + attachments
            )
        return texts

    def confirm(self) -> None:
        """Mark the messages that were taken as heard, now that the model has answered."""
        for arrival in self._sent:
            arrival.was_heard = True
