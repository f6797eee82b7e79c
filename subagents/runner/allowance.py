"""How much a model may be sent, so that a call costs under a cent whatever its input."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from subagents.base.imports import import_heavy
from subagents.core.context import BaseContext
from subagents.runner.prices import ModelPrice, tariff_of
from subagents.runner.prompt import Prompt
from subagents.runner.sizing import fitting, prompt_tokens
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local

T = TypeVar("T")

CENT = 0.0099
# However cheap the model. Past this some charge more, and the wait grows.
MOST_CALL_TOKENS = 100_000
# Haiku 4.5's. A dearer model, or one with no price, reads as much: a cent would buy it nothing.
USUAL = ModelPrice(1e-6, 5e-6)
_COMPLAINT_TOKENS = 200


@dataclass(frozen=True)
class Allowance:
    context: BaseContext
    # What the model charges, as far as that is known.
    real: ModelPrice = USUAL
    dollars: float = CENT

    @property
    def tariff(self) -> ModelPrice:
        """What prompts are sized by."""
        is_cheaper = self.real.input <= USUAL.input and self.real.output <= USUAL.output
        return self.real if is_cheaper else USUAL

    def most_dollars(self, prompt: Prompt[Any]) -> float:
        """The most of the allowance that asking can take."""
        return _most_dollars(prompt, self.tariff)

    def real_dollars(self, prompt: Prompt[Any]) -> float:
        return _most_dollars(prompt, self.real)

    def renewed(self) -> Self:
        return replace(self, dollars=CENT)

    def less(self, dollars: float) -> Self:
        return replace(self, dollars=self.dollars - dollars)

    def room_in(self, prompt: Prompt[Any]) -> int:
        """How many more tokens of content `prompt` may carry. Count them after redaction."""
        left = (self.dollars - self.most_dollars(prompt)) / (1 + prompt.retries)
        window = min(self.tariff.window or MOST_CALL_TOKENS, MOST_CALL_TOKENS)
        tokens = min(
            int(left / self.tariff.input), window - prompt_tokens(prompt) - prompt.max_tokens
        )
        return fitting(self.context, prompt, max(0, tokens))

    def retry_if_affordable(self, prompt: Prompt[T]) -> Prompt[T]:
        """For a prompt that was filled with `retries=0`: its retry back, if there is money left."""
        patient = replace(prompt, retries=1)
        return patient if self.most_dollars(patient) <= self.dollars else prompt


async def allowance_of(context: BaseContext) -> Allowance:
    """The step's cent, less its calls so far, such as one that picked the repository."""
    model = context.model_names()[0]
    usage = context.span.usage
    own = None if is_local(context.settings, model) else await asyncio.to_thread(_load, model)
    whole = Allowance(context, own if own and own.input else USUAL)
    tariff = whole.tariff
    return whole.less(usage.input_tokens * tariff.input + usage.output_tokens * tariff.output)


def _most_dollars(prompt: Prompt[Any], tariff: ModelPrice) -> float:
    """A retry sends it all again, with the first answer."""
    calls = 1 + prompt.retries
    sent = calls * prompt_tokens(prompt) + prompt.retries * (prompt.max_tokens + _COMPLAINT_TOKENS)
    return sent * tariff.input + calls * prompt.max_tokens * tariff.output


def _load(model: ModelName) -> ModelPrice | None:
    import_heavy("genai_prices")
    return tariff_of(model)
