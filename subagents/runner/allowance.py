"""How much a model may be sent, so that a call costs under a cent whatever its input."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from subagents.base.imports import import_heavy
from subagents.core.context import BaseContext
from subagents.runner.prices import ModelPrice, price_per_token
from subagents.runner.prompt import Prompt
from subagents.runner.sizing import prompt_tokens, tokens_that_fit
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local

T = TypeVar("T")

CENT = 0.0099
# No call is larger, however cheap the model. Past this size some charge more, and the wait grows.
MOST_CALL_TOKENS = 100_000
# This is Haiku 4.5's price. A dearer model, or one with no price, is sent as much as Haiku would
# be, because a cent would buy too little of it.
USUAL_PRICE = ModelPrice(1e-6, 5e-6)
# A retry also sends what was wrong with the first answer, in about this many tokens.
_COMPLAINT_TOKENS = 200


@dataclass(frozen=True)
class Allowance:
    """The dollars that a step may still spend, by which it sizes its prompts."""

    context: BaseContext
    # What the model charges, as far as that is known.
    real: ModelPrice = USUAL_PRICE
    dollars: float = CENT

    @property
    def tariff(self) -> ModelPrice:
        """Return the price that prompts are sized by: the model's, unless that tops the usual."""
        is_cheaper = self.real.input <= USUAL_PRICE.input and self.real.output <= USUAL_PRICE.output
        return self.real if is_cheaper else USUAL_PRICE

    def most_dollars(self, prompt: Prompt[Any]) -> float:
        """Return the most of this allowance that `prompt` can use up, retries included."""
        return _most_dollars(prompt, self.tariff)

    def real_dollars(self, prompt: Prompt[Any]) -> float:
        """Return the most that `prompt` can cost at the model's own price, retries included."""
        return _most_dollars(prompt, self.real)

    def renewed(self) -> Self:
        """Return this allowance with a whole cent to spend again."""
        return replace(self, dollars=CENT)

    def minus_dollars(self, dollars: float) -> Self:
        """Return this allowance with `dollars` taken off."""
        return replace(self, dollars=self.dollars - dollars)

    def room_in(self, prompt: Prompt[Any]) -> int:
        """Return how many more tokens of content `prompt` may carry, counted after redaction."""
        dollars_per_call = (self.dollars - self.most_dollars(prompt)) / (1 + prompt.retries)
        affordable = int(dollars_per_call / self.tariff.input)
        window = min(self.tariff.window or MOST_CALL_TOKENS, MOST_CALL_TOKENS)
        free_in_window = window - prompt_tokens(prompt) - prompt.max_tokens
        return tokens_that_fit(self.context, prompt, max(0, min(affordable, free_in_window)))

    def retry_if_affordable(self, prompt: Prompt[T]) -> Prompt[T]:
        """Give a prompt that was sized with `retries=0` one retry, if the money allows it."""
        with_retry = replace(prompt, retries=1)
        return with_retry if self.most_dollars(with_retry) <= self.dollars else prompt


async def allowance_of(context: BaseContext) -> Allowance:
    """Return the step's cent, less its calls so far, such as one that picked the repository."""
    model = context.model_names()[0]
    allowance = Allowance(context)
    if not is_local(context.settings, model):
        model_price = await asyncio.to_thread(_load_price, model)
        if model_price and model_price.input:
            allowance = Allowance(context, model_price)
    usage = context.span.usage
    tariff = allowance.tariff
    return allowance.minus_dollars(
        usage.input_tokens * tariff.input + usage.output_tokens * tariff.output
    )


def _most_dollars(prompt: Prompt[Any], tariff: ModelPrice) -> float:
    """Return the most that `prompt` can cost. A retry resends it with the first answer."""
    calls = 1 + prompt.retries
    input_tokens = calls * prompt_tokens(prompt) + prompt.retries * (
        prompt.max_tokens + _COMPLAINT_TOKENS
    )
    return input_tokens * tariff.input + calls * prompt.max_tokens * tariff.output


def _load_price(model: ModelName) -> ModelPrice | None:
    """Import the price table, which is slow, and return the price of `model`."""
    import_heavy("genai_prices")
    return price_per_token(model)
