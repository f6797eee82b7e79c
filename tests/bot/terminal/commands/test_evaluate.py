import json
import shutil

import pytest

from subagents.errands.git_commit_msg.conventions import learn_conventions
from subagents.errands.git_commit_msg.linting import broken_rules, find_commitlint
from subagents.errands.git_commit_msg.message import Draft, assemble
from tests.support.reading import TRACEBACK, noise

needs_commitlint = pytest.mark.skipif(not shutil.which("commitlint"), reason="needs commitlint")


@needs_commitlint
def test_commits_are_replayed_blind_and_judged_by_commitlint(gofer, model, make_repo):
    api = make_repo("api")
    api.commit("fix: Mend The Rounding.", {"a.py": "a\n"})
    api.commit("chore: update", {"b.py": "b\n"}, env={"GIT_AUTHOR_NAME": "renovate[bot]"})
    api.commit("feat: add refunds", {"c.py": "c\n"})
    api.commit("docs: explain refunds", {"d.md": "d\n"})
    useless = {"type": "words", "subject": "say things"}
    model.will(useless, useless, *[{"type": "fix", "subject": "mend it"}] * 2)

    result = gofer("evaluate", "--json").json

    figures = ("commits", "answered", "valid", "originals_valid", "typed", "same_type")
    assert [result[name] for name in figures] == [3, 2, 2, 2, 3, 1]
    assert result["usage"]["model_calls"] == 4
    assert result["replays"][2]["original_broken_rules"] == ["subject-case", "subject-full-stop"]
    assert "refunds" not in model.requests[2].text


@needs_commitlint
@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"subject-case": [2, "always", "sentence-case"], "scope-case": [2, "always", "kebab-case"]},
        {"subject-case": [2, "always", "lower-case"], "body-max-line-length": [2, "always", 40]},
    ],
)
async def test_commitlint_agrees_with_the_assembler(rules):
    config = {"extends": ["@commitlint/config-conventional"], "rules": rules}
    conventions = learn_conventions([], {".commitlintrc": json.dumps(config)}, None)
    body = "word " * 40 + "x" * 120
    draft = Draft(type="Fix", scope="webHooks", subject="API Retries.", body=body)

    assert await broken_rules(find_commitlint(), assemble(draft, conventions), rules) == []


def test_without_commitlint_no_money_is_spent(gofer, model, make_repo, monkeypatch):
    make_repo("api").commit("fix: mend", {"a.py": "a\n"})
    monkeypatch.setattr("subagents.errands.git_commit_msg.linting.shutil.which", lambda name: None)

    ran = gofer("evaluate")

    assert (ran.code, model.requests) == (2, [])
    assert "npm install -g @commitlint/cli" in ran.err


def test_search_is_replayed_at_each_parent_against_bm25_without_a_key(gofer, make_repo):
    api = make_repo("api", {"hooks.py": "def retry(): ...\n", "tax.py": "rate = 1\n"})
    api.commit("Make retries patient", {"hooks.py": "def retry(wait): ...\n"})
    api.commit("Add a page", {"page.html": "new\n"})
    api.commit("Name the levy", {"tax.py": "levy = 1\n"})
    api.commit("Double the levy", {"tax.py": "levy = 2\n"})

    result = gofer("evaluate", "--search", "--json").json

    assert [one["gofer"] for one in result["replays"]] == [["tax.py"], [], ["hooks.py"]]
    assert (result["gofer"]["first"], result["bm25"]["first"]) == (2, 1)
    assert "first: 1 of 1 (100%)" in gofer("evaluate", "apii", "--search", "--commits", "1").out


@pytest.fixture
def cases(tmp_path):
    signal = {"importance": "critical", "evidence_lines": [[1, 6]]}
    files = {
        "a/fail.log": f"1%\r2%\r{noise(3000)}{TRACEBACK}",
        "a/groundtruth": "DEFAULT\r\nC 1\r\nE 3003-3008\r\n",
        "deep/b/raw.log": TRACEBACK + noise(3000),
        "deep/b/ground_truth.json": "\ufeff" + json.dumps({"required_signals": [signal]}),
    }
    for name, text in files.items():
        (tmp_path / "cases" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "cases" / name).write_text(text)
    return tmp_path / "cases"


def test_logs_of_both_layouts_are_judged_against_tail_without_a_key(gofer, cases):
    result = gofer("evaluate", "--logs", cases, "--json").json

    assert (result["logs"], result["gofer"], result["tail"]) == (2, 2, 1)
    assert result["cases"][1] == {"name": "cases/deep/b", "labelled": 6, "gofer": 6, "tail": 0}
    assert "By tail: 1 of 2 (50%)" in gofer("evaluate", "--logs", cases).out


def test_a_share_is_never_rounded_up(gofer, cases):
    shutil.copytree(cases / "a", cases / "c")

    assert "By tail: 2 of 3 (66%)" in gofer("evaluate", "--logs", cases).out


def test_a_wrong_folder_or_a_mix_of_evaluations_is_explained(gofer, cases):
    (cases / "deep/b/ground_truth.json").write_text("[1")
    (cases / "empty").mkdir()
    complaints = {
        (cases,): "deep/b/ground_truth.json is damaged",
        (cases / "empty",): "has no labelled log",
        (cases / "nope",): "is not a folder",
        (cases, "--search"): "separate evaluations",
        (cases, "api"): "Leave out api",
        (cases, "--model", "openai:x"): "Leave out --model",
    }

    for arguments, complaint in complaints.items():
        ran = gofer("evaluate", "--logs", *arguments)
        assert (ran.code, complaint in ran.err) == (2, True)


def test_reviews_are_measured_on_the_pull_requests_whose_commits_are_here(
    gofer, make_repo, tmp_path
):
    api = make_repo("api", {"old.py": "a\n" * 50})
    base, head = api.git("rev-parse", "HEAD"), api.commit("Pay", {"pay.py": "a\nb\n"})
    comments = [
        {"path": path, "side": "right", "from_line": 1, "to_line": 2}
        for path in ("pay.py", "old.py")
    ]
    pulls = [
        {"githubPrUrl": f"https://github.com/acme/{name}/pull/1", "comments": comments}
        | {"source_commit": base, "target_commit": head}
        for name in ("api", "web")
    ]
    assert gofer("evaluate", "--reviews", tmp_path).code == 2
    (tmp_path / "positive_samples.json").write_text(json.dumps(pulls))

    assert gofer("evaluate", "--reviews", tmp_path).out.splitlines()[:2] == [
        "1 of 2 pull requests have their commits here",
        "Comments whose every line reaches the model: 1 of 2 (50%)",
    ]
