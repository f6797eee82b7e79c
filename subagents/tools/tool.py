"""The definition of a tool that an agent can call."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.permissions.chain import Action, Effect, Permissions

Arguments = TypeVar("Arguments")

_MOST_PROBLEMS_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Tool(Generic[Arguments]):
    """A tool: a name, a description, typed arguments, an effect and one function."""

    name: str
    description: str
    # This is a dataclass, whose `metadata={"description": ...}` explains a field to the model.
    arguments: type[Arguments]
    # This returns what the model reads, or raises GoferError.
    function: Callable[[Context, Arguments], Awaitable[str]]
    # A tool that does not say is taken to write, so the locked profile never offers it.
    effect: Effect = "writes"
    # Whether the function calls `authorize` itself, once it knows the path, diff or command.
    authorizes: bool = False
    # Whether the tool's MCP server says that the tool changes nothing. The claim grants no
    # permission: it only lets a schedule that called the tool stay silent.
    is_said_to_read: bool = False

    def is_offered(self, permissions: Permissions) -> bool:
        return permissions.offers(self.name, self.effect)

    def action(self, **details: Any) -> Action:
        """Return a call of this tool as permissions judge it, with details such as its path."""
        return Action(self.name, self.effect, **details)

    @cached_property
    def schema(self) -> dict[str, Any]:
        """Return the arguments as JSON Schema."""
        return _trimmed(self._adapter.json_schema()) | {"additionalProperties": False}

    def parse(self, arguments: Mapping[str, Any]) -> Arguments:
        """Return a call's arguments as this tool's dataclass, or raise UsageError."""
        argument_names = self.schema.get("properties", {})
        problems = [
            f"{name}: there is no such argument" for name in arguments if name not in argument_names
        ]
        if not problems:
            # Models send null for an argument that they mean to leave out.
            given = {name: value for name, value in arguments.items() if value is not None}
            try:
                return self._adapter.validate_python(given)
            except ValidationError as error:
                for detail in error.errors():
                    location = ".".join(map(str, detail["loc"]))
                    problems.append(f"{location}: {detail['msg']}")
        raise self.usage_error("; ".join(problems[:_MOST_PROBLEMS_SHOWN]))

    def usage_error(self, problem: str) -> UsageError:
        """Return the error for a call with wrong arguments, which names the right ones."""
        names = ", ".join(self.schema.get("properties", {})) or "no arguments"
        return UsageError(f"{problem}. {self.name} takes: {names}.")

    @cached_property
    def _adapter(self) -> TypeAdapter[Arguments]:
        return TypeAdapter(self.arguments)


def _trimmed(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a schema without titles and null defaults, which would cost tokens in each request."""
    trimmed = {key: value for key, value in schema.items() if key != "title" and value is not None}
    for group in trimmed.keys() & {"properties", "$defs"}:
        trimmed[group] = {name: _trimmed(part) for name, part in trimmed[group].items()}
    return trimmed
