"""A tool: a name, a description, typed arguments, an effect and one function."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.permissions.chain import Action, Effect, Permissions

Arguments = TypeVar("Arguments")


@dataclass(frozen=True, kw_only=True)
class Tool(Generic[Arguments]):
    name: str
    description: str
    # A dataclass; `metadata={"description": ...}` explains a field to the model.
    arguments: type[Arguments]
    # Gives what the model reads, or raises GoferError.
    function: Callable[[Context, Arguments], Awaitable[str]]
    # One that does not say is taken to write, so the locked profile never offers it.
    effect: Effect = "writes"
    # The function calls `authorize` itself, once it knows the path, the diff or the command.
    authorizes: bool = False
    # Its server's word that it changes nothing. That lets a schedule stay silent, and no more.
    is_said_to_read: bool = False

    def is_offered(self, permissions: Permissions) -> bool:
        return permissions.offers(self.name, self.effect)

    def action(self, **details: Any) -> Action:
        return Action(self.name, self.effect, **details)

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The arguments as JSON Schema."""
        return _trimmed(self._adapter.json_schema()) | {"additionalProperties": False}

    def parse(self, given: Mapping[str, Any]) -> Arguments:
        known = self.schema.get("properties", {})
        problems = [f"{name}: there is no such argument" for name in given if name not in known]
        try:
            if not problems:
                return self._adapter.validate_python(given)
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise UsageError(f"{'; '.join(problems[:5])}. {self.name} takes: {', '.join(known)}.")

    @cached_property
    def _adapter(self) -> TypeAdapter[Arguments]:
        return TypeAdapter(self.arguments)


def _trimmed(schema: dict[str, Any]) -> dict[str, Any]:
    """Without the titles and null defaults, which would cost tokens in every request."""
    kept = {key: value for key, value in schema.items() if key != "title" and value is not None}
    for group in kept.keys() & {"properties", "$defs"}:
        kept[group] = {name: _trimmed(part) for name, part in kept[group].items()}
    return kept
