"""Calling tools as an agent would, with no model."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from subagents.checkouts.workbench import TurnRequest
from subagents.core.approvals import Verdict
from subagents.core.caller import Caller
from subagents.core.events import FileProduced, FileTouched
from subagents.engine import Context
from subagents.tools.catalog import builtin_tools
from subagents.tools.execution import execute, open_workbench
from tests.support.mirrors import mirror_of

ADMIN = Caller(user_id="2", name="admin", is_admin=True)


@dataclass
class Hands:
    """One agent of a run."""

    context: Context
    events: list

    async def call(self, tool, /, **arguments):
        tools = {item.name: item for item in builtin_tools(self.context.settings)}
        return await execute(self.context, tools[tool], arguments)

    async def ok(self, tool, /, **arguments):
        result = await self.call(tool, **arguments)
        assert result.status == "ok", result.text
        return result.text

    def heard(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def modified(self):
        return [event.path for event in self.heard(FileTouched) if event.modified]

    @property
    def patches(self):
        return {event.name: event.data for event in self.heard(FileProduced)}

    @property
    def cards(self):
        return self.context.workbench.cards

    @asynccontextmanager
    async def subagent(self):
        async with self.context.step("build") as step:
            yield Hands(step, self.events)


@asynccontextmanager
async def run_with(context, conversation=None, **changes):
    events = []
    async with (
        replace(context, **changes).listening(events.append).step("chat") as step,
        open_workbench(step, TurnRequest(conversation, "Fix the refunds")) as equipped,
    ):
        yield Hands(equipped, events)


class Person:
    """An approver who always gives the same answer, after doing `meanwhile`."""

    def __init__(self, outcome="allowed", meanwhile=lambda: None):
        self.asked, self._outcome, self._meanwhile = [], outcome, meanwhile

    async def __call__(self, request):
        self.asked.append(request)
        self._meanwhile()
        return Verdict(self._outcome, ADMIN)


def only(context, *names):
    """The scope of a channel that is bound to these repositories."""
    kept = tuple(item for item in context.scope.repositories if item.name in names)
    return replace(context.scope, repositories=kept, whole_workspace=False)


async def with_mirror(context, name, origin):
    """The same caller's context, once `origin` is mirrored as `name`."""
    await mirror_of(context.engine, origin, name=name)
    return await context.engine.context(context.caller)
