"""What tokens cost."""

from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from subagents.runner.models import ModelName

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def price(
    model: ModelName,
    input_tokens: int,
    output_tokens: int,
    *,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
) -> float | None:
    """Dollars, or None for a model with no published price. Cached tokens count as input too."""
    rates = _flat_rates(model, datetime.now(UTC).date())
    if rates and not (cache_read_tokens or cache_write_tokens):
        return float((input_tokens * rates[0] + output_tokens * rates[1]) / 1_000_000)
    found = _calculate(
        model,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_read_tokens,
        cache_write_tokens=cache_write_tokens,
    )
    return float(found.total_price) if found else None


@lru_cache(maxsize=64)
def _flat_rates(model: ModelName, day: date) -> tuple[Decimal, Decimal] | None:
    """For a million tokens in and out, where that is all there is to the price on that day.

    An errand needs three prices, and the library takes half a millisecond over each.
    """
    if (found := _calculate(model, input_tokens=1, output_tokens=1)) is None:
        return None
    read, written = found.model_price.input_mtok, found.model_price.output_mtok
    if isinstance(read, Decimal) and isinstance(written, Decimal):
        return (read, written) if found.total_price * 1_000_000 == read + written else None
    return None


def _calculate(model: ModelName, **tokens: int) -> "PriceCalculation | None":
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(**tokens), model.name, provider_id=model.provider)
    except (LookupError, ValueError):
        return None
