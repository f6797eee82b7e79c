"""What tokens cost, and how many a model takes."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from subagents.settings.model_names import ModelName

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


class ModelPrice(NamedTuple):
    # Dollars for one token.
    input: float
    output: float
    # The context size in tokens, where it is published.
    window: int | None = None


def price(model: ModelName, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
    """Dollars, or None for a model with no published price. Cached tokens count as input too."""
    found = _calculate(model, input_tokens=input_tokens, output_tokens=output_tokens, **cached)
    return float(found.total_price) if found else None


@lru_cache(maxsize=64)
def tariff_of(model: ModelName) -> ModelPrice | None:
    found = _calculate(model, input_tokens=1, output_tokens=1)
    if found:
        prices = float(found.input_price), float(found.output_price)
        return ModelPrice(*prices, found.model.context_window)
    return None


def _calculate(model: ModelName, **tokens: int) -> "PriceCalculation | None":
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(**tokens), model.name, provider_id=model.provider)
    except (LookupError, ValueError):
        return None
