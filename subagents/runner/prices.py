"""What tokens cost."""

from subagents.settings.model_names import ModelName


def price(model: ModelName, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
    """Dollars, or None for a model with no published price. Cached tokens count as input too."""
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, **cached)
    try:
        return float(calc_price(usage, model.name, provider_id=model.provider).total_price)
    except (LookupError, ValueError):
        return None
