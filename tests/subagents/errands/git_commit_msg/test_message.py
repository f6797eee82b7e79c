import json

import pytest

from subagents.errands.git_commit_msg import INSTRUCTIONS
from subagents.errands.git_commit_msg.conventions import learn_conventions
from subagents.errands.git_commit_msg.message import Draft, assemble, omissions
from subagents.runner.prompt import Rejected

CONVENTIONAL = {"extends": ["@commitlint/config-conventional"]}


def written(history=(), branch=None, config=None, **fields):
    files = {".commitlintrc.json": json.dumps(config)} if config else {}
    draft = Draft(**{"type": "fix", "subject": "retry hooks"} | fields)
    return assemble(draft, learn_conventions(history, files, branch), instructions=INSTRUCTIONS)


def rules(**entries):
    return {"rules": {name.replace("_", "-"): entry for name, entry in entries.items()}}


@pytest.mark.parametrize(
    "fields",
    [
        {"type": " Fix: "},
        {"type": "bugfix"},
        {"subject": "Retry hooks."},
        {"subject": "fix(api): retry hooks"},
        {"subject": "<think>\nhmm\n</think>\n```text\nretry hooks\n```"},
        {"subject": '"retry  hooks"\nand more'},
        {"scope": "None", "body": "null", "breaking_change": "N/A"},
        {"scope": "the whole of it"},
        {"body": "Retry hooks."},
        {"body": "x" * 350},
        {"body": "Why, in a sentence.", "breaking_change": "chore"},
        {"breaking_change": "No breaking changes."},
    ],
    ids=str,
)
def test_a_weak_models_habits_are_mended(fields):
    assert written(**fields) == "fix: retry hooks"


def test_a_body_that_the_server_stopped_ends_with_its_last_whole_sentence():
    body = ("They timed out. And then " + "more " * 100)[:350]

    assert written(body=body) == "fix: retry hooks\n\nThey timed out."


@pytest.mark.parametrize(
    ("fields", "config", "complaint"),
    [
        ({"type": "chore"}, {"extends": "@commitlint/config-angular"}, "type must be"),
        ({"subject": "..."}, None, "empty"),
        ({"subject": "fix"}, None, "what this diff does"),
        ({"subject": "What the change does, imperative."}, None, "what this diff does"),
        ({}, rules(header_max_length=[2, "always", 12]), "cut at least 4"),
        ({}, rules(body_empty=[2, "never"]), "body is required"),
        (
            {"scope": "web"},
            rules(scope_empty=[2, "never"], scope_enum=[2, "always", ["api"]]),
            "scope is required, such as: api",
        ),
    ],
)
def test_what_takes_judgement_goes_back_to_the_model(fields, config, complaint):
    with pytest.raises(Rejected, match=complaint):
        written(config=config, **fields)


@pytest.mark.parametrize(
    ("config", "header"),
    [
        (None, "fix(Web): API calls retry"),
        (CONVENTIONAL, "fix(Web): api calls retry"),
        (rules(scope_case=[2, "always", "lower-case"]), "fix(web): API calls retry"),
        (rules(scope_enum=[0, "always", ["api"]]), "fix(Web): API calls retry"),
        (rules(scope_empty=[2, "always"]), "fix: API calls retry"),
        (rules(subject_full_stop=[2, "always", "."]), "fix(Web): API calls retry."),
        ({"extends": ["@commitlint/config-workspace-scopes"]}, "fix: API calls retry"),
    ],
)
def test_the_settings_decide_the_form(config, header):
    assert written(config=config, scope="Web", subject="API calls retry") == header


def test_a_breaking_change_is_marked_and_no_line_reads_as_a_comment():
    message = written(body="# Why\n" + "a" * 70 + " #12 broke.", breaking_change="Set HOOK_URL.")

    assert message.startswith("fix!: retry hooks\n\nWhy\n")
    assert message.endswith("\n\nBREAKING CHANGE: Set HOOK_URL.")
    assert "\n#" not in message and "#12" in message


@pytest.mark.parametrize(
    ("earlier", "branch", "message"),
    [
        ("feat(PAY-1): add x", "PAY-42-hooks", "fix(PAY-42): retry hooks"),
        ("feat: [PAY-1] add x", "fix/pay-42_hooks", "fix: [PAY-42] retry hooks"),
        ("PAY-1: add x", "OPS-7", "fix: OPS-7: retry hooks"),
        ("feat: add x (PAY-1) (#9)", "PAY-42", "fix: retry hooks (PAY-42)"),
        ("feat: add x\n\nCloses #9", "fix/42-hooks", "fix: retry hooks\n\nCloses #42"),
        ("feat: add x (#9)", "fix/42-hooks", "fix: retry hooks"),
        ("feat: add x", "PAY-42-hooks", "fix: retry hooks"),
        ("feat: move to UTF-8", "PAY-42-hooks", "fix: retry hooks"),
        ("feat: PAY-1 add x", "bump-node-20", "fix: retry hooks"),
        ("feat: add x\n\nCloses #9", "hotfix/2026-01-02", "fix: retry hooks"),
    ],
)
def test_the_ticket_goes_where_history_puts_it(earlier, branch, message):
    assert written([earlier], branch) == message


def test_a_ticket_that_commitlint_would_refuse_in_the_subject_goes_below():
    assert (
        written(["feat: PAY-1 add x"], "PAY-2", CONVENTIONAL) == "fix: retry hooks\n\nRefs: PAY-2"
    )


@pytest.mark.parametrize(
    ("name", "text", "note"),
    [
        (".commitlintrc", "rules: [1, 2", "not valid"),
        (".commitlintrc.json", '{"rules": {"type-enum": 2}}', "not valid"),
        ("commitlint.config.js", "export default { rules: load() }", "are code"),
        ("package.json", '{"commitlint": {"rules": {"signed-off-by": [2, "always"]}}}', "add it"),
    ],
)
def test_settings_that_cannot_be_followed_are_mentioned(name, text, note):
    [omission] = omissions(learn_conventions([], {name: text}, None))

    assert note in omission
