"""Choosing the model, and answering from the cache or from a request already under way."""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
import sys
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from subagents.base.concurrency import SharedTasks
from subagents.base.errors import GoferError, LimitError
from subagents.base.imports import import_heavy
from subagents.base.serial import to_json
from subagents.core.context import BaseContext
from subagents.core.events import ModelCalled
from subagents.core.usage import Usage
from subagents.runner.prompt import Prompt, Rejected
from subagents.runner.sizing import fitted
from subagents.settings.model_names import ModelName
from subagents.settings.models import Role, choose_models, models_in_use, providers
from subagents.settings.schema import Settings
from subagents.store.database import Database

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from subagents.runner.gate import ModelGate
    from subagents.runner.retirement import Retirement

T = TypeVar("T")

log = logging.getLogger(__name__)

# The name of the model that answered, and its answer as redacted JSON.
StoredAnswer = tuple[str, str]


class Runner:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._clients: dict[ModelName, asyncio.Future[Model]] = {}
        self._requests: SharedTasks[StoredAnswer] = SharedTasks()

    @property
    def has_model(self) -> bool:
        return bool(providers(self._settings))

    async def gate(
        self, context: BaseContext, role: Role = "subagent", *, stream: bool = False
    ) -> ModelGate:
        """The model to give an agent. With `stream`, its text also arrives as events."""
        names = context.model_names(role)
        first = await self._client(names[0])
        from subagents.runner.gate import ModelGate

        return ModelGate(context, names, first, self._client, stream=stream)

    async def ask(self, context: BaseContext, prompt: Prompt[T]) -> T:
        """A typed answer that passed the prompt's check, or ModelError."""
        prompt = fitted(context, replace(prompt, content=context.redact(prompt.content)))
        key = _cache_key(context, context.model_names()[0], prompt)
        request = partial(self._request, context, prompt, key)
        if context.use_cache:
            with suppress(Rejected):  # What the check accepts may have changed since.
                stored = await self._stored(context, key)
                if stored and prompt.is_worth_keeping(prompt.parse(stored[1])):
                    return await self._reuse(context, prompt, stored)
            if key in self._requests:
                with suppress(LimitError):  # That caller's budget is not this one's.
                    joined = await self._requests.share(key, request)
                    return await self._reuse(context, prompt, joined)
        is_shared = context.use_cache and key not in self._requests
        _, value = await (self._requests.share(key, request) if is_shared else request())
        return prompt.parse(value)

    def prepare(self, context: BaseContext) -> None:
        """Start loading what the next `ask` is sure to need, while the caller does other work."""
        with suppress(GoferError):  # `ask` will say what is wrong.
            if not (context.use_cache and self._database.exists):
                self._loading(context.model_names()[0])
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
        client = await self._client(name)
        from subagents.runner.retirement import retirement_of

        return retirement_of(name, client, self._settings)

    async def aclose(self) -> None:
        for client in await asyncio.gather(*self._clients.values(), return_exceptions=True):
            if not isinstance(client, BaseException):
                from subagents.runner.providers import disconnect

                await disconnect(client)

    async def _client(self, name: ModelName) -> Model:
        return await asyncio.shield(self._loading(name))

    def _loading(self, name: ModelName) -> asyncio.Future[Model]:
        def load() -> Model:
            import_heavy("subagents.runner.asking")
            import_module("subagents.runner.prices").price(name, 1, 1)
            from subagents.runner.providers import connect
            from subagents.runner.retirement import retirement_of

            client = connect(name, self._settings)
            retirement = retirement_of(name, client, self._settings)
            if retirement:
                (log.warning if retirement.needs_action else log.info)("%s", retirement)
            return client

        if name not in self._clients:
            self._clients[name] = asyncio.ensure_future(asyncio.to_thread(load))
        return self._clients[name]

    async def _stored(self, context: BaseContext, key: str) -> StoredAnswer | None:
        await self._database.load()
        from subagents.runner.records import find_answer

        return await find_answer(context, key)

    async def _reuse(self, context: BaseContext, prompt: Prompt[T], found: StoredAnswer) -> T:
        from subagents.runner.records import record

        model, value = found
        answer = prompt.parse(value)
        prompt.check(answer)
        usage = Usage(model, cached=True)
        call = ModelCalled(context.span, model, usage, 0, prompt.content, value)
        await record(context, call)
        return answer

    async def _request(self, context: BaseContext, prompt: Prompt[Any], key: str) -> StoredAnswer:
        gate = await self.gate(context)
        from subagents.runner.asking import ask_model
        from subagents.runner.records import keep_answer

        answer = await ask_model(gate, prompt)
        value = json.dumps(context.redact.deep(to_json(answer)))
        # The next call should get the model that it asks for, and have it read everything.
        is_whole = gate.answering == context.model_names()[0] and not gate.was_cut
        if is_whole and prompt.is_worth_keeping(answer):
            await keep_answer(context, key, gate.answering.name, value)
        return gate.answering.name, value


def _cache_key(context: BaseContext, model: ModelName, prompt: Prompt[Any]) -> str:
    settings = context.settings
    shape: Any = prompt.output
    parts = [
        (context.caller.guild_id, context.scope.key, context.span.name),
        (str(model), settings.anthropic_base_url, settings.openai_base_url),
        (prompt.instructions, prompt.content, prompt.max_tokens),
        [(item.name, _stored_name(item.type)) for item in fields(shape)],
        [hashlib.sha256(image.data).hexdigest() for image in prompt.images],
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _stored_name(kind: object) -> str:
    """Stored keys have the name of the errands' package as `tasks`."""
    return str(kind).replace("subagents.errands.", "subagents.tasks.")
