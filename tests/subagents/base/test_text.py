"""Long text is handled in pieces, and where they are cut must not show."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.base.text import (
    PIECE,
    Lines,
    decode,
    estimate_tokens,
    printable,
    split_into_pieces,
    strip_colours,
)


@given(st.text("a\n\r🚀"))
def test_lines_are_those_of_a_split(text):
    assert list(Lines(text)) == text.split("\n")


def test_pieces_are_short_and_keep_ordinary_lines_whole():
    text = "x" * 5 * PIECE + "\n" + "an ordinary line\n" * PIECE

    pieces = list(split_into_pieces(text))

    assert "".join(pieces) == text
    assert max(map(len, pieces)) <= 2 * PIECE
    assert all(piece.endswith("\n") for piece in pieces if "ordinary" in piece)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_no_character_or_line_end_is_cut_in_two(encoding):
    assert decode(("abcde漢🚀\r\n" * PIECE).encode(encoding)) == "abcde漢🚀\n" * PIECE


def test_a_file_that_ends_inside_a_character_says_so():
    assert decode("a漢".encode()[:-1]) == "a\ufffd"


@pytest.mark.parametrize("unit", ["\x1b[31ma\x1b[0m", "\x1b]8;;https://example.com\x1b\\a"])
def test_no_escape_sequence_is_cut_in_two(unit):
    assert strip_colours(unit * PIECE) == "a" * PIECE


def test_controls_are_spelt_out_to_the_end():
    assert printable("ab\x07" * PIECE) == "ab\\x07" * PIECE


@pytest.mark.parametrize(
    ("text", "tokens_a_character"), [("การสร้างล้มเหลว", 1.69), ("建置失敗請重試", 1.30)]
)
def test_the_estimate_covers_the_measured_cost_of_thai_and_chinese(text, tokens_a_character):
    assert estimate_tokens(text * 100) >= tokens_a_character * len(text * 100)
