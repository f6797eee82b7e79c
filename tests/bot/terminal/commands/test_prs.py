import pytest

from tests.support.forge import refusal
from tests.support.mirrors import branch
from tests.support.projects import edited, is_on_gitlab, propose, push_to, reference

KEYS = ("draft", "reviewers", "conflicts", "checks", "waiting_on")


def moves(ran):
    return {one["number"]: tuple(one[key] for key in KEYS) for one in ran.json["pulls"]}


def test_each_pull_request_says_whose_move_it_is(project, gofer):
    names = ("asked", "red", "running", "objected", "ready")
    asked, red, running, objected, ready = (propose(project, name) for name in names)
    clash, draft = (
        propose(project, "clash", edited(line_1="ours")),
        propose(project, "wip", draft=True),
    )
    push_to(project, "main", edited(line_1="theirs"))
    project.ask(asked, "gofer")
    project.status("red", "unit", "failure"), project.status("running", "unit", "pending")
    project.review(objected, "reviewer", "CHANGES_REQUESTED")
    project.ask(ready, "reviewer"), project.review(ready, "reviewer", "APPROVED")
    project.status("ready", "unit", "failure"), project.status("ready", "unit", "success")
    gofer("repo", "add", project.url)

    assert moves(ran := gofer("prs", "--json")) == {
        asked: (False, ["gofer"], False, "none", "review"),
        red: (False, [], False, "failing", "author"),
        running: (False, [], False, "pending", "checks"),
        objected: (False, [], False, "none", "author"),
        ready: (False, [], False, "passing", "merge"),
        clash: (False, [], True, "none", "author"),
        draft: (True, [], False, "none", "author"),
    }
    assert ran.json["usage"]["model_calls"] == 0
    text = gofer("prs", "api").out
    assert text.startswith(
        f"1 waits for you · 5 for the team\n\nReview api{reference(project, 1)} "
    )
    assert "  waits for gofer · by author · +2 −0 · since just now\n" in text
    assert text.endswith(f"1 draft: api{reference(project, draft)}\n")
    assert "6 pull requests wait" in gofer("gitstatus").out

    push_to(project, "objected", {"more.py": "done\n"})
    if is_on_gitlab(project):  # There an objection holds until its reviewer is asked again.
        project.ask(objected, "reviewer")
    project.status("red", "unit", "success")
    later = moves(gofer("prs", "--json"))
    assert later[objected] == (False, ["reviewer"], False, "none", "review")
    assert later[red][-2:] == ("passing", "review")


def test_a_checkout_needs_no_mirror_and_one_with_a_mirror_counts_once(project, gofer, make_repo):
    propose(project, "topic")
    make_repo("mine").git("remote", "add", "origin", project.url)

    [alone] = gofer("prs", "--json").json["pulls"]
    gofer("repo", "add", project.url)
    [mirrored] = gofer("prs", "--json").json["pulls"]

    assert (alone["repo"], mirrored["repo"]) == ("mine", "api")
    assert mirrored["size"] == {"files": 1, "additions": 2, "deletions": 0}
    assert alone["size"] == (None if is_on_gitlab(project) else mirrored["size"])


def test_the_radar_compares_a_fork_until_its_pull_request_is_closed(project, gofer):
    branch(project.repo, "ours", edited(line_3="ours")), project.push("ours")
    number = propose(project, "fix/it.lock-free", edited(line_3="theirs"), fork=True)
    gofer("repo", "add", project.url)

    [overlap] = gofer("radar", "--json").json["overlaps"]
    project.close(number)

    assert {overlap["a"], overlap["b"]} == {
        "ours",
        f"fix/it.lock-free ({reference(project, number)})",
    }
    assert overlap["conflicts"] == ["app.py"]
    assert gofer("radar", "--json").json["overlaps"] == []


def test_a_summary_is_not_all_clean_while_pull_requests_wait(on_github, gofer, make_repo):
    propose(on_github, "topic"), make_repo("web"), gofer("repo", "add", on_github.url)

    assert gofer("gitstatus").out.startswith("2 repositories · 1 pull request waits\n")


@pytest.mark.parametrize(
    ("reply", "why"),
    [(refusal(503, "Down"), "not answering"), (refusal(429, "Slow down"), "rate limit")],
)
def test_a_forge_that_fails_is_no_empty_inbox(on_github, forge, gofer, reply, why):
    gofer("repo", "add", on_github.url)
    forge.interfere = lambda request: "/api/v3" in request.path and reply

    ran, text = gofer("prs", "--json"), gofer("prs").out

    assert (ran.code, why in ran.json["error"]) == (1, True)
    assert text.startswith("No pull requests could be read")


def test_a_repository_on_no_forge_says_what_to_set(gofer, make_repo):
    make_repo("api")

    ran = gofer("prs")

    assert (ran.code, "GOFER_FORGES" in ran.err) == (2, True)


def test_a_run_of_the_checks_does_not_restart_a_wait(on_github, gofer):
    on_github.numbered(propose(on_github, "old"))["created_at"] = "2020-01-01T00:00:00Z"
    gofer("repo", "add", on_github.url), gofer("prs")

    for state in ("pending", "success"):
        on_github.status("old", "unit", state)
        assert gofer("prs", "--json").json["pulls"][0]["since"].startswith("2020")


def test_doctor_tries_gitea_and_names_a_table_that_fits_nothing(
    on_gitea, writing, gofer, make_repo
):
    def checks():
        return {one["name"]: one for one in gofer("doctor", "--json").json["checks"]}

    make_repo("web")
    before = checks()
    gofer("repo", "add", on_gitea.url)

    assert "[repos.api]" in before["workspace"]["detail"]
    assert (before["gitea"]["status"], checks()["gitea"]["status"]) == ("warning", "ok")
