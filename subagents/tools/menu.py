"""The tools that a request describes: the everyday ones, and those that the agent has loaded.

This is not pydantic-ai's `ToolSearch`, which refuses a call of a tool until that has been searched
for.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.tools import ToolDefinition

from subagents.base.text import estimate_tokens
from subagents.tools.catalog import EVERYDAY_TOOLS, PURPOSES
from subagents.tools.tool import Tool

LOAD_TOOLS = "load_tools"
# Tools that take no more than this together are all described from the start.
_FEW_TOKENS = 2000
# A mistake in one of these is cheaper to report than to prevent in every request.
_UNSENT_KEYWORDS = ("maxLength", "minLength", "minimum", "additionalProperties")
_EMPTY_DEFAULTS: tuple[Any, ...] = ("", [], False)


class Menu:
    """The tools that one agent may be told of.

    What is loaded is read from the history, so it lasts until the conversation is compacted.
    """

    def __init__(self, tools: Sequence[Tool[Any]]) -> None:
        self._definitions = {tool.name: _definition(tool) for tool in tools}
        self.on_demand: list[str] = []
        if sum(map(_tokens_of, self._definitions.values())) > _FEW_TOKENS:
            self.on_demand = [tool.name for tool in tools if tool.name not in EVERYDAY_TOOLS]

    def definitions(self, history: Sequence[ModelMessage]) -> list[ToolDefinition]:
        """Return the tools to describe in the request that ends `history`."""
        everyday = [tool for name, tool in self._definitions.items() if name not in self.on_demand]
        if not self.on_demand:
            return everyday
        loaded = [self._definitions[name] for name in self._loaded_in(history)]
        return [*everyday, self._loader(), *loaded]

    def confirm_loading(self, arguments: Mapping[str, Any]) -> str:
        """Answer a call of `load_tools`. The next request finds the call, and has the tools."""
        wanted = _names_in(arguments)
        unknown = [name for name in wanted if name not in self._definitions]
        if unknown or not wanted:
            raise ToolFailed(f"names must be a list of some of these: {', '.join(self.on_demand)}.")
        return f"You can call {', '.join(wanted)} now."

    def _loaded_in(self, history: Sequence[ModelMessage]) -> list[str]:
        """Return the tools on demand that were loaded, or simply called, in the order of that."""
        names = []
        for message in history:
            for call in message.tool_calls if isinstance(message, ModelResponse) else ():
                names.append(call.tool_name)
                if call.tool_name == LOAD_TOOLS:
                    names += _names_in(call.args_as_dict())
        return [name for name in dict.fromkeys(names) if name in self.on_demand]

    def _loader(self) -> ToolDefinition:
        entries = (
            f"{name} ({PURPOSES[name]})" if name in PURPOSES else name for name in self.on_demand
        )
        names = {"type": "array", "items": {"type": "string"}}
        return ToolDefinition(
            name=LOAD_TOOLS,
            description=f"Get more tools, and then call them: {', '.join(entries)}.",
            parameters_json_schema={
                "type": "object",
                "properties": {"names": names},
                "required": ["names"],
            },
            strict=False,
        )


def _names_in(arguments: Mapping[str, Any]) -> list[str]:
    """Return the names that a call of `load_tools` gives, in a list or alone."""
    names = arguments.get("names")
    listed = names if isinstance(names, list) else [names]
    return [name for name in listed if isinstance(name, str)]


def _definition(tool: Tool[Any]) -> ToolDefinition:
    """Return a tool as a request describes it. An MCP server's schema goes as it is."""
    is_gofers = tool.arguments is not dict
    return ToolDefinition(
        name=tool.name,
        description=tool.description,
        parameters_json_schema=_shortened(tool.schema) if is_gofers else tool.schema,
        # In OpenAI's strict mode, one argument without a type makes the whole request fail.
        strict=False,
    )


def _shortened(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a schema without limits, empty defaults, and null as a choice of type."""
    short = {key: value for key, value in schema.items() if key not in _UNSENT_KEYWORDS}
    if short.get("default") in _EMPTY_DEFAULTS:
        del short["default"]
    choices = [choice for choice in short.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        del short["anyOf"]
        short |= _shortened(choices[0])
    for group in short.keys() & {"properties", "$defs"}:
        short[group] = {name: _shortened(part) for name, part in short[group].items()}
    return short


def _tokens_of(tool: ToolDefinition) -> int:
    return estimate_tokens(json.dumps([tool.name, tool.description, tool.parameters_json_schema]))
