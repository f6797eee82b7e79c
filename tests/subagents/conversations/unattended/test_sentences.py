import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.conversations.unattended.sentences import first_sentences


@pytest.mark.parametrize(
    "first",
    [
        "I changed utils.py and bumped it to v1.2.3.",
        "Use a cache, e.g. Redis, i.e. Not a file.",
        "Dr. Who vs. Mr. Nobody took 3.5 s.",
        "See https://example.com/a.b?c=d.e!f for more.",
        "Call `a. B()` or ``x`. Y`` first.",
        "It reads logs, traces etc. before it answers.",
        "It is in the U.S. data set, No. 5.",
        "Run pip install -e . before the tests.",
        "Wait... it works!",
        'It asked "why?" and went on.',
        'It said "done."',
        "**All done.**",
        "Is it plan A?",
        "The answer is no.",
        "The port is 8080.",
        "It is in main.c.",
        "Run this:\n```python\nprint('One. Two.')\n\nx = 1. \n```",
        "Run this:\n\n~~~\nOne. Two.\n~~~",
        "## Result. Of it\n\nIt works.",
        "Two things:\n1. The first is here.",
        "A line that is\nwrapped goes on.",
        "यह पूरा हुआ।",
    ],
)
def test_the_first_sentence_ends_where_a_reader_would_end_it(first):
    assert first_sentences(f"{first}\nThe next one. And a third.", 1) == first
    if first[-1] not in "`~":
        assert first_sentences(f"{first} The next one. And a third.", 2) == f"{first} The next one."


def test_a_wide_full_stop_needs_no_space():
    assert (
        first_sentences("完了しました。「はい。」次です！最後。", 2) == "完了しました。「はい。」"
    )


def test_a_sentence_may_start_with_a_file_name():
    assert first_sentences("Fixed it. utils.py is shorter.", 1) == "Fixed it."


def test_paragraphs_and_list_items_need_no_full_stop():
    text = "Done\n\n- one\n- two\n- three"
    assert [first_sentences(text, n) for n in (1, 2, 9)] == ["Done", "Done\n\n- one", text]


def test_a_block_that_opens_the_answer_or_never_closes_is_kept_whole():
    assert first_sentences("```\na. B\n```\nThat is it. More.", 1) == "```\na. B\n```\nThat is it."
    assert first_sentences("Look:\n```\nOne. Two.", 1) == "Look:\n```\nOne. Two."


@given(st.text("aB1 .!。`~#-\n:", max_size=60), st.integers(1, 3))
def test_a_summary_is_the_start_of_a_longer_one_and_never_empty(text, number):
    short, longer = first_sentences(text, number), first_sentences(text, number + 1)
    assert text.strip().startswith(longer) and longer.startswith(short)
    assert bool(short) == bool(text.strip())
