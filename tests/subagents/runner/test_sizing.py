import base64
import random
from dataclasses import dataclass, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.runner import sizing as budget
from subagents.runner.allowance import allowance_of
from subagents.runner.prompt import Image, Prompt


@dataclass
class Answer:
    text: str


PROMPT = Prompt(instructions="Be brief.", content="", output=Answer, max_tokens=300)


@pytest.fixture
def allowance(model, new_context, set_env):
    set_env(**model.settings("openai"))

    async def on(name=None):
        async with replace(await new_context(), model=name).step("errand") as step:
            return await allowance_of(step)

    return on


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("name", ["claude-haiku-4-5", "gpt-4o-mini"])
async def test_a_prompt_filled_to_its_room_costs_just_under_a_cent(allowance, name, retries):
    prompt, cent = replace(PROMPT, retries=retries), await allowance(name)

    for unit in ("some words ", "漢字", "🙂", "a1+/Zq", "\n"):
        full = replace(prompt, content=budget.start_of(unit * 99_000, cent.room_in(prompt)))

        assert 0.009 < cent.most_dollars(full) < 0.01
        assert cent.retry_if_affordable(full).retries == retries


async def test_room_follows_the_price_and_the_context_size(allowance):
    names = (
        "claude-haiku-4-5",
        "gpt-4o-mini",
        "gpt-3.5-turbo",
        "claude-sonnet-5-5",
        "openai:qwen3",
    )
    once = replace(PROMPT, retries=0)

    haiku, cheap, small, dear, unpriced = [(await allowance(name)).room_in(once) for name in names]

    assert cheap > 8 * haiku
    assert haiku < small < 16_385 - once.max_tokens
    assert dear == unpriced == haiku


async def test_an_image_takes_room(allowance):
    with_image, cent = replace(PROMPT, images=(Image(b"", "image/png"),)), await allowance()

    assert cent.room_in(PROMPT) - cent.room_in(with_image) == pytest.approx(1600, abs=1)


def test_base64_counts_as_denser_than_prose():
    encoded = base64.b64encode(random.Random(1).randbytes(3000)).decode()

    assert budget.count_tokens(encoded) > len(encoded) / 2


@given(st.text(st.sampled_from("ab 9\n漢🙂"), max_size=400), st.integers(5, 60))
def test_parts_fit_and_lose_nothing(text, tokens):
    parts = list(budget.parts_of(text, tokens))

    assert "".join(parts) == text
    assert all(budget.count_tokens(part) <= tokens for part in parts)


@pytest.mark.parametrize(("text", "tokens"), [("a1 B2 c3", 6), ("x.y(Zz)", 6), ("a1.b2.12345", 8)])
def test_pieces_are_short_runs_of_one_class(text, tokens):
    assert budget.count_tokens(text) == tokens
