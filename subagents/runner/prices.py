"""The prices and context sizes of models, from the genai-prices table."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from subagents.settings.model_names import ModelName

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


class ModelPrice(NamedTuple):
    """The dollars that one input token and one output token cost, and the context size."""

    input: float
    output: float
    # The context size in tokens, where it is published.
    window: int | None = None


def price(model: ModelName, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
    """Return a call's cost in dollars, or None for a model with no published price.

    `cached` takes `cache_read_tokens` and `cache_write_tokens`, which `input_tokens` includes.
    """
    calculation = _calculate(
        model, input_tokens=input_tokens, output_tokens=output_tokens, **cached
    )
    return float(calculation.total_price) if calculation else None


@lru_cache(maxsize=64)
def price_per_token(model: ModelName) -> ModelPrice | None:
    """Return the model's price per token, or None if none is published."""
    calculation = _calculate(model, input_tokens=1, output_tokens=1)
    if calculation is None:
        return None
    return ModelPrice(
        input=float(calculation.input_price),
        output=float(calculation.output_price),
        window=calculation.model.context_window,
    )


def _calculate(model: ModelName, **tokens: int) -> "PriceCalculation | None":
    """Price the token counts with genai-prices, or return None if it does not know the model."""
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(**tokens), model.name, provider_id=model.provider)
    except (LookupError, ValueError):
        return None
