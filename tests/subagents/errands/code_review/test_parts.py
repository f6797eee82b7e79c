import re

import pytest

from subagents.runner.prices import price
from subagents.settings.model_names import parse_model
from tests.support.model_server import Fail, Say

CLEAN = {"findings": [], "summary": "It adds steps."}


def code(name, lines):
    return "".join(
        f"    {name}_step_{n} = run_checked(order.items[{n}], limit)\n" for n in range(lines)
    )


def modules(number, lines):
    return {f"shop/part_{n:02}.py": code(f"p{n}", lines) for n in range(number)}


def parts(model):
    return [one.text for one in model.requests if "Review the diff" in one.text]


@pytest.fixture(autouse=True)
def no_findings(model):
    model.handler = lambda request: CLEAN


def test_two_thousand_lines_in_thirty_files_are_all_read_for_under_ten_cents(
    gofer, model, make_repo
):
    make_repo("api").stage(files := modules(30, 67))

    document = gofer("review", "--json").json

    sent = {line.partition(" +")[2] for text in parts(model) for line in text.split("\n")}
    most = [
        price(parse_model(one.model), len(one.text) // 3 + 850, one.max_tokens)
        for one in model.requests
    ]
    assert sent >= {line for text in files.values() for line in text.splitlines()}
    assert (document["unread"], document["summary"]) == (None, "It adds steps.")
    assert max(most) < 0.01 and sum(most) < 0.10


def test_quick_is_one_call_and_a_cheaper_model_needs_no_more(gofer, model, make_repo, set_env):
    set_env(**model.settings("openai"))
    make_repo("api").stage(modules(30, 67))

    quick = gofer("review", "--quick", "--json").json
    cheap = gofer("review", "--model", "gpt-4o-mini", "--json").json

    assert (quick["usage"]["model_calls"], "changed lines" in quick["unread"]["what"]) == (1, True)
    assert (cheap["usage"]["model_calls"], cheap["unread"]) == (1, None)
    assert gofer("review", "--quick", "--thorough").code == 2


def test_after_a_push_only_the_changed_part_is_paid_for(gofer, model, make_repo):
    api = make_repo("api")
    api.git("switch", "-qc", "work"), api.commit("Steps", modules(20, 67))
    gofer("review", "--changes", "work")
    first, _ = len(parts(model)), model.requests.clear()
    assert gofer("review", "--changes", "work", "--json").json["usage"]["cached"]

    api.commit("More", {"shop/part_01.py": code("p1", 60), "shop/part_00a.py": code("new", 67)})
    gofer("review", "--changes", "work")

    assert first > 5 and len(parts(model)) <= 2
    assert "## shop/part_19.py" not in "".join(parts(model))


def test_the_riskiest_go_first_and_the_rest_is_named_and_can_be_bought(
    gofer, model, make_repo, set_env
):
    set_env(GOFER_REVIEW_BUDGET=0.02)
    names = ["a_docs/guide.md", "a_tests/test_cart.py", "shop/view.py", "shop/z_login.py"]
    make_repo("api").stage({name: code("x", 200) for name in names})

    ran, document = gofer("review"), gofer("review", "--json").json

    [read] = parts(model)
    assert "## shop/z_login.py" in read
    assert ran.out.endswith("No findings in the part that was read\n")
    assert "600 of 800 changed lines, in shop/view.py, a_tests/test_cart.py" in ran.err
    assert document["unread_files"] == names[2::-1]

    thorough = gofer("review", "--thorough", "--json").json

    assert (thorough["unread"], thorough["usage"]["model_calls"]) == (None, 3)
    assert document["unread"]["model_calls"] == 3


def test_a_file_and_its_test_share_a_part(gofer, model, make_repo):
    files = {f"{at}{name}.py": code(name, 90) for name in "abc" for at in ("src/", "tests/test_")}
    make_repo("api").stage(files)

    gofer("review")

    assert sorted(re.findall(r"## (\S+)\.py", text) for text in parts(model)) == [
        [f"src/{name}", f"tests/test_{name}"] for name in "abc"
    ]


def test_a_part_that_fails_is_named_and_the_others_are_kept(gofer, model, make_repo):
    make_repo("api").stage(modules(3, 200))
    model.handler = lambda it: Fail(400) if "199 +    p1_step" in it.text else CLEAN

    document = gofer("review", "--json").json

    assert document["unread_files"] == ["shop/part_01.py"]
    assert "1 of 3 parts got no answer" in document["notices"][0]
    model.handler = lambda request: CLEAN
    assert gofer("review", "--json").json["usage"]["model_calls"] == 1
    model.handler = lambda request: Fail(400)
    assert gofer("review", "--no-cache").code == 1


@pytest.mark.parametrize("setting", ["GOFER_REVIEW_BUDGET", "GOFER_DAILY_BUDGET"])
def test_a_dearer_stand_in_stops_at_the_limit(gofer, model, make_repo, set_env, setting):
    set_env(**model.settings("openai"), GOFER_SUBAGENT_MODEL="gpt-4o-mini", **{setting: 0.08})
    make_repo("api").stage(modules(4, 2000))
    model.handler = lambda request: (
        Fail(503, headers={"retry-after": "99"})
        if request.provider == "openai"
        else Say(output=CLEAN, tokens=(len(request.text) // 3, 50))
    )

    document = gofer("review", "--json").json

    assert 0.02 < document["usage"]["cost_usd"] < 0.08
    assert document["unread_files"] and setting in " ".join(document["notices"])
