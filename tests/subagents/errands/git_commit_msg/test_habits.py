import pytest

from subagents.errands.git_commit_msg.conventions import learn_conventions
from subagents.errands.git_commit_msg.message import Draft, assemble, omissions
from subagents.runner.prompt import Rejected

GO = ["net/http: close idle connections", "cmd/go, os: drop a flag", "runtime: mend a race"]
BUMPS = [f"build(deps): bump lib{n} from 1.0 to 1.1" for n in range(9)]


def written(log, branch=None, paths=("pkg/hooks/send.go",), **fields):
    draft = Draft(**{"type": "fix", "scope": "hooks", "subject": "retry them"} | fields)
    return assemble(draft, learn_conventions(log, {}, branch, "history"), paths=paths)


@pytest.mark.parametrize(
    ("log", "fields", "message"),
    [
        (["Add a cache", "Drop the flag (#12)", "fix: one"], {}, "Retry them"),
        (["Add a cache", "Drop the flag", *BUMPS], {}, "Retry them"),
        (["Add a cache."], {"subject": "fix(api): retry them"}, "Retry them."),
        (["add a cache"], {"subject": "Hooks: Retry them."}, "retry them"),
        (["Add a cache"], {"subject": "warn: not fail"}, "Warn: not fail"),
        (["添加缓存。"], {"subject": "重试钩子"}, "重试钩子。"),
        (GO, {"scope": "Net/HTTP"}, "net/http: retry them"),
        (GO, {"scope": None}, "pkg/hooks: retry them"),
        (GO, {"scope": None, "paths": ["src/runtime/a.go"]}, "runtime: retry them"),
        (GO, {"scope": None, "subject": "os: Retry them"}, "os: retry them"),
        (["[core] Add a cache", "[ui] Drop it"], {}, "[hooks] Retry them"),
        (["[Core] Add a cache"], {"subject": "[hooks] retry them"}, "[Hooks] Retry them"),
        (["[12.x] Add a cache"], {"scope": None}, "[12.x] Retry them"),
        (["[FEAT] add a cache", "[DOCS] say so"], {}, "[FIX] retry them"),
        (["PAY-1 Add a cache"], {"branch": "pay-12-hooks"}, "PAY-12 Retry them"),
        (["[PAY-1] api: add a cache"], {"branch": "PAY-12"}, "[PAY-12] hooks: retry them"),
        (["api: PAY-1 add a cache"], {"branch": "PAY-12"}, "hooks: PAY-12 retry them"),
        (["PAY-1: Add a cache"], {"subject": "PAY-2: retry them"}, "Retry them"),
        (["✨ Add a cache", "⬆️ Upgrade it"], {}, "🐛 Retry them"),
        (["✨ Add a cache", "⬆️ Upgrade it"], {"subject": "⬆️ upgrade x"}, "⬆️ Upgrade x"),
        ([":sparkles: add a cache"], {}, ":bug: retry them"),
        (["✨ feat(api): add a cache"], {}, "🐛 fix(hooks): retry them"),
        (["Add a cache"], {"breaking_change": "Set URL."}, "Retry them\n\nSet URL."),
        (["feat: add a cache"], {}, "fix(hooks): retry them"),
        ([], {}, "fix(hooks): retry them"),
    ],
)
def test_the_message_takes_the_form_of_the_log(log, fields, message):
    assert written(log, **fields) == message


def test_a_first_line_may_be_as_long_as_the_longest_in_the_log():
    subject = "retry " + "very " * 10 + "late"

    assert written(["Add " + "a " * 30], subject=subject) == subject.capitalize()
    with pytest.raises(Rejected, match="cut at least 10"):
        written(["Add a cache"], subject=subject)


def test_a_ticket_that_the_branch_does_not_name_is_asked_for():
    [note] = omissions(learn_conventions(["PAY-1 Add a cache"], {}, "main", "history"))

    assert "start with a ticket" in note


@pytest.mark.parametrize(
    ("log", "files", "style", "is_hinted"),
    [
        (["Add x"] * 48 + ["fix: y"] * 2, {}, None, True),
        (GO * 2 + BUMPS, {}, None, True),
        (["Add x"] * 9, {}, "conventional", False),
        (["Add x"] * 9, {".commitlintrc": "{}"}, None, False),
        (["Add x", "fix: y"] * 9, {}, None, False),
        (["Start"], {}, None, False),
    ],
)
def test_only_a_plainly_unconventional_log_gets_the_hint(log, files, style, is_hinted):
    assert learn_conventions(log, files, None, style).suggests_history == is_hinted
