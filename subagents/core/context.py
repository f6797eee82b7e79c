"""The context of a run: who asks, what they may see, do and spend, and the current step."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from subagents.base.errors import GoferError
from subagents.core.approvals import Approver
from subagents.core.caller import Caller
from subagents.core.channel import Channel
from subagents.core.events import Event, Finished, Listener, Span, Started, WaitEnded, WaitStarted
from subagents.core.limits import Limit
from subagents.core.scope import Scope
from subagents.permissions import Permissions
from subagents.secrets.redaction import Redactor
from subagents.settings import Settings
from subagents.settings.model_names import ModelName
from subagents.settings.models import Role, choose_models, window_of
from subagents.store.database import Database


@dataclass(frozen=True, kw_only=True)
class BaseContext(ABC):
    """The part of a `Context` that the layers below the engine need."""

    caller: Caller
    scope: Scope
    permissions: Permissions
    # Every model call must fit all of these.
    limits: tuple[Limit, ...] = ()
    # `model` is this call's own choice. It overrides `models`, which are by errand or agent type.
    model: str | None = None
    models: Mapping[str, str] = field(default_factory=dict)
    use_cache: bool = True
    # This fetches the channel's recent messages, oldest first, where the bot can read them.
    recent_messages: Callable[[], Awaitable[list[str]]] | None = None
    channel: Channel | None = None
    # Whether the conversation is for the asker alone.
    is_private: bool = False
    # Whether the answer goes to a forge unread. Its agents are then not told the channel's notes.
    is_for_forge: bool = False
    # What a person typed for this turn. None for a subagent, a bot, a button or an unattended run.
    own_words: str | None = None
    # What Discord calls `server:ID`, `channel:ID` and `role:ID`, for the audit log.
    names: Mapping[str, str] = field(default_factory=dict)
    # This asks a person about a tool call. With None, nobody can be asked and the call is denied.
    approver: Approver | None = None
    listeners: tuple[Listener, ...] = ()
    # The step in progress; None until a run starts.
    current: Span | None = None

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @property
    @abstractmethod
    def redact(self) -> Redactor: ...

    @property
    @abstractmethod
    def database(self) -> Database: ...

    @property
    def span(self) -> Span:
        """Return the step in progress. Only a context that `step` yielded has one."""
        assert self.current, "this needs a context from Context.step()"
        return self.current

    def model_names(self, role: Role = "subagent") -> list[ModelName]:
        """Return the current step's model, then its stand-in. Raise UsageError with no key."""
        return choose_models(self.settings, role, self.model or self.models.get(self.span.name))

    def window(self, role: Role = "subagent") -> int | None:
        """Return the context size in tokens of the step's model, or None if it is unknown.

        Only a local model's size is known, and only if GOFER_CONTEXT_TOKENS states it.
        """
        if self.settings.context_tokens is None:
            return None
        return window_of(self.settings, self.model_names(role)[0])

    def listening(self, listener: Listener) -> Self:
        """Return a copy of this context that also sends its events to `listener`."""
        return replace(self, listeners=(*self.listeners, listener))

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """Show that the step is "waiting `what`" during the block, which stops an agent's clock."""
        if self.current is None:  # A worker's test run is no step, and nobody watches it.
            yield
            return
        self.emit(WaitStarted(self.span, what))
        try:
            yield
        finally:
            self.emit(WaitEnded(self.span))

    @asynccontextmanager
    async def step(self, name: str, label: str = "") -> AsyncIterator[Self]:
        """Yield a context for a new step, and emit events when the step starts and ends."""
        span = Span(name, label, self.current)
        child = replace(self, current=span)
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
