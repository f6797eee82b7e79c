"""When `gofer prs` says "ready to merge". The forge's own answer to a merge is the judge."""

import json
from importlib import import_module

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from subagents.store.boards import BoardRow
from subagents.team.pulls.boards import boards_in
from tests.support.forge import refusal
from tests.support.mirrors import mirror_of
from tests.support.projects import is_on_gitlab, propose, push_to


def standing(gofer):
    [pull] = gofer("prs", "--json").json["pulls"]
    return pull["stage"], pull["reason"]


def approved(project, gofer, **rules):
    project.protect(**rules)
    number = propose(project, "topic")
    project.review(number, "reviewer", "APPROVED")
    gofer("repo", "add", project.url)
    return number


def test_approvals_count_only_if_there_are_enough_and_they_are_not_stale(project, gofer):
    number = approved(project, gofer, approvals=2, ignores_stale=True)
    assert standing(gofer) == ("review", "has 1 of 2 required approvals")

    push_to(project, "topic", {"more.py": "done\n"})
    project.wait_for_stale_reviews(number)
    project.review(number, "stranger", "APPROVED")
    # GitLab removes a stale approval, where the others keep it.
    since = "" if is_on_gitlab(project) else " since its last push"
    assert standing(gofer) == ("review", f"has 1 of 2 required approvals{since}")
    assert "has 1 of 2 required approvals" in gofer("prs").out
    assert not project.can_merge(number)

    project.review(number, "reviewer", "APPROVED")
    assert standing(gofer) == ("merge", None)
    assert project.can_merge(number)


def test_an_older_approval_counts_where_the_branch_lets_it(project, gofer):
    number = approved(project, gofer, approvals=1)
    push_to(project, "topic", {"more.py": "done\n"})
    project.wait_for_stale_reviews(number)

    assert standing(gofer) == ("merge", None)
    assert project.can_merge(number)


# GitLab cannot require a check by its name.
@pytest.mark.parametrize("project", ["github", "gitea"], indirect=True)
def test_a_required_check_that_never_ran_is_waited_for(project, gofer):
    number = approved(project, gofer, checks=("unit", "e2e"))
    project.status("topic", "unit", "success")
    assert standing(gofer) == ("checks", "requires e2e")
    assert not project.can_merge(number)

    project.status("topic", "e2e", "success")
    assert standing(gofer) == ("merge", None)
    assert project.can_merge(number)


def test_one_that_must_be_up_to_date_is_its_authors_move_once_the_base_moves(project, gofer):
    approved(project, gofer, must_be_current=True)
    assert standing(gofer) == ("merge", None)

    push_to(project, "main", {"other.py": "new\n"})

    [pull] = gofer("prs", "--json").json["pulls"]
    assert (pull["stage"], pull["waiting_on"]) == ("behind", "author")


@pytest.mark.parametrize(
    ("is_ruleset", "reason"),
    [
        (True, "has 1 of 2 required approvals"),
        (False, "its branch's protection still blocks the merge"),
    ],
)
def test_a_github_token_that_is_no_admins_still_follows_protection(
    on_github, gofer, is_ruleset, reason
):
    on_github.is_token_admin = False
    number = approved(on_github, gofer, approvals=2, checks=("unit",), is_ruleset=is_ruleset)
    on_github.run("topic", {"unit": "skipped"}, event="pull_request")
    assert standing(gofer) == ("review", reason)

    on_github.review(number, "stranger", "APPROVED")
    assert standing(gofer) == ("merge", None)


def test_githubs_verdict_decides_for_a_token_that_reads_no_rule_and_no_check_run(
    on_github, forge, gofer
):
    approved(on_github, gofer, checks=("unit",))
    forge.interfere = lambda request: (
        ("/branches/" in request.path or "check-runs" in request.path) and refusal(403, "No")
    )
    assert standing(gofer)[0] == "review"

    on_github.run("topic", {"unit": "success"})
    assert standing(gofer) == ("merge", None)


def test_nothing_is_ready_while_github_has_not_decided(on_github, gofer):
    approved(on_github, gofer, approvals=1)
    on_github.merge_state = lambda pull: "unknown"

    assert standing(gofer) == ("checks", "the forge has yet to allow the merge")


def test_a_gitea_token_that_is_no_admins_claims_only_what_it_could_read(
    gitea, on_gitea, gofer, set_env
):
    set_env(**gitea.settings(who=gitea.outsider(on_gitea)))
    number = approved(on_gitea, gofer, approvals=1, checks=("ci/{unit,lint}*",), ignores_stale=True)
    assert standing(gofer) == ("checks", "requires ci/{unit,lint}*")
    on_gitea.status("topic", "ci/unit (3.12)", "success")
    assert standing(gofer) == ("merge", None)

    on_gitea.status(push_to(on_gitea, "topic", {"more.py": "done\n"}), "ci/lint", "success")
    on_gitea.wait_for_stale_reviews(number)
    assert standing(gofer) == ("approved", "approvals from before its last push may not count")
    assert not on_gitea.can_merge(number)

    on_gitea.review(number, "reviewer", "APPROVED")
    push_to(on_gitea, "main", {"other.py": "new\n"})
    assert standing(gofer) == ("approved", "it is behind its base, which may block the merge")


def test_an_approval_by_someone_who_may_only_read_does_not_count_on_gitea(gitea, on_gitea, gofer):
    reader = gitea.outsider(on_gitea)
    on_gitea.call("gofer", "PUT", f"/collaborators/{reader}", permission="read")
    number = approved(on_gitea, gofer, approvals=2)
    on_gitea.review(number, reader, "APPROVED")

    assert standing(gofer) == ("review", "has 1 of 2 required approvals")
    assert not on_gitea.can_merge(number)


@pytest.mark.parametrize("gate", ["a newcomer's run", "a deployment"])
def test_a_run_that_waits_for_a_person_is_neither_running_nor_ready(on_github, gofer, gate):
    approved(on_github, gofer)
    on_github.run("topic", {"label": "success"}, event="pull_request_target")
    if gate == "a deployment":
        on_github.run("topic", {"deploy": "waiting"}, workflow=2)
    else:
        on_github.hold_a_run("topic")

    [pull] = gofer("prs", "--json").json["pulls"]

    assert (pull["stage"], pull["checks"], pull["waiting_on"]) == ("held", "waiting", "review")
    assert "checks wait for approval" in gofer("prs").out
    assert "checks wait for approval" in gofer("gitstatus", "api").out


async def test_a_board_stored_before_protection_was_read_is_read_again(on_github, new_context):
    number = propose(on_github, "topic")
    on_github.review(number, "reviewer", "APPROVED")
    on_github.numbered(number)["updated_at"] = "2020-01-01T00:00:00Z"
    engine = (await new_context()).engine
    mirror = await mirror_of(engine, on_github.url)
    await boards_in(engine).refresh([mirror])

    def as_an_older_gofer_stored_it(session):
        row = session.get(BoardRow, mirror.key)
        board = json.loads(row.content)
        [state] = board["pulls"]
        state["opinions"] = state.pop("review_verdicts")
        del state["obstacle"], state["trial"]["format"]
        row.content = json.dumps(board)
        session.flush()
        with Operations.context(MigrationContext.configure(session.connection())):
            import_module("subagents.store.migrations.versions.0017_documents").upgrade()

    await engine.database.write(as_an_older_gofer_stored_it)
    [stored] = (await boards_in(engine).stored([mirror]))[mirror.key].pulls
    assert stored.is_approved
    on_github.protect(approvals=2)

    [state] = (await boards_in(engine).refresh([mirror]))[mirror.key].pulls
    assert state.stage == "review"


def test_a_review_asked_of_a_team_is_in_its_members_inbox(project, gofer):
    project.ask_team(propose(project, "ours"), "backend", ["gofer"])
    project.ask_team(propose(project, "theirs"), "design", ["stranger"])
    gofer("repo", "add", project.url)

    sections = {one["number"]: one["section"] for one in gofer("prs", "--json").json["pulls"]}

    assert sections == {1: "yours", 2: "team"}


def test_a_team_whose_members_the_token_may_not_read_is_named_with_the_fix(
    gitea, on_gitea, gofer, set_env
):
    on_gitea.ask_team(propose(on_gitea, "topic"), "backend", ["gofer"])
    set_env(**gitea.settings("read:repository", "read:issue", "read:user"))
    gofer("repo", "add", on_gitea.url)

    ran = gofer("prs")

    assert ran.code == 0
    assert "/backend are not known. GITEA_TOKEN needs the scope read:organization" in ran.err
