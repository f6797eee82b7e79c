"""What one process shares among its runs. Heavy parts are made on first use."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from subagents.context import Caller, Context
from subagents.control.policy import policy_for
from subagents.monitoring.monitors import monitors
from subagents.scope import scope_in
from subagents.secrets.redaction import Redactor
from subagents.settings import Settings
from subagents.surroundings import read_surroundings
from subagents.workspace import Workspace

if TYPE_CHECKING:
    from subagents.runner.runner import Runner
    from subagents.store.database import Store

S = TypeVar("S")


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redact = Redactor(settings.secrets())
        self.workspace = Workspace(settings)
        self._services: dict[Callable[[Engine], Any], Any] = {}
        self._store: Store | None = None

    async def context(self, caller: Caller) -> Context:
        """The context of a new run: what `caller` may see, do and spend."""
        surroundings = await read_surroundings(self, caller)
        policy = policy_for(self, caller, surroundings.rules)
        return Context(
            engine=self,
            caller=caller,
            scope=scope_in(surroundings, self, caller),
            permissions=policy.permissions,
            limits=policy.limits,
            models=policy.models,
            listeners=await monitors(self, caller),
        )

    def service(self, make: Callable[[Engine], S]) -> S:
        """This engine's one instance of `make`. Its `aclose`, if any, is called at the end."""
        if make not in self._services:
            self._services[make] = make(self)
        return cast(S, self._services[make])

    @property
    def runner(self) -> Runner:
        from subagents.runner.runner import Runner

        return self.service(Runner)

    async def store(self) -> Store:
        """The database, which is created and migrated by its first query."""
        if self._store is None:
            database = await asyncio.to_thread(import_module, "subagents.store.database")
            self._store = self._store or database.Store(self.settings)
        return self._store

    @property
    def has_store(self) -> bool:
        """Whether anything can have been stored, told without loading the database."""
        return bool(self.settings.database_url) or (self.settings.home / "gofer.db").exists()

    async def aclose(self) -> None:
        if self._store:
            from subagents.control.retention import sweep_if_due

            await sweep_if_due(self)
        while self._services:
            _, service = self._services.popitem()
            if hasattr(service, "aclose"):
                await service.aclose()
        if self._store:
            self._store.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
