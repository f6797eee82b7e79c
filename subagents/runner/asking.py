"""Getting one typed, checked answer out of a model."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from pydantic_ai import Agent, BinaryContent, ModelRetry, RunContext
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelMessage, ModelRequest

from subagents.errors import ModelError
from subagents.runner.gate import Gate
from subagents.runner.prompt import Prompt, Rejected

T = TypeVar("T")


@dataclass
class _Question:
    prompt: Prompt[Any]
    # What was wrong with the last answer.
    problem: str = "empty, or not in the form asked for"


async def ask_model(gate: Gate, prompt: Prompt[T]) -> T:
    question = _Question(prompt)
    output: type = prompt.output
    agent = _agent(output, prompt.retries, bool(prompt.retry_content))
    images = [BinaryContent(image.data, media_type=image.media_type) for image in prompt.images]
    try:
        result = await agent.run(
            [prompt.content, *images] if images else prompt.content,
            model=gate,
            instructions=prompt.instructions,
            deps=question,
            model_settings={"max_tokens": prompt.max_tokens},
        )
    except AgentRunError:
        raise ModelError(
            f"{gate.answering.name} gave no usable answer ({question.problem}); "
            "try again or choose another model."
        ) from None
    answer: T = result.output
    return answer


@lru_cache(maxsize=64)
def _agent(output: type, retries: int, abridges: bool) -> Agent[_Question, Any]:
    """Kept, since building its schema takes longer than a request to a local server."""
    agent: Agent[_Question, Any] = Agent(
        name="errand",
        output_type=output,
        deps_type=_Question,
        retries=retries,
        capabilities=[ProcessHistory(_abridge)] if abridges else [],
    )
    agent.output_validator(_check)
    return agent


async def _check(run: RunContext[_Question], answer: Any) -> Any:
    try:
        run.deps.prompt.check(answer)
    except Rejected as rejection:
        run.deps.problem = str(rejection).rstrip(".")
        raise ModelRetry(str(rejection)) from None
    return answer


async def _abridge(run: RunContext[_Question], messages: list[ModelMessage]) -> list[ModelMessage]:
    if len(messages) == 1:
        return messages
    return [ModelRequest.user_text_prompt(run.deps.prompt.retry_content or ""), *messages[1:]]
