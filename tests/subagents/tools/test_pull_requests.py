"""`open_pull_request`, on the loopback GitHub and on a real Gitea."""

import os
from pathlib import Path

import pytest

from subagents.base.files import remove_tree
from subagents.checkouts.card_actions import TurnRecord, undo_turn
from tests.support.forge import refusal
from tests.support.mirrors import branch, by
from tests.support.projects import COMMIT, configure, edited, propose, push_to
from tests.support.pushing import OPEN, change, differs, only_pull, shell, write
from tests.support.repos import Repo, contents
from tests.support.tools import Person

TOKEN = "ghp_" + "a1" * 18
pytestmark = pytest.mark.usefixtures("open_profile", "writing")


async def fetch_all(new_context):
    [mirror] = (await new_context()).scope.repositories
    await mirror.fetch([mirror])


async def test_one_approval_shows_it_all_and_later_turns_push_to_the_same_draft(mirrored, turn):
    said = await turn(change(3, "up()"), OPEN)

    (pull, head), [asked] = only_pull(mirrored), turn.person.asked
    assert (pull["draft"], pull["base"]["ref"], pull["html_url"] in said) == (True, "main", True)
    assert all(it in asked.detail for it in ("Title: Round up", "Into: main", "-step_3()\n+up()"))
    assert pull["body"].startswith("Refunds were short.\n\n") and "tests pass" not in pull["body"]
    assert "**Tests not run**" in pull["body"] and "for member" in pull["body"]

    assert "already" in await turn(OPEN)
    await turn(change(20, "later()"), OPEN)

    pull, _ = only_pull(mirrored)
    log = mirrored.repo.git("log", "--format=%an: %s", f"main..{head}")
    assert log.splitlines() == ["Gofer: fix: round refunds up"] * 2
    assert mirrored.repo.git("rev-parse", head)[:10] in pull["body"]
    assert (pull["body"].count("**Tests"), len(turn.person.asked)) == (1, 2)


async def test_commits_that_people_add_are_kept_also_when_they_conflict(mirrored, turn):
    await turn(change(3, "up()"), OPEN)
    _, head = only_pull(mirrored)
    await turn(change(10, "gofers()"))
    theirs = push_to(mirrored, head, edited(line_3="up()", line_10="theirs()"), env=by("Author"))

    assert "conflict markers in app.py" in await turn(OPEN)
    resolved = edited(line_3="up()", line_10="both()")["app.py"]
    await turn(("read_file", {"path": "api/app.py"}), write("app.py", resolved), OPEN)

    only_pull(mirrored)
    assert mirrored.repo.git("rev-parse", f"{head}^") == theirs
    assert mirrored.repo.git("show", f"{head}:app.py") == resolved.strip()


async def test_a_base_that_moved_into_conflict_is_told_and_merged_in(mirrored, turn):
    await turn(change(3, "up()"), OPEN)
    main = push_to(mirrored, "main", edited(line_3="down()") | {"other": "theirs\n"})

    assert "conflicts with main in app.py" in await turn(change(20, "later()"), OPEN)
    assert "Resolve the conflict markers in app.py" in await turn(("merge_branch", {}))
    resolved = edited(line_3="both()", line_20="later()")["app.py"]
    said = await turn(("read_file", {"path": "api/app.py"}), write("app.py", resolved), OPEN)

    _, head = only_pull(mirrored)
    assert "conflicts" not in said and mirrored.repo.git("rev-parse", f"{head}^2") == main
    assert mirrored.repo.git("diff", "--name-only", f"main...{head}") == "app.py"


async def test_a_merge_in_the_shell_counts_as_one_and_reverts_nothing_that_it_cannot_see(
    sandbox, github, turn, new_context
):
    await turn(change(3, "up()"), OPEN)
    github.repo.write({".gitignore": "dist\n", "dist/a.js": "x\n", ".npmrc": "fund=false\n"})
    github.repo.git("add", "-f", ".")
    github.repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    github.repo.git("commit", "-m", "Theirs")
    await fetch_all(new_context)

    await turn(shell("merge origin/main"), OPEN)

    assert differs(github, only_pull(github)[1]) == ["app.py"]
    assert "submodule" in await turn(write("lib/x.py", "x"))


async def test_a_guarded_file_follows_the_branch_that_the_shell_checks_out(
    sandbox, github, turn, new_context, set_env
):
    set_env(GOFER_DENY="write_file(*.lock)")
    push_to(github, "main", {"uv.lock": "1\n"}), branch(github.repo, "topic", {"uv.lock": "2\n"})
    await fetch_all(new_context)

    await turn(shell("checkout origin/topic"))
    await turn(change(3, "up()"), OPEN)

    pull, head = only_pull(github)
    assert (pull["base"]["ref"], differs(github, head, "topic")) == ("topic", ["app.py"])


async def test_the_shell_cannot_walk_away_from_work(sandbox, github, turn, new_context):
    branch(github.repo, "topic", {"theirs": "1\n"})
    await fetch_all(new_context)
    await turn(change(3, "up()"), shell("stash"))
    await turn(shell("stash pop"), shell("commit -qam Kept"))

    assert "was taken back" in await turn(shell("checkout origin/topic"))
    await turn(OPEN)
    assert differs(github, only_pull(github)[1]) == ["app.py"]


async def test_neither_a_typo_nor_an_outage_after_expiry_makes_a_second_one(
    github, forge, turn, new_context
):
    await turn(change(3, "up()"), OPEN)
    assert "has no branch" in await turn(("work_on", {"ref": "mian"}))
    remove_tree((await new_context()).settings.home / "work")
    forge.interfere = lambda request: refusal(503, "Down")
    await turn(("list_files", {}))
    forge.interfere = lambda request: None

    await turn(change(20, "later()"), OPEN)

    assert "up()" in github.repo.git("show", f"{only_pull(github)[1]}:app.py")


async def test_a_later_push_is_approved_as_a_commit_and_no_approval_shows_marks(github, turn):
    await turn(change(3, "up()"), OPEN)
    opening = turn.person.asked[-1]
    await turn(change(20, "later()"), OPEN)
    adding = turn.person.asked[-1]

    pull, _ = only_pull(github)
    assert adding.summary == f"Add a commit to api#{pull['number']}"
    assert "<!-- gofer:" in pull["body"]
    for approval in (opening, adding):
        assert "\n\n⚪ **Tests not run**" in approval.detail
        assert ("<!--" in approval.detail, "\n\n\n" in approval.detail) == (False, False)


async def test_a_merge_during_the_approval_stops_the_push_and_keeps_the_work(github, turn):
    await turn(change(3, "up()"), OPEN)
    pull, head = only_pull(github)
    turn.person = Person(meanwhile=lambda: github.merge(pull["number"]))

    assert "merged or closed meanwhile" in await turn(change(20, "later()"), OPEN)
    assert "later()" not in github.repo.git("show", f"{head}:app.py")
    assert turn.agent.cards[0].has_unpushed


async def test_a_base_that_was_merged_and_deleted_gives_way_to_the_default_branch(github, turn):
    number = propose(github, "topic", edited(line_9="theirs()"))
    await turn(("work_on", {"ref": "topic"}), change(20, "later()"))
    github.merge(number), github.repo.git("branch", "-D", "topic")

    await turn(OPEN)

    pull, head = only_pull(github)
    assert (pull["base"]["ref"], github.repo.git("diff", "--numstat", "main", head)[:4]) == (
        "main",
        "1\t1\t",
    )


async def test_undo_after_a_push_lasts_and_its_approval_says_what_is_new(github, turn, new_context):
    await turn(change(3, "up()"), OPEN)
    await turn(write("extra", "x\n"), OPEN)

    await undo_turn(await new_context(), TurnRecord.of("one", "1", "", turn.agent.cards))
    await turn(OPEN)

    assert "New in this push: extra +0 −1" in turn.person.asked[-1].detail
    assert differs(github, only_pull(github)[1]) == ["app.py"]


async def test_someone_elses_pull_request_gets_one_against_its_branch(mirrored, turn):
    number = propose(mirrored, "topic", edited(line_9="theirs()"))
    tip = mirrored.repo.git("rev-parse", "topic")

    await turn(("work_on", {"ref": f"#{number}"}), change(3, "up()"), OPEN)

    pull, head = only_pull(mirrored)
    assert pull["base"]["ref"] == "topic"
    assert mirrored.repo.git("rev-parse", "topic", f"{head}^").split() == [tip, tip]


async def test_a_forks_code_is_never_pushed(github, turn):
    number = propose(github, "topic", fork=True)

    said = await turn(("work_on", {"ref": f"#{number}"}), change(3, "up()"), OPEN)

    assert "code from a fork" in said and github.branches() == ["main"]
    assert b"+up()" in turn.agent.patches["api.patch"]


async def test_the_shell_cannot_pass_off_a_forks_code_that_was_fetched_for_a_checkout(
    sandbox, on_github, mine, turn
):
    number = propose(on_github, "topic", fork=True)
    theirs = on_github.repo.git("rev-parse", f"refs/pull/{number}/head")
    await turn(("git_diff", {"head": f"#{number}"}))

    said = await turn(("work_on", {"ref": "main"}), shell(f"merge {theirs}"), OPEN)

    assert "code from a fork" in said and on_github.branches() == ["main"]


async def test_after_the_merge_new_work_gets_a_new_pull_request(mirrored, turn):
    await turn(change(3, "up()"), OPEN)
    mirrored.merge(only_pull(mirrored)[0]["number"])

    await turn(change(20, "later()"), OPEN)

    first, second = (pull["head"]["ref"] for pull in mirrored.pulls_by_gofer())
    mirrored.fetch()
    assert first != second
    assert mirrored.repo.git("diff", "--numstat", f"main...{second}") == "1\t1\tapp.py"


@pytest.mark.parametrize("disguise", [{}, {".gitattributes": "* -diff\n"}])
async def test_a_secret_stops_it_even_with_an_allow_rule(github, turn, set_env, disguise):
    set_env(GOFER_ALLOW="open_pull_request")
    files = disguise | {"keys.py": f"key = '{TOKEN}'\n"}

    said = await turn(*(write(*file) for file in files.items()), OPEN)

    assert "keys.py:1 seems to add a secret" in said and TOKEN not in said
    assert github.branches() == ["main"]


async def test_nothing_is_pushed_unless_it_is_on_and_approved(github, turn):
    assert "Nothing in api differs from main" in await turn(OPEN)
    turn.person = Person("denied")
    assert "Denied" in await turn(write(".github/workflows/ci.yml", "on: push\n"), OPEN)
    configure(write=False)
    assert "write = true" in await turn(OPEN)

    [asked] = turn.person.asked
    assert asked.summary.startswith("It changes CI") and "workflows/ci.yml." in asked.detail
    assert github.branches() == ["main"]


async def test_the_description_follows_the_template_and_says_what_ran(sandbox, github, turn, model):
    template = "## Why\n<!-- Say why. -->\n\n## Checklist\n- [ ] Docs\n"
    push_to(github, "main", {".github/PULL_REQUEST_TEMPLATE.md": template})
    github.has_drafts = False
    configure(write=True, test="grep -q up app.py")
    model.will(COMMIT, {"markdown": "## Why\nAsk @author.\n\n## Checklist\n- [x] Tests pass\n"})

    await turn(("work_on", {"ref": "main"}), change(3, "up()"), ("run_tests", {}), OPEN)

    pull, _ = only_pull(github)
    assert pull["title"] == "WIP: Round up"
    assert pull["body"].startswith("## Why\nAsk @\u200bauthor.\n\n## Checklist\n\n")
    assert "**Tests passed**" in pull["body"] and "exited with 0" in pull["body"]


async def test_from_a_checkout_in_place_only_the_talks_files_go_and_its_git_is_left_alone(
    project, turn, workspace, tmp_path
):
    mine = project.repo.clone(workspace / "api").stage({"staged": "mine\n"})
    mine.git("remote", "set-url", "origin", project.url)
    mine.git("config", "remote.origin.pushurl", str(Repo.create(tmp_path / "elsewhere").path))
    mine.write({".git/hooks/pre-push": f"#!/bin/sh\ntouch {tmp_path}/hooked\n"})
    (mine.path / ".git/hooks/pre-push").chmod(0o755)
    git_folder = contents(mine.path / ".git")

    await turn(change(3, "up()"))
    await turn(OPEN)
    _, head = only_pull(project)
    push_to(project, head, {"theirs": "kept\n"})
    await turn(change(20, "later()"), OPEN)

    only_pull(project)
    assert project.repo.git("diff", "--numstat", "main", head) == "2\t2\tapp.py\n1\t0\ttheirs"
    assert contents(mine.path / ".git") == git_folder and not (tmp_path / "hooked").exists()
    assert not (mine.path / "theirs").exists()


async def test_unpushed_commits_in_place_go_as_part_of_one_that_is_screened(on_github, turn, mine):
    mine.commit("Oops", {"keys.py": TOKEN}), mine.commit("Gone", {"keys.py": "none\n"})

    await turn(OPEN)

    _, head = only_pull(on_github)
    assert on_github.repo.git("rev-list", "--count", f"main..{head}") == "1"
    assert on_github.repo.git("show", f"{head}:keys.py") == "none"


async def test_in_place_its_owners_cleanups_and_pulls_are_not_pushed(on_github, turn, mine):
    mine.write({"notes": "private\n"})
    (Path(os.environ["GOFER_HOME"]) / "gofer.toml").unlink()
    await turn(change(3, "up()"))
    configure(write=True, test="test -e notes")
    assert "Tests passed" in await turn(("run_tests", {}))
    assert "not run: the checkout has other files" in await turn(OPEN)
    push_to(on_github, "main", {"colleague.py": "1\n"})
    mine.git("checkout", "app.py"), mine.git("pull", str(on_github.repo.path), "main")

    await turn(change(20, "later()"), OPEN)

    _, head = only_pull(on_github)
    assert on_github.repo.git("diff", "--numstat", f"main...{head}") == "2\t2\tapp.py"


async def test_in_place_nothing_goes_that_the_approval_could_not_show(
    on_github, turn, mine, set_env
):
    set_env(GOFER_DENY="read_file(api/hr)")
    mine.commit("Pay", {"hr/pay": "salaries\n"})

    assert "a file that a rule hides" in await turn(change(3, "up()"), OPEN)
    assert on_github.branches() == ["main"]


async def test_the_shell_cannot_merge_in_a_persons_unpushed_history(sandbox, on_github, turn, mine):
    mine.commit("Oops", {"keys.py": TOKEN}), mine.commit("Gone", {"keys.py": "none\n"})
    unpushed = mine.git("rev-parse", "HEAD")

    await turn(("work_on", {"ref": "main"}), shell(f"merge {unpushed}"), OPEN)

    assert TOKEN not in on_github.repo.git("log", "-p", only_pull(on_github)[1])


async def test_the_commits_writer_gets_the_title_apart_and_no_made_up_commit(github, turn, model):
    await turn(change(3, "up()"), OPEN)

    [request] = model.requests
    assert "Round up\nRefunds were short." in request.text
    assert "Commits that this one replaces" not in request.text


async def test_a_template_of_only_comments_costs_no_model_call(github, turn, model):
    template = "<!--\n# Describe it.\n-->\n\n<!-- Link the issue. -->\n"
    push_to(github, "main", {".github/pull_request_template.md": template})

    await turn(("work_on", {"ref": "main"}), change(3, "up()"), OPEN)

    assert only_pull(github)[0]["body"].startswith("Refunds were short.\n\n")
    assert not any("The template:" in request.text for request in model.requests)
