"""Who asks and what they may do. Immutable: a child gets its parent's, or a narrower one."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from subagents.cancellation import to_the_end
from subagents.errors import GoferError
from subagents.events import Event, Finished, Listener, Span, Started
from subagents.monitoring.tracing import Trace

if TYPE_CHECKING:
    from subagents.approvals import Approver
    from subagents.engine import Engine
    from subagents.permissions import Permissions
    from subagents.scope import Scope
    from subagents.settings import Settings
    from subagents.tools.workbench import Workbench
    from subagents.usage import Limit


@dataclass(frozen=True, kw_only=True)
class Caller:
    """A person in a place. In the terminal there is no server or channel."""

    user_id: str
    name: str
    guild_id: str | None = None
    channel_id: str | None = None
    # The channel that a thread belongs to.
    parent_channel_id: str | None = None
    role_ids: tuple[str, ...] = ()
    is_admin: bool = False

    @property
    def at_terminal(self) -> bool:
        return not (self.guild_id or self.channel_id)


@dataclass(frozen=True, kw_only=True)
class Context:
    engine: Engine
    caller: Caller
    scope: Scope
    permissions: Permissions
    # Every model call must fit all of these.
    limits: tuple[Limit, ...] = ()
    # The call's own choice of model, and the preferred one by task.
    model: str | None = None
    models: Mapping[str, str] = field(default_factory=dict)
    use_cache: bool = True
    # Fetches the channel's recent messages, oldest first, where the bot can read them.
    recent_messages: Callable[[], Awaitable[list[str]]] | None = None
    # Asks a person about a tool call. With None there is nobody to ask, and the call is denied.
    approver: Approver | None = None
    # What the tools of one run share; see `open_workbench`.
    workbench: Workbench | None = None
    listeners: tuple[Listener, ...] = ()
    # The step in progress; None until a run starts.
    current: Span | None = None

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    @property
    def span(self) -> Span:
        assert self.current, "this needs a context from Context.step()"
        return self.current

    def listening(self, listener: Listener) -> Context:
        return replace(self, listeners=(*self.listeners, listener))

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    @asynccontextmanager
    async def step(self, name: str, label: str = "") -> AsyncIterator[Context]:
        """A context for one step, which reports its start and end. The outermost is traced."""
        trace = None if self.current else Trace(self.engine, self.caller)
        span = Span(name, label, self.current)
        child = replace(self.listening(trace) if trace else self, current=span)
        child.emit(Started(span))
        try:
            yield child
        except asyncio.CancelledError:
            child.emit(Finished(span, "stopped"))
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, GoferError) else type(error).__name__
            child.emit(Finished(span, "error", reason))
            raise
        else:
            child.emit(Finished(span, "completed"))
        finally:
            if trace:
                await to_the_end(trace.save())
