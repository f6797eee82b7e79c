"""`format` before a test run or a commit, and `lint` beside the tests."""

import pytest

from bot.discord.render.work import card_embed
from subagents.core.test_run import TestRun as Run
from subagents.undo.restore import undo
from tests.support.projects import configure
from tests.support.pushing import OPEN, change, differs, only_pull, write

pytestmark = pytest.mark.usefixtures("open_profile", "sandbox")

FORMAT = "sed -i 's/  */ /g' *.py"
RUN_TESTS = "run_tests", {}


async def test_what_was_formatted_and_tested_is_what_is_approved_and_pushed(
    github, turn, each_sandbox
):
    configure(
        write=True,
        setup=f'mkdir tools; echo "{FORMAT}" > tools/format',
        format="echo 'x  = 1' > stray.py; sh tools/format; echo more >> README",
        test="grep -qx 'a = 1' app.py",
        lint="echo 'app.py:3: a is unused'; false",
    )

    said = await turn(change(3, "a   =  1"), RUN_TESTS)
    card = card_embed(turn.agent.cards, str).description
    await turn(OPEN)

    assert said.startswith("Tests passed")
    assert all(part in said for part in ("Formatted app.py", "Lint failed", "a is unused"))
    assert "✅ Tests passed" in card
    assert "❌ Lint failed" in card
    [asked] = turn.person.asked
    assert "+a = 1\n" in asked.detail
    pull, head = only_pull(github)
    assert differs(github, head) == ["app.py"]
    assert "**Tests passed**" in pull["body"]
    assert "**Lint failed**" in pull["body"]


async def test_a_commit_is_formatted_after_the_same_consent_as_a_test_run(github, turn, set_env):
    set_env(GOFER_ASK="run_tests")
    configure(write=True, format=FORMAT, test="true")

    said = await turn(change(3, "a   =  1"), OPEN)

    formatting, pushing = turn.person.asked
    assert formatting.detail == FORMAT
    assert "+a = 1\n" in pushing.detail
    assert "Tests not run. Formatted app.py" in said


@pytest.mark.parametrize(("rule", "cause"), [("work_on", "exited with 3"), ("run_tests", "Denied")])
async def test_a_formatter_that_fails_or_may_not_run_changes_nothing_and_is_said(
    github, turn, set_env, rule, cause
):
    set_env(GOFER_DENY=rule)
    configure(write=True, format=f"{FORMAT}; exit 3")

    said = await turn(change(3, "a   =  1"), OPEN)

    [asked] = turn.person.asked
    assert "+a   =  1\n" in asked.detail
    for text in (said, asked.detail, " ".join(turn.agent.context.span.notices)):
        assert "Nothing was formatted" in text
        assert cause in text


async def test_lint_runs_after_failed_tests_and_the_approval_lists_every_command(
    github, turn, set_env
):
    set_env(GOFER_ASK="run_tests")
    configure(setup="true", format=FORMAT, test="touch left; false", lint="test -e left")

    said = await turn(change(3, "up()"), RUN_TESTS)

    assert said.startswith("Tests failed")
    assert "Lint passed" in said
    assert turn.person.asked[0].detail == f"true\n{FORMAT}\ntouch left; false\ntest -e left"


async def test_in_place_only_the_talks_files_are_formatted_and_undo_takes_that_back(
    on_github, mine, turn, new_context
):
    configure(write=True, format=FORMAT, test="true")
    mine.commit("Mine", {"committed.py": "c  = 1\n"})
    mine.write({"private.py": "p  = 1\n"})
    await turn(write("new.py", "n  = 1\n"))

    await turn(OPEN)

    _, head = only_pull(on_github)
    assert on_github.repo.git("show", f"{head}:new.py") == "n = 1"
    assert (mine.path / "new.py").read_text() == "n = 1\n"
    assert (mine.path / "private.py").read_text() == "p  = 1\n"
    assert (mine.path / "committed.py").read_text() == "c  = 1\n"
    await undo(await new_context(), confirmed=True)
    assert (mine.path / "new.py").read_text() == "n  = 1\n"


async def test_a_persons_own_changes_all_go_with_their_line_endings_and_guards_kept(
    on_github, mine, turn, set_env
):
    set_env(GOFER_DENY="write_file(api/guarded.py)")
    configure(write=True, format=FORMAT, test="true")
    mine.git("config", "core.autocrlf", "true")
    (mine.path / "windows.py").write_bytes(b"w  = 1\r\n")
    mine.write({"guarded.py": "g  = 1\n", "notes": "text\n"})

    await turn(RUN_TESTS)
    said = await turn(OPEN)

    _, head = only_pull(on_github)
    assert "Tests passed" in said
    assert differs(on_github, head) == ["guarded.py", "notes", "windows.py"]
    assert (mine.path / "windows.py").read_bytes() == b"w = 1\r\n"
    assert (mine.path / "guarded.py").read_text() == "g  = 1\n"


async def test_a_file_that_the_formatter_turned_into_a_link_is_not_followed(github, turn, tmp_path):
    (tmp_path / "outside").write_text("not for the commit")
    configure(write=True, format=f"ln -sf {tmp_path}/outside app.py")

    said = await turn(change(3, "up()"), OPEN)

    assert "Nothing was formatted" in said
    assert "+up()" in turn.person.asked[0].detail


def test_a_result_that_was_stored_before_lint_existed_opens():
    stored = {"status": "passed", "detail": "", "output": "", "code": 0}

    assert Run.from_stored(stored) == Run("passed", code=0)
