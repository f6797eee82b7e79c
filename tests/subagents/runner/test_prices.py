import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from subagents.runner.prices import price
from subagents.settings.model_names import ModelName


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize(
    ("sent", "written", "cached"), [(1234, 56, 0), (10**6, 9, 0), (900, 9, 800)]
)
def test_every_price_is_the_librarys(provider, sent, written, cached):
    usage = Usage(input_tokens=sent, output_tokens=written, cache_read_tokens=cached)
    ours, theirs = {}, {}
    for model in next(one.models for one in providers if one.id == provider):
        name = ModelName(provider, model.id)
        ours[model.id] = price(name, sent, written, cache_read_tokens=cached)
        try:
            theirs[model.id] = float(calc_price(usage, model.id, provider_id=provider).total_price)
        except (LookupError, ValueError):
            theirs[model.id] = None

    assert ours == theirs
    assert len(set(ours.values())) > 5
