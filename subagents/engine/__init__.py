"""The engine builds the parts below it on first use, and a context carries it through a run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from subagents.admin.policy import policy_for
from subagents.admin.rules import ServerRules
from subagents.base.process import prefer_pidfd_watcher
from subagents.core.caller import Caller
from subagents.core.context import BaseContext
from subagents.core.events import Listener
from subagents.core.scope import Scope
from subagents.core.workspace import Workspace
from subagents.engine.locations import locations_of
from subagents.engine.scopes import AvailableToCaller, bound_scope, whole_scope
from subagents.monitoring.monitors import load_telemetry, log_run
from subagents.monitoring.traces import traced
from subagents.secrets.redaction import Redactor
from subagents.settings import Settings
from subagents.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.admin.retention import Retention
    from subagents.checkouts.workbench import Workbench
    from subagents.engine.retry_key import RetryKey
    from subagents.forges.lookups import Forges
    from subagents.git.branches import BranchReader
    from subagents.mirrors.catalog import Mirrors
    from subagents.monitoring.telemetry import Telemetry
    from subagents.runner.runner import Runner
    from subagents.sandbox.sandbox import Sandbox

S = TypeVar("S")


def per_engine(make: Callable[[Engine], S]) -> Callable[[Engine], S]:
    """Turn `make` into a function that calls it once for each engine, and keeps the result.

    The engine closes the result at its end: see `Engine.service`.
    """
    return lambda engine: engine.service(make)


class Engine:
    """What one process shares among its runs. A command loads only the parts that it uses."""

    def __init__(self, settings: Settings) -> None:
        prefer_pidfd_watcher()
        self.settings = settings
        self.redact = Redactor(settings.secrets())
        self.workspace = Workspace(settings, self.redact)
        self.database = Database(settings)
        self._services: dict[Callable[[Engine], Any], Any] = {}

    async def context(self, caller: Caller) -> Context:
        """Return the context of a new run, with what `caller` may see, do and spend."""
        available = await self._read_available(caller)
        policy = policy_for(self.settings, self.database, caller, available.rules)
        repositories = [*available.workspace.checkouts, *available.mirrors]
        locations = await asyncio.to_thread(locations_of, self.settings, repositories)
        listeners: list[Listener] = [partial(log_run, caller)]
        if self.settings.otlp_endpoint:
            await load_telemetry()
            listeners.append(partial(self.telemetry, caller))
        return Context(
            engine=self,
            caller=caller,
            scope=bound_scope(available, caller, self.settings.discovery_depth),
            permissions=replace(policy.permissions, locations=locations),
            limits=policy.limits,
            models=policy.models,
            listeners=tuple(listeners),
        )

    async def scope(self, caller: Caller, *, bound: bool = True) -> Scope:
        """Return the repositories that `caller` sees where they are.

        With `bound=False`, return what they would see if no channel were bound to any.
        """
        available = await self._read_available(caller)
        make_scope = bound_scope if bound else whole_scope
        return make_scope(available, caller, self.settings.discovery_depth)

    def service(self, make: Callable[[Engine], S]) -> S:
        """Return this engine's one result of `make`. Its `aclose`, if any, is called at the end."""
        if make not in self._services:
            self._services[make] = make(self)
        return cast(S, self._services[make])

    @property
    @per_engine
    def runner(self) -> Runner:
        from subagents.runner.runner import Runner

        return Runner(self.settings, self.database)

    @property
    @per_engine
    def forges(self) -> Forges:
        from subagents.forges.lookups import Forges

        return Forges(self.settings)

    @property
    @per_engine
    def branches(self) -> BranchReader:
        from subagents.git.branches import BranchReader

        return BranchReader(self.settings.branch_days, self.redact)

    @property
    @per_engine
    def mirrors(self) -> Mirrors:
        from subagents.mirrors.catalog import Mirrors

        return Mirrors(self.settings, self.redact, self.database, self.workspace, self.branches)

    @property
    @per_engine
    def sandbox(self) -> Sandbox:
        from subagents.sandbox.sandbox import Sandbox

        return Sandbox(self.settings)

    @property
    @per_engine
    def retention(self) -> Retention:
        from subagents.admin.retention import Cleanup, Retention
        from subagents.base.files import remove_tree
        from subagents.checkouts.expiry import delete_checkout_remains
        from subagents.core.agent_homes import agent_homes_of
        from subagents.undo.copies import CheckpointFolder

        cleanups: dict[str, Cleanup] = {
            "mirrors": lambda row: self.mirrors.delete_copy(row.id),
            "checkpoints": lambda row: asyncio.to_thread(
                CheckpointFolder(self.settings, row.id).delete
            ),
            "checkouts": partial(delete_checkout_remains, self.settings, self.database),
            "turns": lambda row: asyncio.to_thread(
                remove_tree, agent_homes_of(self.settings, row.guild_id, row.conversation)
            ),
        }
        return Retention(self.settings, self.database, cleanups)

    @property
    @per_engine
    def telemetry(self) -> Telemetry:
        from subagents.monitoring.telemetry import Telemetry

        return Telemetry(self.settings.otlp_endpoint or "")

    async def aclose(self) -> None:
        """Delete old data if that is due, and close the services, the newest first."""
        if self.database.is_loaded:
            await self.retention.sweep_if_due()
        while self._services:
            _, service = self._services.popitem()
            if hasattr(service, "aclose"):
                await service.aclose()
        self.database.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _read_available(self, caller: Caller) -> AvailableToCaller:
        """Return the checkouts, mirrors, bindings and rules that there are for `caller`.

        They are read afresh for every run, in one visit to the database, whose errors are raised.
        The mirrors are the operator's and those of the caller's server. A direct message has no
        server. The terminal, whose user owns the disk, has the mirrors of every server.
        """
        workspace = await self.workspace.contents()
        guild_id = caller.guild_id
        # Loading the database is slow, so the terminal skips it if no mirror is on the disk.
        may_skip_database = caller.at_terminal and not any(self.settings.home.glob("mirrors/*.git"))
        if may_skip_database or not self.database.exists:
            return AvailableToCaller(workspace)
        database = await self.database.load()
        catalog = self.mirrors
        from subagents.store.mirrors import bindings_of, mirrors_of
        from subagents.store.rules import find_rules

        def read(session: Session) -> AvailableToCaller:
            rows = mirrors_of(session, guild_id, everyone=caller.at_terminal)
            mirrors = catalog.named(rows, workspace)
            if not guild_id:
                return AvailableToCaller(workspace, mirrors)
            rules = ServerRules(find_rules(session, guild_id))
            return AvailableToCaller(workspace, mirrors, bindings_of(session, guild_id), rules)

        return await database.read(read)


@dataclass(frozen=True, kw_only=True)
class Context(BaseContext):
    """Who asks and what they may do. Immutable: a child gets its parent's, or a narrower one."""

    engine: Engine
    # What the tools of one run share; see `open_workbench`.
    workbench: Workbench | None = None
    # Set for work that may be tried again, so that a second try opens no second pull request.
    retry_key: RetryKey | None = None

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    @property
    def redact(self) -> Redactor:
        return self.engine.redact

    @property
    def database(self) -> Database:
        return self.engine.database

    @asynccontextmanager
    async def step(self, name: str, label: str = "") -> AsyncIterator[Self]:
        """Yield the context for one step, and report its start and end.

        The outermost step of a run is stored as a trace.
        """
        async with traced(self) as context, BaseContext.step(context, name, label) as step:
            yield step
