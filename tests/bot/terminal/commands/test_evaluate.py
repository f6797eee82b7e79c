import json
import shutil

import pytest

from subagents.errands.git_commit_msg.conventions import learn_conventions
from subagents.errands.git_commit_msg.linting import broken_rules, find_commitlint
from subagents.errands.git_commit_msg.message import Draft, assemble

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
