import base64
import random
from dataclasses import dataclass, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.runner import sizing as budget
from subagents.runner.prompt import Image, Prompt


@dataclass
class Answer:
    text: str


PROMPT = Prompt(instructions="Be brief.", content="", output=Answer, max_tokens=300)


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("unit", ["some words ", "漢字", "🙂", "a1+/Zq", "\n"])
def test_a_prompt_filled_to_its_room_costs_just_under_a_cent(unit, retries):
    prompt = replace(PROMPT, retries=retries)

    full = replace(prompt, content=budget.start_of(unit * 50_000, budget.room_in(prompt)))

    assert 0.009 < budget.most_dollars(full) < 0.01
    assert budget.retry_if_affordable(full).retries == retries


def test_an_image_takes_room():
    with_image = replace(PROMPT, images=(Image(b"", "image/png"),))

    assert budget.room_in(PROMPT) - budget.room_in(with_image) == pytest.approx(1600, abs=1)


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
