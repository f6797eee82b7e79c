"""The pydantic-ai agent that gets one typed, checked answer out of a model."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from pydantic_ai import Agent, BinaryContent, ModelRetry, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelMessage, ModelRequest
from pydantic_core import PydanticSerializationError, ValidationError, to_json

from subagents.base.errors import ModelError
from subagents.runner.gate import ModelGate
from subagents.runner.messages import text_of
from subagents.runner.prompt import Prompt, Rejected

T = TypeVar("T")

_OBJECT_START = re.compile(r'\{\s*+"')
_MOST_OBJECTS = 20
_MOST_FAULTS = 5


@dataclass
class _Question:
    """The state of one question, which the agent's hooks get as their `deps`."""

    prompt: Prompt[Any]
    # What was wrong with the last answer.
    problem: str = "empty, or not in the form asked for"


async def ask_model(gate: ModelGate, prompt: Prompt[T]) -> T:
    """Ask `prompt` through `gate` and return the checked answer, or raise ModelError."""
    question = _Question(prompt)
    output: type = prompt.output
    images = [BinaryContent(image.data, media_type=image.media_type) for image in prompt.images]
    try:
        result = await _build_agent(output, prompt.retries).run(
            [prompt.content, *images] if images else prompt.content,
            model=gate,
            instructions=prompt.instructions,
            deps=question,
            model_settings={"max_tokens": prompt.max_tokens, "thinking": False},
        )
    except (AgentRunError, PydanticSerializationError):  # A lone surrogate causes the second.
        raise ModelError(
            f"{gate.answering.name} gave no usable answer ({question.problem}); "
            "try again or choose another model."
        ) from None
    answer: T = result.output
    return answer


@lru_cache(maxsize=64)
def _build_agent(output: type, retries: int) -> Agent[_Question, Any]:
    """Return an agent whose answers have the type `output`.

    Agents are cached, since building a schema takes longer than a request to a local server.
    """
    agent: Agent[_Question, Any] = Agent(
        name="errand",
        output_type=output,
        deps_type=_Question,
        retries=retries,
        capabilities=[_AnswerRepair()],
    )
    agent.output_validator(_check_answer)
    return agent


async def _check_answer(run: RunContext[_Question], answer: Any) -> Any:
    """Run the prompt's own check, and have the model try again if that rejects the answer."""
    to_json(answer)  # This raises for a lone surrogate, which cannot be stored or shown.
    try:
        run.deps.prompt.check(answer)
    except Rejected as rejection:
        run.deps.problem = str(rejection).rstrip(".")
        raise ModelRetry(str(rejection)) from None
    return answer


class _AnswerRepair(AbstractCapability[_Question]):
    """Hooks that find the JSON in an untidy answer, and keep a retry short."""

    async def before_output_validate(
        self, ctx: RunContext[_Question], *, output_context: object, output: Any
    ) -> Any:
        """Cut a text down to its first JSON object that has a field of the expected answer."""
        if not isinstance(output, str):
            return output
        field_names = {field.name for field in fields(ctx.deps.prompt.output)}
        for opening in islice(_OBJECT_START.finditer(output), _MOST_OBJECTS):
            with suppress(ValueError, RecursionError):
                candidate, end = json.JSONDecoder().raw_decode(output, opening.start())
                if field_names & candidate.keys():
                    return output[opening.start() : end]
        return output

    async def on_output_validate_error(
        self, ctx: RunContext[_Question], *, error: ValidationError | ModelRetry, **_: Any
    ) -> Any:
        """Ask for a retry with a short list of what was invalid.

        The library's own complaint quotes the answer for each fault, which no budget allows for.
        """
        if isinstance(error, ModelRetry):
            raise error
        complaints = []
        for fault in error.errors()[:_MOST_FAULTS]:
            location = ".".join(map(str, fault["loc"])) or "The answer"
            complaints.append(f"{location}: {fault['msg']}.")
        raise ModelRetry(" ".join(complaints))

    async def process_history(
        self, ctx: RunContext[_Question], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        """Return the messages to send. A retry gets the prompt's shorter content, if it has any."""
        question, *retry_messages = messages
        if not retry_messages:
            return [question]
        retry_content = ctx.deps.prompt.retry_content
        if retry_content:
            question = ModelRequest.user_text_prompt(retry_content())
        # Some servers refuse an empty turn, so after an empty reply the question is only repeated.
        if not text_of(retry_messages[0]).strip():
            return [question]
        return [question, *retry_messages]
