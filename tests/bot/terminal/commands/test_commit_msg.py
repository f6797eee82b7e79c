import re
import subprocess
import sys
from pathlib import Path

import pytest

from subagents.runner.prices import price
from subagents.settings.model_names import parse_model
from tests.support.model_server import Fail, Say
from tests.support.repos import Repo, contents, in_conflict

DRAFT = {"type": "fix", "scope": "api", "subject": "retry webhooks", "body": "They timed out."}
MESSAGE = "fix(api): retry webhooks\n\nThey timed out."
TOKEN = "ghp_" + "a1B2" * 9
PATCH = "--- a/hooks.py\n+++ b/hooks.py\n@@ -1 +1 @@\n-give_up()\n+retry()\n"


def test_the_output_is_only_the_message_and_git_takes_it(gofer, each_model, make_repo):
    api = make_repo("api").stage({"hooks.py": "retry()\n"}).write({"later.py": "unstaged()\n"})
    each_model.will(DRAFT)

    ran = gofer("commit-msg")
    api.git("commit", "-F", "-", stdin=ran.out.encode())

    assert api.git("log", "-1", "--format=%B") == MESSAGE
    assert "Read staged changes in api (1 file, +1 −0)." in ran.err
    assert "+retry()" in each_model.requests[0].text
    assert "unstaged" not in each_model.requests[0].text


@pytest.mark.parametrize("quoted", [TOKEN, "[redacted]"])
def test_a_message_that_quotes_a_secret_is_written_again_not_altered(
    gofer, model, make_repo, quoted
):
    make_repo("api").stage({"hooks.py": "retry()\n"})
    model.will(DRAFT | {"body": f"It uses {quoted} now."}, DRAFT)

    assert gofer("commit-msg").out == f"{MESSAGE}\n"


def test_with_nothing_staged_it_reads_the_working_tree(gofer, model, make_repo):
    api = make_repo("api", {"a.py": "old\n", ".gitignore": "*.log\n"})
    api.write({"a.py": "edited\n", "new/b.txt": "fresh\r\n".encode("utf-16"), "x.log": "noise\n"})
    before = contents(api.path)
    model.will(DRAFT)

    document = gofer("commit-msg", "api", "--json").json

    assert (document["message"], document["source"]) == (MESSAGE, "working")
    assert document["usage"]["model_calls"] == 1
    assert "-old\n+edited" in model.requests[0].text
    assert "## new/b.txt\n@@\n+fresh" in model.requests[0].text
    assert "noise" not in model.requests[0].text
    assert contents(api.path) == before


def test_a_first_commit_gets_a_message(gofer, model, make_repo):
    make_repo("api", commit=False).stage({"a.py": "x\n"})
    model.will(DRAFT)

    assert gofer("commit-msg", "--json").json["source"] == "staged"


def test_nothing_to_commit_asks_no_model_and_prints_no_message(gofer, model, make_repo):
    (make_repo("api").path / "README.md").touch()

    ran = gofer("commit-msg")

    assert (ran.code, ran.out, model.requests) == (1, "", [])
    assert "Nothing to commit" in ran.err


@pytest.mark.parametrize("arguments", [["main..work"], ["api", "--changes", "work"]])
def test_a_squash_reads_the_branch_since_it_forked(gofer, model, make_repo, arguments):
    api = make_repo("api")
    api.git("switch", "-qc", "work")
    api.commit("wip one", {"a.py": "one\n"}), api.commit("wip two", {"b.py": "two\n"})
    api.git("switch", "-q", "main")
    api.commit("Later", {"c.py": "elsewhere\n"})
    model.will(DRAFT)

    assert gofer("commit-msg", *arguments, "--json").json["source"] == "range"
    sent = model.requests[0].text
    assert "wip two\nwip one" in sent
    assert "+one" in sent and "+two" in sent and "elsewhere" not in sent


def test_a_revision_is_never_an_option(gofer, model, make_repo, tmp_path):
    make_repo("api")

    ran = gofer("commit-msg", f"--changes=--output={tmp_path}/written")

    assert (ran.code, "no branch, tag or commit" in ran.err) == (2, True)
    assert not (tmp_path / "written").exists()


def test_a_patch_from_windows_needs_no_repository(gofer, model):
    coloured = PATCH.replace("+retry()", "\x1b[32m+retry()\x1b[m").replace("\n", "\r\n")
    model.will(DRAFT)

    ran = gofer(
        "commit-msg", "--file", "-", "--hint", "for Stripe", stdin=coloured.encode("utf-16")
    )

    assert ran.out == f"{MESSAGE}\n"
    assert "-give_up()\n+retry()" in model.requests[0].text
    assert "for Stripe" in model.requests[0].text


@pytest.mark.parametrize(("text", "reason"), [("hello", "no patch"), (" \n", "is empty")])
def test_what_is_no_patch_is_declined(gofer, model, text, reason):
    ran = gofer("commit-msg", "--file", "-", stdin=text)

    assert (ran.code, reason in ran.err, model.requests) == (2, True, [])


def test_history_branch_and_commitlint_shape_the_message(gofer, model, make_repo):
    api = make_repo("api", {".commitlintrc.yml": "rules:\n  scope-enum: [2, always, [pay]]\n"})
    api.commit("fix(pay): Redondea bien\n\nRefs: PAY-1")
    api.git("switch", "-qc", "feature/pay-42-hooks")
    api.stage({"hooks.py": "retry()\n"})
    model.will(DRAFT)

    assert gofer("commit-msg").out == "fix: Retry webhooks\n\nThey timed out.\n\nRefs: PAY-42\n"
    assert "Redondea bien" in model.requests[0].text


def test_a_bad_draft_gets_one_retry_and_both_calls_stay_under_a_cent(gofer, each_model, make_repo):
    make_repo("api").stage({f"m{n}.py": f"value_{n} = compute({n})\n" * 300 for n in range(20)})
    each_model.will(DRAFT | {"subject": "word " * 30}, DRAFT)

    document = gofer("commit-msg", "--json").json

    first, second = each_model.requests
    assert document["message"] == MESSAGE
    assert "too long" in second.text and "Conventional Commits" in second.text
    assert len(second.text) * 2 < len(first.text)
    sent = (len(first.text) + len(second.text)) // 3 + 2 * 850
    assert price(parse_model(first.model), sent, 2 * 250) < 0.01


def test_two_bad_drafts_print_no_message(gofer, model, make_repo):
    make_repo("api").stage({"a.py": "x\n"})
    model.handler = lambda request: DRAFT | {"type": "improvement"}

    ran = gofer("commit-msg")

    assert (ran.code, ran.out, len(model.requests)) == (1, "", 2)
    assert "type must be one of" in ran.err


def test_the_cache_answers_until_the_change_changes(gofer, model, make_repo):
    api = make_repo("api").stage({"a.py": "x\n"})
    model.handler = lambda request: DRAFT

    def is_cached(*flags):
        return gofer("commit-msg", "--json", *flags).json["usage"]["cached"]

    assert [is_cached(), is_cached(), is_cached("--no-cache")] == [False, True, False]
    api.stage({"a.py": "y\n"})
    assert not is_cached()


@pytest.mark.parametrize("reply", [Say(output=DRAFT), Fail(401)])
def test_a_secret_is_flagged_and_not_sent_even_if_the_model_fails(gofer, model, make_repo, reply):
    make_repo("api").stage({"a.py": f"x = 1\nkey = '{TOKEN}'\n", ".env": "DB_PASS=correcthorse\n"})
    model.will(reply)

    ran = gofer("commit-msg")

    assert "a.py:2 seems to add a secret (GitHub token)" in ran.err
    assert ".env:1 seems to add a secret" in ran.err
    for secret in (TOKEN, "correcthorse"):
        assert secret not in ran.out + ran.err + model.requests[0].text


def test_what_is_left_out_is_priced_and_thorough_reads_it(gofer, model, make_repo):
    make_repo("api").stage({"big.py": "".join(f"step_{n} = run({n})\n" for n in range(3000))})
    model.handler = lambda request: (
        {"summary": "Adds steps."} if "one part of a large diff" in request.text else DRAFT
    )

    offer = gofer("commit-msg")
    assert "of 3,000 changed lines. --thorough reads the rest (about $0.0" in offer.err
    document = gofer("commit-msg", "--thorough", "--json").json

    sent = "\n".join(request.text for request in model.requests)
    assert all(f"+step_{n} = " in sent for n in range(3000))
    assert (document["unread"], document["message"]) == (None, MESSAGE)
    assert "Adds steps." in model.requests[-1].text


def test_a_local_server_is_held_to_the_schema(gofer, model_server, set_env, make_repo):
    set_env(OPENAI_BASE_URL=f"{model_server.url}/v1")
    make_repo("api").stage({"a.py": "x\n"})
    model_server.will(DRAFT)

    assert gofer("commit-msg", "--model", "openai:qwen3").out == f"{MESSAGE}\n"

    body = model_server.requests[0].body
    assert "feat" in body["response_format"]["json_schema"]["schema"]["properties"]["type"]["enum"]
    assert (body["max_tokens"], "tools" in body) == (250, False)


@pytest.mark.parametrize("change", [{}, {"a.py": "x\n"}], ids=["nothing", "cached"])
def test_no_model_library_is_loaded_unless_a_model_is_asked(gofer, model, make_repo, change):
    make_repo("api").stage(change)
    model.will(DRAFT)
    first = gofer("commit-msg")

    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("gofer")]
    again = subprocess.run([*command, "commit-msg"], capture_output=True, text=True)

    assert (again.returncode, again.stdout) == (first.code, first.out)
    assert "subagents.inputs.diffs.parser" in again.stderr
    assert not re.search(r"\| +(anthropic|openai|pydantic_ai|discord)\b", again.stderr)


def test_a_value_from_an_env_file_is_hidden_in_a_given_patch_too(model, gofer, make_repo):
    make_repo("web")
    api = make_repo("api", {".gitignore": ".env\n", "mail.py": "login()\n"})
    api.write({".env": "MAIL_LOGIN=plum-orchard-lantern\n"})
    api.write({"mail.py": "login('plum-orchard-lantern')\n"})
    model.will({"type": "fix", "subject": "log in to the mail server"})

    ran = gofer("commit-msg", "--file", "-", stdin=api.git("diff"))

    assert ran.code == 0
    assert "login('[redacted]')" in model.requests[0].text
    assert "mail.py:1 seems to add a secret" in ran.err


@pytest.mark.parametrize("arguments", [(), (".",), ("HEAD~1..HEAD",)])
def test_among_many_repositories_it_is_the_one_that_you_are_in(
    model, gofer, make_repo, monkeypatch, arguments
):
    make_repo("api").stage({"other.py": "other()\n"})
    web = make_repo("web")
    web.commit("Give up", {"src/hooks.py": "give_up()\n"})
    monkeypatch.chdir(web.stage({"src/hooks.py": "retry()\n"}).path / "src")
    model.will(DRAFT)

    ran = gofer("commit-msg", *arguments, "--json")

    assert (ran.code, ran.json.get("repo")) == (0, "web")
    assert "src/hooks.py" in model.requests[0].text


@pytest.mark.parametrize("state", ["loose", "packed", "linked", "detached"])
def test_the_branch_and_history_are_found_however_git_keeps_them(gofer, model, make_repo, state):
    api = make_repo("api")
    api.commit("fix: PAY-1 mend refunds")
    if state == "linked":
        api.git("worktree", "add", "-qb", "PAY-12-hooks", "../other")
        api = Repo(api.path.with_name("other"))
    else:
        api.git("switch", "-qc", "PAY-12-hooks")
    if command := {"packed": ("pack-refs", "--all"), "detached": ("switch", "--detach")}.get(state):
        api.git(*command)
    api.stage({"hooks.py": "retry()\n"})
    model.will(DRAFT)

    assert ("PAY-12" in gofer("commit-msg", api.path.name).out) == (state != "detached")
    assert "mend refunds" in model.requests[0].text


def test_a_diff_of_megabytes_is_counted_and_searched_to_its_end(gofer, model, make_repo):
    make_repo("api").stage({"names.txt": "値段値段値段値段\n" * 100_000 + f"{TOKEN}\n"})
    model.will(DRAFT)

    document = gofer("commit-msg", "--json").json

    assert "+100,001 −0" in document["read"]
    assert document["warnings"][0].startswith("names.txt:100001 seems to add a secret")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [("index", "junk", "index unreadable"), ("refs/heads/main", "1" * 40, "objects are missing")],
)
def test_a_damaged_repository_is_named(gofer, model, make_repo, file, content, cause):
    make_repo("api").write({f".git/{file}": content})

    ran = gofer("commit-msg")

    assert (ran.code, ran.out) == (1, "")
    assert f"Cannot read api: {cause}" in ran.err


def test_a_deprecated_model_gets_one_plain_warning(model, make_repo):
    make_repo("api").stage({"hooks.py": "retry()\n"})
    model.will(DRAFT)
    command = [Path(sys.executable).with_name("gofer"), "commit-msg"]

    done = subprocess.run([*command, "--model", "claude-3-5-haiku-20241022"], capture_output=True)

    assert done.stdout.decode().strip() == MESSAGE
    assert done.stderr.count(b"was retired on 2026-02-19") == 1 and b"Warning" not in done.stderr


def test_an_unresolved_conflict_is_not_described_until_something_else_is_staged(
    gofer, model, make_repo
):
    api = in_conflict(make_repo("api"))

    ran = gofer("commit-msg")

    assert (ran.code, ran.out, model.requests) == (1, "", [])
    assert "1 unresolved conflict (README.md). Resolve it, run git add" in ran.err

    api.write({"new.py": "x\n"}).git("add", "new.py")
    model.will({"type": "feat", "scope": "", "subject": "add new", "body": ""})
    ran = gofer("commit-msg")
    assert (ran.code, "in conflict" in ran.err) == (0, True)


def test_guarded_files_alone_and_a_patch_that_changes_nothing_are_free(
    gofer, model, make_repo, set_env
):
    make_repo("api").stage({"pay.csv": "1\n"})
    set_env(GOFER_DENY="read_file(api/pay.csv)")
    patch = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n same\n"

    assert "a rule guards every changed file" in gofer("commit-msg").err
    assert "Nothing to commit" in gofer("commit-msg", "--file", "-", stdin=patch).err
    assert model.requests == []


def test_a_log_of_another_style_gets_a_hint_until_a_style_is_chosen(
    gofer, model, make_repo, tmp_path
):
    api = make_repo("api")
    for number in range(5):
        api.commit(f"[core] Mend case {number}")
    api.stage({"hooks.py": "retry()\n"})
    model.handler = lambda request: DRAFT
    followed = "[api] Retry webhooks\n\nThey timed out.\n"

    unasked, asked = gofer("commit-msg"), gofer("commit-msg", "--style", "History")
    (tmp_path / "home/gofer.toml").write_text('[repos.api]\ncommit_style = "history"\n')
    by_setting, overruled = gofer("commit-msg"), gofer("commit-msg", "--style", "conventional")

    assert unasked.out == overruled.out == f"{MESSAGE}\n"
    assert asked.out == by_setting.out == followed
    assert "--style history" in unasked.err and "[repos.api]" in unasked.err
    assert "--style" not in asked.err + by_setting.err + overruled.err
    assert "Conventional" not in model.requests[1].text
