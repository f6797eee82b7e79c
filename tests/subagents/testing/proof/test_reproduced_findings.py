"""A finding counts as reproduced only by what its test does on both sides."""

import pytest

from subagents.base.errors import GoferError
from subagents.errands.code_review import ERRAND, ReviewRequest, with_reproductions
from tests.support.mirrors import branch
from tests.support.projects import configure
from tests.support.refunds import APP, with_tests
from tests.support.runners import PYTEST, show_pytest

FAULTY = APP.replace("//", "%") + "def fee(cents):\n    return 1 / cents\n"


def finding(line, message="It takes the remainder."):
    return {"path": "app.py", "line": line, "severity": "high", "message": message}


def written(body, path="test_finding.py"):
    return {"path": path, "source": f"import app, random\ndef test_it():\n    {body}\n"}


@pytest.fixture
def api(sandbox, make_repo, monkeypatch):
    show_pytest(monkeypatch)
    configure(test=PYTEST)
    repo = make_repo("api", {"app.py": APP} | with_tests())
    branch(repo, "work", {"app.py": FAULTY})
    return repo


@pytest.mark.parametrize(
    ("line", "test", "words"),
    [
        (2, written("assert app.refund(6) == 3"), None),
        (4, written("app.fee(0)"), None),
        (2, written("assert app.refund(0) == 0"), "passes with the change"),
        (2, written("assert app.refund(6) == 9"), "without the change either"),
        (2, written("app.refund(6).round()"), "an error of its own"),
        (2, written("import missing"), "an error of its own"),
        (2, written("assert ("), "did not run"),
        (4, written("app.fee; assert False"), "does not run the function"),
        (2, written("assert '//' in open('app.py').read()"), "does not run the function"),
        (2, written("assert False", "app.py"), "must be a test"),
        (2, written("assert False", "../test_out.py"), "must be a test"),
        (2, written("assert False", "conftest.py"), "must be a test"),
        (2, written("assert False", "test_app.py"), "new file"),
    ],
)
def test_only_a_test_that_shows_the_fault_reproduces_it(gofer, model, api, line, test, words):
    model.will({"findings": [finding(line)]}, test, test)

    [found] = gofer("review", "--changes", "work", "--prove", "--json").json["findings"]

    proof = found["proof"]
    assert proof["status"] == ("not_reproduced" if words else "reproduced"), proof
    assert (words or "test_it") in proof["output"] and proof["test"] == test["source"]
    assert api.git("status", "--porcelain") == ""


def test_reproduced_findings_come_first_and_a_poor_test_gets_a_second_try(gofer, model, api):
    findings = [finding(4, "It is slow.") | {"severity": "critical"}, finding(2)]
    tests = [written("assert app.refund(0) == 0"), written("assert app.refund(6) == 3")]
    model.will({"findings": findings}, {"path": "", "source": ""}, *tests)

    ran = gofer("review", "--changes", "work", "--prove")

    assert "The test passes with the change." in model.requests[-1].text
    assert "2 findings: 1 high, 1 critical; 1 reproduced" in ran.out
    assert ran.out.index("high, reproduced") < ran.out.index("critical, not reproduced")
    assert "assert app.refund(6) == 3" in ran.out and "a budget of $0.10" in ran.err


def test_without_a_test_command_no_review_is_paid_for(gofer, model, api):
    configure()

    ran = gofer("review", "--changes", "work", "--prove")

    assert (ran.code, "no test command" in ran.err, model.requests) == (2, True, [])


async def test_a_staged_review_is_not_reproduced_once_other_lines_are_staged(
    model, api, new_context
):
    api.write({"app.py": FAULTY})
    api.git("add", "app.py")
    api.write({"app.py": FAULTY.replace("%", "//")})
    model.will({"findings": [finding(2)]}, {"path": "", "source": ""})
    context = await new_context()
    review = (await ERRAND.run(context, ReviewRequest())).result
    api.git("add", "app.py")

    with pytest.raises(GoferError, match="changed since this review"):
        async with context.step("reproduce") as step:
            await with_reproductions(step, review)
