"""Explain, given the address of a pull request."""

import pytest

from tests.support.projects import edited, propose, reference
from tests.support.reading import EXPLAINED, noise, worst_dollars

TOKEN = "ghp_" + "a1" * 18


def test_the_model_gets_its_words_its_failing_checks_and_its_change(project, gofer, model):
    number = propose(project, "topic", edited(line_9="pay(twice)"))
    project.status("topic", "unit", "failure", "2 tests failed")
    gofer("repo", "add", project.url)
    model.will({"explanation": "See app.py:9.", "fix": ""})

    ran = gofer("explain", f"{project.url}/pull/{number}")

    [request] = model.requests
    assert all(it in request.text for it in ("> Work on topic", "> unit: 2 tests", "9 +pay(twice)"))
    assert f"Read {reference(project, number)} against main in api (1 file, +1 −1)" in ran.err
    assert "Unchecked" not in ran.err


def test_a_huge_one_keeps_to_the_cent_with_a_share_for_each_part(on_github, gofer, model):
    big = "".join(f"value_{number} = {number}\n" for number in range(5000))
    number = propose(on_github, "topic", edited(line_9="pay(twice)") | {"big.py": big})
    on_github.numbered(number)["body"] = "Refunds were short.\n" * 3000
    error = 'Traceback (most recent call last):\n  File "app.py", line 9\nNameError: twice\n'
    on_github.run("topic", {"unit": "failure"}, noise(5000) + error, event="pull_request")
    gofer("repo", "add", on_github.url)
    model.handler = lambda request: EXPLAINED

    ran = gofer("explain", "--json", f"{on_github.url}/pull/{number}")

    text = model.requests[0].text
    parts = ("> Refunds were short.", "failing:\n> unit", "9 +pay(twice)", "NameError: twice")
    assert all(part in text for part in parts) and ">9 pay(twice)" in text
    assert worst_dollars(model.requests) < 0.01
    assert "of 5,002 changed lines" in ran.json["unread"]["what"]
    assert "the end of its description" in ran.json["unread"]["what"]
    gofer("explain", "--thorough", f"#{number}")
    assert len(model.requests[1].text) > 2 * len(text)


def test_guarded_files_and_secrets_stay_out(on_github, gofer, model, set_env):
    set_env(GOFER_DENY="read_file(api/hr)")
    number = propose(on_github, "topic", {"hr/pay": "salaries\n", ".env": "COLOUR=mauve\n"})
    on_github.numbered(number)["body"] = f"Use {TOKEN}."
    gofer("repo", "add", on_github.url)
    model.will(EXPLAINED)

    gofer("explain", f"{on_github.url}/pull/{number}")

    assert not any(word in model.requests[0].text for word in ("salaries", "mauve", TOKEN))


@pytest.mark.parametrize(
    ("address", "error"),
    [("payroll/pull/1", "not of a repository that is visible"), ("api/pull/9", "Check the")],
)
def test_one_that_is_out_of_sight_or_missing_costs_nothing(
    on_github, forge, gofer, model, address, error
):
    propose(forge.host("acme/payroll"), "topic")
    gofer("repo", "add", on_github.url)

    ran = gofer("explain", f"{forge.url}/acme/{address}")

    assert error in ran.err and model.requests == []
    assert not any("payroll" in request.path for request in forge.seen)
