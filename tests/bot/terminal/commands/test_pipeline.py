import shutil

import pytest

from tests.support.model_server import Fail, Say
from tests.support.pipelines import OAUTH, ROOT, Jobs, pipeline_of, write


def test_check_lists_the_problems_as_text_and_as_json(gofer):
    write({"p.yaml": "name: p\ntasks:\n  - name: a\n    after: [b]\n"})
    plain, ran = (
        gofer("pipeline", "check", "p.yaml"),
        gofer("pipeline", "check", "p.yaml", "--json"),
    )

    assert (plain.code, ran.code) == (1, 1)
    assert "p.yaml:3: " in plain.err
    assert [problem["line"] for problem in ran.json["problems"]] == [3, 4]
    assert "2 problems" in ran.json["error"]
    assert gofer("pipeline", "compile", "p.yaml").out == ""


def test_compile_prints_only_the_command(gofer):
    write(OAUTH)
    ran = gofer("pipeline", "compile", "oauth.yaml", "--input", "area=a=b")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.startswith("---\ndescription:")
    assert "providers that a=b uses" in ran.out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["check", "nowhere.yaml"], "nowhere.yaml"),
        (["compile", "oauth.yaml", "--input", "area"], "area=VALUE"),
        (["run", "jobs.yaml"], "needs a model"),
        (["status"], "no run"),
        (["resume", "%"], "no unfinished run"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(gofer, arguments, said):
    write(OAUTH | {"jobs.yaml": pipeline_of({"a": ""})})
    ran = gofer("pipeline", *arguments)
    assert ran.code == 2
    assert said in ran.err


def test_a_failed_run_is_reported_listed_and_resumed(gofer, model, make_repo):
    make_repo("api", {".gofer/pipelines/nightly.yaml": pipeline_of({"a": "", "b": "a"})})
    jobs = Jobs(model, a=Fail(400, "No"))
    ran = gofer("pipeline", "run", "nightly")

    assert ran.code == 1
    assert ran.out.startswith("jobs failed · 1 failed, 1 skipped")
    assert "skipped     b · a failed." in ran.out
    listed = gofer("pipeline", "list", "--json").json
    assert listed["pipelines"] == ["api/nightly"]
    assert f"gofer pipeline resume {listed['runs'][0]['id']}" in ran.err

    jobs.replies.clear()
    assert gofer("pipeline", "resume", "jobs", "--json").json["status"] == "completed"
    assert gofer("pipeline", "status").out.endswith("Found b.\n")


@pytest.mark.parametrize(
    ("example", "inputs", "seen"),
    [
        ("branch-review", [], "Divides by zero\n\nChanged files: api/stats.py"),
        ("release-notes", ["--input", "since=main"], "add averages"),
        ("onboarding-tour", [], "A report."),
    ],
)
def test_each_example_runs(gofer, model, make_repo, example, inputs, seen):
    make_repo("web")
    api = make_repo("api")
    shutil.copytree(ROOT / "examples/pipelines", api.path / ".gofer/pipelines")
    api.commit("Add pipelines")
    api.git("switch", "-c", "averages")
    api.commit("Add averages", {"stats.py": "def mean(x):\n    return sum(x) / len(x)\n"})
    finding = {"path": "stats.py", "line": 2, "severity": "high", "message": "Divides by zero"}
    typed = {"findings": [finding], "type": "feat", "subject": "add averages"}
    model.handler = lambda request: typed if "final_result" in request.tools else Say("A report.")
    ran = gofer("pipeline", "run", example, *inputs, "--json")

    assert ran.code == 0, ran.err
    assert ran.json["usage"]["model_calls"] == len(ran.json["tasks"])
    assert seen in model.requests[-1].text
    assert "{{" not in "".join(request.text for request in model.requests)
