"""The entry to model calls, which answers from the cache or a running request where it can."""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from subagents.base.concurrency import SharedTasks
from subagents.base.errors import GoferError, LimitError
from subagents.base.imports import import_heavy
from subagents.base.serial import to_json
from subagents.core.context import BaseContext
from subagents.core.events import ModelCalled
from subagents.core.usage import Usage
from subagents.runner.prices import price
from subagents.runner.prompt import Prompt, Rejected
from subagents.runner.sizing import fit_to_window
from subagents.settings.model_names import ModelName
from subagents.settings.models import Role, choose_models, models_in_use, providers
from subagents.settings.schema import Settings
from subagents.store.database import Database

if TYPE_CHECKING:
    import httpx2
    from pydantic_ai.models import Model

    from subagents.runner.gate import ModelGate
    from subagents.runner.relay.forwarding import Relay
    from subagents.runner.retirement import Retirement

T = TypeVar("T")

log = logging.getLogger(__name__)


class StoredAnswer(NamedTuple):
    """The name of the model that answered, and its answer as redacted JSON."""

    model: str
    value: str


class Runner:
    """The holder of the models' clients, through which errands ask and agents get a model."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._clients: dict[ModelName, asyncio.Future[Model]] = {}
        self._relay_clients: dict[str, httpx2.AsyncClient] = {}
        self._requests: SharedTasks[StoredAnswer] = SharedTasks()

    @property
    def has_model(self) -> bool:
        return bool(providers(self._settings))

    async def gate(
        self, context: BaseContext, role: Role = "subagent", *, stream: bool = False
    ) -> ModelGate:
        """Return the model to give an agent. With `stream`, its text also arrives as events."""
        names = context.model_names(role)
        first = await self._client(names[0])
        from subagents.runner.gate import ModelGate

        return ModelGate(context, names, first, self._client, stream=stream)

    async def relay(
        self, context: BaseContext, models: Sequence[ModelName], harmless_lines: Collection[str]
    ) -> Relay:
        """Return the relay for one run of an outside agent. All runs share its connections."""
        await asyncio.to_thread(import_heavy, "subagents.runner.relay.forwarding")
        from subagents.runner.providers import address_of, http_client
        from subagents.runner.relay.forwarding import Relay

        for model in models:
            if model.provider not in self._relay_clients:
                # Pricing one token loads the price table now, off the event loop.
                await asyncio.to_thread(price, model, 1, 1)
                client = await asyncio.to_thread(http_client, address_of(model, self._settings))
                self._relay_clients.setdefault(model.provider, client)
        clients = {model.provider: self._relay_clients[model.provider] for model in models}
        return Relay(context, models, clients, harmless_lines)

    async def ask(self, context: BaseContext, prompt: Prompt[T]) -> T:
        """Return a typed answer that passed the prompt's check, or raise ModelError.

        The answer comes from the cache, from an equal request under way, or from a new request.
        """
        prompt = fit_to_window(context, replace(prompt, content=context.redact(prompt.content)))
        key = _cache_key(context, context.model_names()[0], prompt)
        request = partial(self._request, context, prompt, key)
        if context.use_cache:
            # What the check accepts may have changed since the answer was cached.
            with suppress(Rejected):
                cached = await self._find_cached(context, key)
                if cached and prompt.is_worth_keeping(prompt.parse(cached.value)):
                    return await self._reuse(context, prompt, cached)
            if key in self._requests:
                # An equal request is under way, so share its answer. If its caller hits a limit,
                # which this caller may not have, go on to make a request below.
                with suppress(LimitError):
                    shared = await self._requests.share(key, request)
                    return await self._reuse(context, prompt, shared)
        if context.use_cache and key not in self._requests:
            # The request is registered, so that equal ones can share it while it runs.
            answer = await self._requests.share(key, request)
        else:
            answer = await request()
        return prompt.parse(answer.value)

    def prepare(self, context: BaseContext) -> None:
        """Start loading what the next `ask` is sure to need, while the caller does other work."""
        with suppress(GoferError):  # `ask` will say what is wrong.
            # If the cache may answer, only the database is sure to be needed, and not the model.
            may_be_cached = context.use_cache and self._database.exists
            if not may_be_cached:
                self._start_loading(context.model_names()[0])
            elif "subagents.store.connection" not in sys.modules:
                asyncio.get_running_loop().run_in_executor(
                    None, import_module, "subagents.store.connection"
                )

    async def warm_up(self) -> None:
        """Load the providers now, so that no later reply waits for their imports."""
        if self.has_model:
            for name in (*models_in_use(self._settings), *choose_models(self._settings, "chat")):
                await self._client(name)

    async def retirement(self, name: ModelName) -> Retirement | None:
        """Return the notice of a model's retirement, or None if none is planned."""
        client = await self._client(name)
        from subagents.runner.retirement import retirement_of

        return retirement_of(name, client, self._settings)

    async def aclose(self) -> None:
        for relay_client in self._relay_clients.values():
            await relay_client.aclose()
        for client in await asyncio.gather(*self._clients.values(), return_exceptions=True):
            if not isinstance(client, BaseException):
                from subagents.runner.providers import disconnect

                await disconnect(client)

    async def _client(self, name: ModelName) -> Model:
        """Wait for a model's client. A cancelled caller does not cancel the loading for others."""
        return await asyncio.shield(self._start_loading(name))

    def _start_loading(self, name: ModelName) -> asyncio.Future[Model]:
        """Start creating a model's client in a thread, unless that has begun, and return it."""

        def load() -> Model:
            import_heavy("subagents.runner.asking")
            # Pricing one token loads the price table now, off the event loop.
            price(name, 1, 1)
            from subagents.runner.providers import connect
            from subagents.runner.retirement import retirement_of

            client = connect(name, self._settings)
            retirement = retirement_of(name, client, self._settings)
            if retirement:
                level = logging.WARNING if retirement.needs_action else logging.INFO
                log.log(level, "%s", retirement)
            return client

        if name not in self._clients:
            self._clients[name] = asyncio.ensure_future(asyncio.to_thread(load))
        return self._clients[name]

    async def _find_cached(self, context: BaseContext, key: str) -> StoredAnswer | None:
        """Return the answer that is cached under `key`, loading the database if necessary."""
        await self._database.load()
        from subagents.runner.records import find_answer

        row = await find_answer(context, key)
        return StoredAnswer(*row) if row else None

    async def _reuse(self, context: BaseContext, prompt: Prompt[T], stored: StoredAnswer) -> T:
        """Check an answer that another request got, record it as a cache hit, and return it."""
        from subagents.runner.records import record

        answer = prompt.parse(stored.value)
        prompt.check(answer)
        call = ModelCalled(
            context.span,
            model=stored.model,
            usage=Usage(stored.model, cached=True),
            seconds=0,
            prompt=prompt.content,
            reply=stored.value,
        )
        await record(context, call)
        return answer

    async def _request(self, context: BaseContext, prompt: Prompt[Any], key: str) -> StoredAnswer:
        """Ask the model, and cache its answer under `key` if the answer is fit for reuse."""
        gate = await self.gate(context)
        from subagents.runner.asking import ask_model
        from subagents.runner.records import cache_answer

        answer = await ask_model(gate, prompt)
        value = json.dumps(context.redact.deep(to_json(answer)))
        # A stand-in's answer, or one to a prompt that was cut, must not be served to later calls.
        is_cacheable = gate.answering == context.model_names()[0] and not gate.was_cut
        if is_cacheable and prompt.is_worth_keeping(answer):
            await cache_answer(context, key, gate.answering.name, value)
        return StoredAnswer(gate.answering.name, value)


def _cache_key(context: BaseContext, model: ModelName, prompt: Prompt[Any]) -> str:
    """Hash everything that an answer depends on, and the server and scope that may see it."""
    settings = context.settings
    output_type: Any = prompt.output
    parts = [
        (context.caller.guild_id, context.scope.key, context.span.name),
        (str(model), settings.anthropic_base_url, settings.openai_base_url),
        (prompt.instructions, prompt.content, prompt.max_tokens),
        [(item.name, _stored_name(item.type)) for item in fields(output_type)],
        [hashlib.sha256(image.data).hexdigest() for image in prompt.images],
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _stored_name(kind: object) -> str:
    """Return a type's name as stored cache keys spell it.

    The package `errands` was once `tasks`, and the old name keeps cached answers valid.
    """
    return str(kind).replace("subagents.errands.", "subagents.tasks.")
