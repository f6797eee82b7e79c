"""Getting one typed, checked answer out of a model.

A question has no tools to run, so it needs no pydantic-ai `Agent`, whose graph takes twice as long
as a request to a local server.
"""

import json
from functools import lru_cache
from typing import Any, TypeVar

from pydantic_ai.messages import (
    BinaryContent,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    RetryInfo,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import GenerateToolJsonSchema, ToolDefinition

from subagents.errors import ModelError
from subagents.runner.answers import Malformed, adapter_for, read_answer
from subagents.runner.gate import Gate
from subagents.runner.prompt import Prompt, Rejected

T = TypeVar("T")

_TOOL = "final_result"
_PURPOSE = "The final response which ends this conversation"


async def ask_model(gate: Gate, prompt: Prompt[T]) -> T:
    output: type = prompt.output
    form = _form(output, prompt.instructions)
    images = [BinaryContent(image.data, media_type=image.media_type) for image in prompt.images]
    content: str | list[UserContent] = [prompt.content, *images] if images else prompt.content
    messages: list[ModelMessage] = [ModelRequest([UserPromptPart(content)])]
    problem = "empty, or not in the form asked for"
    for tries_left in range(prompt.retries, -1, -1):
        # Preparing flags text that poses as a system message, and disarms chat-template tokens.
        prepared = gate.prepare_messages(messages, form)
        response = await gate.request(prepared, {"max_tokens": prompt.max_tokens}, form)
        complaints = []
        # With no call to the tool, the answer is in the text.
        calls: list[ToolCallPart | None] = [*response.tool_calls]
        for call in calls or [None]:
            try:
                return _answer_in(response, call, prompt)
            except Rejected as rejection:
                problem = problem if isinstance(rejection, Malformed) else str(rejection)
                complaints.append(_complaint(call, str(rejection)))
        if not tries_left:
            break
        if prompt.retry_content:
            messages[0] = ModelRequest.user_text_prompt(prompt.retry_content())
        # Some servers refuse an empty turn, so after an empty reply the question is only repeated.
        if response.tool_calls or (response.text or "").strip():
            messages += [response, ModelRequest(complaints)]
    raise ModelError(
        f"{gate.answering.name} gave no usable answer ({problem.rstrip('.')}); "
        "try again or choose another model."
    )


@lru_cache(maxsize=64)
def _form(output: type, instructions: str) -> ModelRequestParameters:
    """The schema both as a tool and as a response format. Each model takes the one that it can."""
    schema: dict[str, Any] = adapter_for(output).json_schema(
        schema_generator=GenerateToolJsonSchema
    )
    purpose = schema.pop("description", None)
    tool = ToolDefinition(
        name=_TOOL, description=purpose or _PURPOSE, parameters_json_schema=schema, kind="output"
    )
    return ModelRequestParameters(
        output_mode="auto",
        output_tools=[tool],
        output_object=OutputObjectDefinition(schema, name=output.__name__, description=purpose),
        instruction_parts=[InstructionPart(content=instructions)],
    )


def _answer_in(response: ModelResponse, call: ToolCallPart | None, prompt: Prompt[T]) -> T:
    if call is None:
        return read_answer(prompt, response.text or "")
    if call.tool_name != _TOOL:
        raise Malformed(f"The only tool is {_TOOL}.")
    arguments = call.args or {}
    return read_answer(prompt, arguments if isinstance(arguments, str) else json.dumps(arguments))


def _complaint(call: ToolCallPart | None, text: str) -> ToolReturnPart | RetryFeedbackPart:
    if call is None:
        return RetryFeedbackPart(content=text, retry=RetryInfo(cause="model_retry"))
    return ToolReturnPart(call.tool_name, text, call.tool_call_id, outcome="retried")
