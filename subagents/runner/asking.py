"""Getting one typed, checked answer out of a model."""

from typing import TypeVar

from pydantic_ai import Agent, BinaryContent, ModelRetry
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelMessage, ModelRequest

from subagents.errors import ModelError
from subagents.runner.gate import Gate
from subagents.runner.prompt import Prompt, Rejected

T = TypeVar("T")


async def ask_model(gate: Gate, prompt: Prompt[T]) -> T:
    async def abridge(messages: list[ModelMessage]) -> list[ModelMessage]:
        if len(messages) == 1:
            return messages
        return [ModelRequest.user_text_prompt(prompt.retry_content or ""), *messages[1:]]

    agent = Agent(
        gate,
        output_type=prompt.output,
        instructions=prompt.instructions,
        retries=prompt.retries,
        capabilities=[ProcessHistory(abridge)] if prompt.retry_content else [],
    )
    problem = "empty, or not in the form asked for"

    @agent.output_validator
    async def check(answer: T) -> T:
        nonlocal problem
        try:
            prompt.check(answer)
        except Rejected as rejection:
            problem = str(rejection).rstrip(".")
            raise ModelRetry(str(rejection)) from None
        return answer

    images = [BinaryContent(image.data, media_type=image.media_type) for image in prompt.images]
    try:
        result = await agent.run(
            [prompt.content, *images] if images else prompt.content,
            model_settings={"max_tokens": prompt.max_tokens},
        )
    except AgentRunError:
        raise ModelError(
            f"{gate.answering.name} gave no usable answer ({problem}); "
            "try again or choose another model."
        ) from None
    return result.output
