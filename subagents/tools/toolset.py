"""The adapter from Gofer's tools to pydantic-ai.

Use it as `Agent(capabilities=[offer_tools(...)], retries=RETRIES)`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pydantic_ai
from pydantic_ai import AgentRetries, FunctionToolset, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestContext

from subagents.engine import Context
from subagents.tools.execution import execute, refuse
from subagents.tools.menu import LOAD_TOOLS, Menu
from subagents.tools.tool import Tool

# pydantic-ai counts a call of an unknown tool as a retry. This limit is set out of reach, so that
# only the limit on turns ends a run that keeps making such calls. The gate has already asked again
# after a blank reply.
RETRIES: AgentRetries = {"tools": 1_000_000, "output": 0}


def offer_tools(
    context: Context, tools: Iterable[Tool[Any]], hidden: Collection[str] = ()
) -> AbstractCapability[Any]:
    """Offer those of `tools` that the context's permissions allow, and refuse any other call.

    The model is not told of the tools named in `hidden`, but a call of one still runs.
    """
    allowed = [tool for tool in tools if tool.is_offered(context.permissions)]
    menu = Menu([tool for tool in allowed if tool.name not in hidden])
    return _OfferedTools(context, allowed, menu)


@dataclass
class _OfferedTools(AbstractCapability[Any]):
    """A pydantic-ai capability that sends every tool call through `execute`."""

    context: Context
    tools: list[Tool[Any]]
    menu: Menu

    def get_toolset(self) -> FunctionToolset[Any]:
        tools = [self._adapt(tool) for tool in self.tools]
        if self.menu.on_demand:
            tools.append(pydantic_ai.Tool.from_schema(self._load_tools, LOAD_TOOLS, None, {}))
        return FunctionToolset(tools)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Describe only the tools that are on the menu by now."""
        definitions = self.menu.definitions(request_context.messages)
        parameters = replace(request_context.model_request_parameters, function_tools=definitions)
        return replace(request_context, model_request_parameters=parameters)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Report the calls in a response whose tools were not offered.

        pydantic-ai itself answers such calls, but the run's listeners would not hear of them.
        """
        offered = {LOAD_TOOLS, *(tool.name for tool in self.tools)}
        for call in response.tool_calls:
            if call.tool_name not in offered:
                await refuse(self.context, call.tool_name, call.args_as_dict())
        return response

    async def _load_tools(self, /, **arguments: Any) -> str:
        return self.menu.confirm_loading(arguments)

    def _adapt(self, tool: Tool[Any]) -> pydantic_ai.Tool[Any]:
        """Return `tool` as a pydantic-ai tool that runs through `execute`."""

        async def call(**arguments: Any) -> str:
            result = await execute(self.context, tool, arguments)
            if result.status != "ok":
                raise ToolFailed(result.text)
            return result.text

        # A model may ask for an edit and its test in one reply, so only reads run side by side.
        in_order = tool.effect != "reads"
        return pydantic_ai.Tool.from_schema(
            call, tool.name, tool.description, tool.schema, sequential=in_order
        )
