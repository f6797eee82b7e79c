"""What `edit_file` does with several places, several edits, and text that it cannot find."""

import pytest

from tests.support.reading import TOKEN
from tests.support.tools import Person, run_with

CODE = """\
import math


def total(items):
    amount = sum(item.price for item in items)
    return round(amount, 2)


def tax(amount):
    return round(amount, 2) * RATE
"""


@pytest.fixture
def file(workspace):
    (workspace / "shop.py").write_text(CODE)
    return workspace / "shop.py"


@pytest.fixture
def edit(file, new_context):
    async def call(**arguments):
        async with run_with(await new_context(), approver=call.person) as agent:
            return await agent.call("edit_file", path="shop.py", **arguments)

    call.person = Person()
    return call


async def test_a_repeated_text_is_placed_and_can_be_replaced_everywhere(edit, file):
    refused = await edit(old="round(", new="floor(")
    assert "on lines 6, 10." in refused.text and "replace_all" in refused.text

    await edit(old="round(", new="round(\\1", replace_all=True)
    assert file.read_text() == CODE.replace("round(", "round(\\1")


async def test_several_edits_are_made_in_order_with_one_approval(edit, file):
    edits = [
        {"old": "import math\n", "new": ""},
        {"old": "amount", "new": "cents", "replace_all": True},
        {"old": "tax(cents)", "new": "vat(cents)"},
    ]

    await edit(edits=edits)

    [asked] = edit.person.asked
    assert "-import math" in asked.detail and "+def vat(cents)" in asked.detail
    assert file.read_text() == CODE[12:].replace("amount", "cents").replace("tax", "vat")


@pytest.mark.parametrize(
    ("old", "said"),
    [("absent", "not in the file."), ("math", "after the edits before it"), ("round", "6, 10")],
)
async def test_if_one_edit_fails_none_is_made_and_nobody_is_asked(edit, file, old, said):
    result = await edit(edits=[{"old": "math", "new": "os"}, {"old": old, "new": "x"}])

    assert result.text.startswith("Edit 2 of 2 failed, so none was made.") and said in result.text
    assert (file.read_text(), edit.person.asked) == (CODE, [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "Give `old` and `new`"),
        ({"old": "math"}, "Give `old` and `new`"),
        ({"old": "", "new": "x"}, "`old` is empty"),
        ({"edits": [{"old": "math"}]}, "edits.0.new: Field required"),
        ({"old": "math", "new": "x" * 1_000_001}, "1,000,000 characters"),
        ({"old": " ", "new": "x" * 1_000_000, "replace_all": True}, "over 16 MB"),
    ],
)
async def test_a_bad_edit_is_explained(edit, file, arguments, said):
    assert said in (await edit(**arguments)).text
    assert file.read_text() == CODE


@pytest.mark.parametrize(
    "old",
    [
        "def total(items):\n\tamount = sum(item.price for item in items)",
        "4\tdef total(items):\n5\t    amount = sum(item.price for item in items)",
        "def total(items):\n    amount = sum(i.price for i in items)\n",
        "item.cost for item",
    ],
)
async def test_a_near_miss_is_answered_with_the_lines_that_were_meant(edit, old):
    result = await edit(old=old, new="x")

    assert "\n4\tdef total(items):\n5\t    amount = sum(item.price for" in result.text
    assert "tax" not in result.text


async def test_text_that_is_like_nothing_gets_no_guess(edit):
    assert (await edit(old="SELECT * FROM users", new="x")).text.endswith("without line numbers.")


async def test_the_closest_lines_show_no_secret_even_after_an_edit_disguised_it(edit, file):
    file.write_text(f"key = '{TOKEN}'\nport = 1\n")

    result = await edit(edits=[{"old": "ghp_", "new": ""}, {"old": "port = 2", "new": ""}])

    assert result.text.endswith("\n1\tkey = '[redacted]'\n2\tport = 1")


@pytest.mark.parametrize(
    "rule", [{"GOFER_ASK": "read_file(shop.py)"}, {"GOFER_DENIED_TOOLS": "read_file"}]
)
async def test_the_closest_lines_are_shown_only_to_who_may_read_them(edit, set_env, rule):
    set_env(**rule)

    result = await edit(old="item.cost for item", new="x")

    assert result.status != "ok" and "price" not in result.text
