"""Getting one typed, checked answer out of a model."""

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

_OBJECT = re.compile(r'\{\s*+"')
_MOST_OBJECTS = 20
_MOST_FAULTS = 5


@dataclass
class _Asking:
    prompt: Prompt[Any]
    # What was wrong with the last answer.
    problem: str = "empty, or not in the form asked for"


async def ask_model(gate: ModelGate, prompt: Prompt[T]) -> T:
    asking = _Asking(prompt)
    output: type = prompt.output
    images = [BinaryContent(image.data, media_type=image.media_type) for image in prompt.images]
    try:
        result = await _agent(output, prompt.retries).run(
            [prompt.content, *images] if images else prompt.content,
            model=gate,
            instructions=prompt.instructions,
            deps=asking,
            model_settings={"max_tokens": prompt.max_tokens, "thinking": False},
        )
    except (AgentRunError, PydanticSerializationError):  # The second is for half a character.
        raise ModelError(
            f"{gate.answering.name} gave no usable answer ({asking.problem}); "
            "try again or choose another model."
        ) from None
    answer: T = result.output
    return answer


@lru_cache(maxsize=64)
def _agent(output: type, retries: int) -> Agent[_Asking, Any]:
    """Kept, since building its schema takes longer than a request to a local server."""
    agent: Agent[_Asking, Any] = Agent(
        name="errand",
        output_type=output,
        deps_type=_Asking,
        retries=retries,
        capabilities=[_Mending()],
    )
    agent.output_validator(_check)
    return agent


async def _check(run: RunContext[_Asking], answer: Any) -> Any:
    to_json(answer)  # Raises for half a character, which could be neither stored nor shown.
    try:
        run.deps.prompt.check(answer)
    except Rejected as rejection:
        run.deps.problem = str(rejection).rstrip(".")
        raise ModelRetry(str(rejection)) from None
    return answer


class _Mending(AbstractCapability[_Asking]):
    async def before_output_validate(
        self, ctx: RunContext[_Asking], *, output_context: object, output: Any
    ) -> Any:
        """The first object with a field of the answer, whatever prose or fence is around it."""
        wanted = {item.name for item in fields(ctx.deps.prompt.output)}
        openings = _OBJECT.finditer(output) if isinstance(output, str) else iter(())
        for opening in islice(openings, _MOST_OBJECTS):
            with suppress(ValueError, RecursionError):
                found, end = json.JSONDecoder().raw_decode(output, opening.start())
                if wanted & found.keys():
                    return output[opening.start() : end]
        return output

    async def on_output_validate_error(
        self, ctx: RunContext[_Asking], *, error: ValidationError | ModelRetry, **_: Any
    ) -> Any:
        """The library's complaint quotes the answer for each fault, which no budget allows for."""
        if isinstance(error, ModelRetry):
            raise error
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'The answer'}: {fault['msg']}."
            for fault in error.errors()[:_MOST_FAULTS]
        )
        raise ModelRetry(" ".join(faults))

    async def process_history(
        self, ctx: RunContext[_Asking], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        question, *rest = messages
        if rest and (shorter := ctx.deps.prompt.retry_content):
            question = ModelRequest.user_text_prompt(shorter())
        # Some servers refuse an empty turn, so after an empty reply the question is only repeated.
        return [question, *rest] if rest and text_of(rest[0]).strip() else [question]
