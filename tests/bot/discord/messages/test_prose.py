import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.discord.messages.answers import MAX_MESSAGES, answer_replies
from bot.discord.messages.markup import MAX_CONTENT, plain, size
from bot.discord.messages.prose import prose
from bot.discord.messages.splitting import split_markup

PIECES = [
    *("\n", "\n\n", " ", "`", "``", "```", "\n```\n", "\n```py\n", "\n~~~\n", "\\", "<", ">", "|"),
    *("@everyone", "@here", "<@123>", "<@&45>", "https://a.example/x", "[a](https://b.example)"),
    *("discord.gg/abc", "\n|a|b|\n|-|-|\n|1|2|\n", "word " * 60, "🙂" * 200, "x" * 900, "\x1b[1m"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def outside_code(message):
    """What Discord would read as markup: it takes escapes, blocks and spans from left to right."""
    return re.sub(r"(?s)\\.|```.*?```|`[^`]+`", " ", message)


@settings(max_examples=400)
@given(texts)
def test_no_message_is_too_long_pings_unfurls_or_leaves_a_block_open(text):
    for message in split_markup(prose(text), 700):
        assert 0 < size(message) <= 700
        assert not re.search(r"@everyone|@here|<@[!&]?\d", message)
        assert sum(line.startswith("```") for line in message.split("\n")) % 2 == 0
        markup = re.sub(r"<https://[^\s<>]+>", "", outside_code(message))
        assert not re.search(r"https://|discord\.gg/|`", markup)


@settings(max_examples=200)
@given(texts)
def test_splitting_loses_nothing(text):
    def letters(markup):
        return re.sub(r"(?m)^```.*|\s", "", markup)

    assert letters("\n".join(split_markup(prose(text), 700))) == letters(prose(text))


def test_a_link_shows_where_it_leads_and_code_is_left_as_it_is():
    text = "See [docs](https://a.example/x), https://b.example/y. Run `curl https://c.example`."

    assert prose(text) == (
        "See docs (<https://a.example/x>), <https://b.example/y>. Run `curl https://c.example`."
    )


def test_a_table_becomes_a_list():
    table = "| File | Risk | Why |\n|:--|---|--:|\n| a.py | high | no test |\n| b.py | low | |"

    assert prose(table) == "- **a.py**\n  - Risk: high\n  - Why: no test\n- **b.py**\n  - Risk: low"


def test_a_block_is_moved_whole_if_it_can_be_and_reopened_if_not():
    block = "```py\n" + "x = 1\n" * 100 + "```"

    assert split_markup("word " * 300 + "\n" + block)[1] == block
    first, second = split_markup("```py\n" + "x = 1\n" * 400 + "```")
    assert first.endswith("x = 1\n```")
    assert second.startswith("```py\nx = 1")


def test_a_very_long_answer_becomes_its_opening_and_a_file():
    text = "A sentence.\n\n" * (MAX_CONTENT * MAX_MESSAGES // 10)

    [reply] = answer_replies(prose(text), ["-# footer"], original=text)

    assert reply.content.startswith("A sentence.")
    assert reply.content.endswith("in the file.\n-# footer")
    assert reply.files == {"answer.md": text}


@pytest.mark.parametrize(
    "code",
    ["__init__.py", "_private_", "f(*args, **kwargs)", "a*b*c", "src/**/*.py", "a || b || c"],
)
def test_code_outside_backticks_is_not_taken_for_markup(code):
    markup = prose(f"See {code} here.")

    assert re.sub(r"\\(.)", r"\1", markup) == f"See {code} here."
    assert not re.search(r"[_*|]", outside_code(markup))


def test_emphasis_lists_and_plain_names_stay_as_they_are():
    text = "* **Bold** and *slanted*, `__init__` and snake_case"

    assert prose(text) == text
    assert prose("**__init__**") == r"**\_\_init\_\_**"
    assert plain("logo@2x.png") == "logo@2x.png"
