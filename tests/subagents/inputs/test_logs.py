import base64
import random
from itertools import islice, product
from string import ascii_lowercase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.base.text import PIECE
from subagents.inputs.logs import Log, failing_lines
from subagents.inputs.logs.signs import SIGNS, find_sign
from subagents.runner.sizing import count_tokens
from subagents.secrets.redaction import Redactor
from tests.support.reading import TOKEN, TRACEBACK, noise


def excerpt(text, tokens=2000):
    return Log(text, Redactor()).excerpt(tokens)


@pytest.mark.parametrize(
    "error",
    [
        TRACEBACK,
        "panic: index out of range\n\ngoroutine 1 [running]:\nmain.f()\n\t/x/main.go:5 +0x1d\n",
        "error[E0308]: mismatched types\n --> src/main.rs:2:5\n",
        'Exception in thread "main" java.lang.IllegalStateException\n\tat a.B.c(B.java:1)\n',
        "##[error]Process completed with exit code 2.\n",
        "npm ERR! code ERESOLVE\n",
        "bash: line 3: out.xml: No space left on device\n",
        "connect to db: connection refused\n",
    ],
)
def test_the_error_is_kept_from_among_lines_that_only_sound_like_one(error):
    decoys = "".join(f"built error_page_{n}.js with 0 errors, failed=0\n" for n in range(2000))

    assert error in excerpt(decoys + noise(3000) + error + noise(3000) + decoys).text


def test_a_repeated_error_does_not_crowd_out_a_single_one():
    flood = "".join(f"ERROR retry {n} timed out\n" for n in range(3000))

    assert "ERROR disk is full" in excerpt(flood + "ERROR disk is full\n" + flood).text


def test_a_deep_trace_keeps_both_ends():
    frames = "".join(f'  File "a.py", line {n}, in f\n    f()\n' for n in range(500))
    trace = f"Traceback (most recent call last):\n{frames}RecursionError: too deep\n"

    text = excerpt(trace + noise(3000)).text

    assert all(part in text for part in ("line 0,", "line 499,", "RecursionError", "left out]"))


@pytest.mark.parametrize("error", ["TypeError: no", "ERROR no", "connection refused"])
def test_the_error_is_found_in_one_endless_line(error):
    found = excerpt("x y " * 50_000 + f"{error} {TOKEN} " + "z " * 50_000)

    assert f"{error} [redacted]" in found.text
    assert found.left_out == "parts of long lines"


@given(
    st.lists(st.sampled_from(["", "ok", "  at x", "Error: a", "FAIL b", "漢" * 300]), max_size=300),
    st.integers(100, 900),
)
def test_an_excerpt_fits_and_says_when_it_is_not_whole(lines, tokens):
    text = "\n".join(lines)

    found = excerpt(text, tokens)

    assert count_tokens(found.text) <= tokens
    assert found.left_out or found.text.rstrip("\n") == text.rstrip("\n")


@pytest.mark.parametrize("at", [PIECE - 3, PIECE, 5 * PIECE + 7])
def test_an_error_deep_in_a_huge_line_is_quoted_and_a_later_one_too(at):
    line = "." * at + "KeyError: 'price'" + "." * 3 * PIECE

    text = excerpt(f"{line}\n{noise(5000)}ERROR disk is full\n{noise(5000)}").text

    assert "KeyError: 'price'" in text
    assert "ERROR disk is full" in text


def test_the_end_of_a_piece_is_not_taken_for_the_end_of_the_line():
    line = "." * (PIECE + 395) + "ErrorPage" + "." * PIECE + "KeyError: 'price'"

    assert "KeyError: 'price'" in excerpt(line).text


JEST = """\
  ● cart › adds up

    expect(received).toBe(expected)

    Expected: 1100
    Received: 1099

      at Object.<anonymous> (cart.test.js:3:17)
"""
SEGFAULT = """\
Fatal Python error: Segmentation fault

Current thread 0x00007f (most recent call first):
  File "sort.py", line 12 in argsort
  File "test_sort.py", line 3 in test_dates
"""
SANITIZER = """\
==7==ERROR: AddressSanitizer: SEGV on unknown address
==7==The signal is caused by a READ memory access.
==7==Hint: address points to the zero page.
    #0 0x5617 in main c.c:1
"""


def names(number):
    return ["".join(letters) for letters in islice(product(ascii_lowercase, repeat=3), number)]


@pytest.mark.parametrize("block", [JEST, SEGFAULT, SANITIZER, TRACEBACK.replace(" ", "\xa0")])
def test_a_block_in_the_middle_of_a_stamped_log_is_sent_whole(block):
    chatter = "".join(f"compiled {name}\n" for name in names(2000))
    lines = (chatter + block + chatter).splitlines(keepends=True)

    text = excerpt("".join(f"2026-03-01T10:00:00.0000000Z {line}" for line in lines)).text

    assert block in text
    assert "2026" not in text


def test_one_failed_test_is_found_among_passing_ones_that_each_log_an_error():
    passing = [
        f"=== RUN   Test{name}\n    a_test.go:9: ERROR failed to load {name}: error: no {name}\n"
        f"--- PASS: Test{name} (0.00s)\n"
        for name in names(3000)
    ]
    steps = "".join(f"    b_test.go:5: step {name}\n" for name in names(8))
    failing = f"=== RUN   TestSum\n    b_test.go:4: got 1, want 2\n{steps}--- FAIL: TestSum (0s)\n"

    assert failing in excerpt("".join([*passing[:1500], failing, *passing[1500:], "FAIL\n"])).text


def test_the_failing_steps_end_is_kept_although_it_names_no_error_and_much_follows():
    end = "src/a.js is not formatted\n##[error]Process completed with exit code 1.\n"
    after = "".join(f"Error: cannot upload {name}\n" for name in names(3000))

    assert end in excerpt(noise(3000) + end + after).text


def test_repeats_are_counted_and_leave_room_for_what_came_before():
    flood = "".join(f"ERROR retry {n} timed out\n" for n in range(3000))

    text = excerpt(f"{noise(3000)}using the old address\n{flood}").text

    assert "using the old address\nERROR retry 0 timed out [and 2,999 more like it]" in text


@pytest.mark.parametrize("room", [{"tokens": 90}, {"tokens": 600}, {"most_characters": 400}])
def test_an_installers_failure_keeps_its_cause_at_the_end_of_a_long_line(room):
    chatter = [f"Downloading {'abcdefghij'[n % 10] * (n % 7 + 1)}-package" for n in range(400)]
    failure = [
        "error: Failed to prepare distributions",
        "  ├─▶ Request failed after 3 retries",
        "  ╰─▶ client error (Connect) while sending a request for the index of the package at "
        "https://pypi.org/simple/attrs/: invalid peer certificate: UnknownIssuer",
    ]

    shown = failing_lines("\n".join(["Using CPython", *chatter, *failure]), Redactor(), **room)

    assert shown.endswith("invalid peer certificate: UnknownIssuer")
    assert "Using CPython" not in shown
    assert len(shown) <= room.get("most_characters", 3000)


@pytest.mark.parametrize("tokens", [300, 3000])
@pytest.mark.parametrize("line_end", [" ", "\\n"])
def test_a_log_of_one_line_gives_its_error_without_the_secrets_beside_it(line_end, tokens):
    body = base64.b64encode(random.Random(0).randbytes(2400)).decode()
    rows = [body[start : start + 64] for start in range(0, len(body), 64)]
    key = "\n".join(["-----BEGIN PRIVATE" + " KEY-----", *rows, "-----END PRIVATE" + " KEY-----\n"])
    log = f"retry failed\n{noise(4000)}{key * 6}KeyError: 'sum' with {TOKEN}\n{key}{noise(4000)}"

    text = excerpt(log.replace("\n", line_end), tokens).text

    assert "KeyError: 'sum' with [redacted]" in text
    assert not [row for row in rows if row[:16] in text]


@pytest.mark.parametrize(
    "error",
    ["Segmentation fault", "SIGABRT", f"Assertion {'x' * 200}failed", "level=error", "timed out"],
)
def test_a_sign_is_found_wherever_it_lies_in_a_long_line(error):
    sign = next(sign for sign in SIGNS if sign.search(error))
    for position in (1, 230, 5000, *range(PIECE - 24, PIECE + 24, 4), PIECE + 225):
        line = f"{'İ' * (position - 1)} {error} {'.' * 500} refused"

        match = find_sign(line)

        assert (match.re, match.start()) == (sign, position)


def test_the_end_of_a_search_is_not_taken_for_the_end_of_a_long_line():
    for gap in range(200, 230):
        assert find_sign(f"default{' ' * gap}TypeErrors{' ' * 300}") is None


def test_a_long_line_of_secrets_is_never_quoted_up_to_half_of_one():
    for padding in range(0, 41, 5):
        line = f"KeyError: {'.' * padding} " + f"{TOKEN} " * 2000

        assert "ghp_" not in excerpt(line).text
