import pytest

from tests.support.forge import refusal
from tests.support.projects import LINES, edited, propose, push_to

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def finding(line, message, **more):
    return {"path": "app.py", "line": line, "severity": "high", "message": message, **more}


def post(gofer, *options):
    return gofer("review", "api", "--changes", "#1", "--post", *options)


@pytest.fixture
def pull(on_github, gofer):
    gofer("repo", "add", on_github.url)
    return propose(on_github, "topic", edited(line_9="    pay(twice)"))


def test_findings_land_on_their_lines_once_and_a_push_adds_only_new_ones(
    project, writing, light_model, gofer
):
    propose(project, "topic", edited(line_9="    pay(twice)"))
    gofer("repo", "add", project.url)
    twice = finding(
        9, "Pays twice; ask @reviewer.", replacement="pay(once)", suggestion="Use `@once`."
    )
    light_model.will({"findings": [twice]})

    first, again = post(gofer, "--json"), post(gofer)

    [(state, body, comments)] = project.reviews_by_gofer(1)
    assert (first.code, first.json["posted"]["is_new"], state) == (0, True, "COMMENTED")
    assert "Posted by Gofer for" in body
    assert comments["app.py", 9].startswith(
        "**high** · Pays twice; ask @\u200breviewer.\n\nFix: Use `@once`.\n\n"
        "```suggestion\n    pay(once)\n```"
    )
    assert (again.code, "Nothing is new" in again.err) == (0, True)
    assert "posted: post_review: http" in gofer("audit").out

    moved = edited(line_1="import money\nimport time", line_9="    pay(twice)", line_20="sleep(9)")
    push_to(project, "topic", moved)
    light_model.will({"findings": [finding(10, "Double payment."), finding(21, "It blocks.")]})
    post(gofer)

    _, (_, body, comments) = project.reviews_by_gofer(1)
    assert (body.startswith("**1 new finding**"), list(comments)) == (True, [("app.py", 21)])


def test_the_model_reads_the_title_and_the_forge_gets_summary_links_and_folded_notes(
    project, writing, light_model, gofer
):
    propose(project, "topic", edited(line_9="    pay(twice)"))
    gofer("repo", "add", project.url)
    note = finding(8, "An odd name.", severity="style")
    light_model.will({"summary": "It pays @all.", "findings": [note, finding(9, "Pays twice.")]})

    document, again = post(gofer, "--json").json, post(gofer)

    [(_, body, comments)] = project.reviews_by_gofer(1)
    title = gofer("prs", "--json").json["pulls"][0]["title"]
    assert f"in its author's words\n> {title}" in light_model.requests[0].text
    assert document["links"]["app.py:9"].endswith("/app.py#L9")
    assert body.startswith("It pays @\u200ball.\n\n**1 finding**")
    assert "<summary>1 style note</summary>\n\n`app.py:8` An odd name." in body
    assert (list(comments), "Nothing is new" in again.err) == ([("app.py", 9)], True)


def test_a_push_during_the_review_moves_a_finding_or_puts_it_in_the_body(
    project, writing, light_model, gofer
):
    propose(project, "topic", edited(line_9="pay(twice)", line_20="sleep(9)", line_28="exit()"))
    gofer("repo", "add", project.url)

    def answer(request):
        push_to(project, "topic", edited(line_1="one\ntwo\nthree", line_9="pay(twice)"))
        found = {9: "Pays twice.", 20: "It blocks.", 27: "Never cleans up."}
        return {"findings": [finding(*one, replacement="fixed()") for one in found.items()]}

    light_model.handler = answer
    post(gofer)

    [(_, body, comments)] = project.reviews_by_gofer(1)
    assert list(comments) == [("app.py", 11)]
    assert "`app.py:20`, which is not in the diff now:\n**high** · It blocks." in body
    assert ("Never cleans up." in body, "suggestion" in body) == (True, False)


def test_a_finding_in_a_renamed_file_is_on_its_line(on_github, writing, light_model, gofer):
    on_github.repo.git("checkout", "-qb", "topic"), on_github.repo.git("mv", "app.py", "é [1].py")
    on_github.repo.commit("Move", {"é [1].py": "".join(LINES[:-1])})
    on_github.repo.git("config", "core.quotePath", "false")
    on_github.repo.git("checkout", "-q", "main"), on_github.open_pull("topic")
    gofer("repo", "add", on_github.url)
    light_model.will({"findings": [finding(29, "The last step is gone.", path="é [1].py")]})

    post(gofer)

    assert list(on_github.reviews_by_gofer(1)[0][2]) == [("é [1].py", 29)]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"GOFER_CONFIG": "/dev/null"}, "write = true under [repos.api]"),
        ({"GOFER_PROFILE": "locked"}, "view only"),
        ({"GOFER_DENY": "post_review"}, "not among the tools"),
    ],
)
def test_a_refusal_comes_before_the_review_is_paid_for(
    pull, writing, light_model, gofer, set_env, settings, why
):
    set_env(**settings)

    ran = post(gofer)

    assert (ran.code, why in ran.err, light_model.requests) == (1, True, [])


def test_only_a_pull_request_can_be_posted_on(pull, writing, gofer):
    ran = gofer("review", "--changes", "topic", "--post")

    assert (ran.code, "needs a pull request" in ran.err) == (2, True)


def test_no_finding_posts_nothing(pull, on_github, writing, light_model, gofer):
    light_model.will({"findings": []})

    assert (post(gofer).code, on_github.reviews_by_gofer(1)) == (0, [])


def test_a_posted_suggestion_is_indented_and_one_that_breaks_the_file_is_left_out(
    project, writing, light_model, gofer
):
    code = "class Stats:\n    def mean(self, total, count):\n        return total // count\n"
    propose(project, "topic", {"app.py": code})
    gofer("repo", "add", project.url)
    findings = [
        finding(3, "It rounds down.", replacement="    return total / count"),
        finding(2, "It needs no instance.", replacement="def mean(total, count)"),
        finding(1, "A vague name.", suggestion="```suggestion\n  class Means:\n```"),
    ]
    light_model.will({"findings": findings})

    post(gofer)

    [(_, _, comments)] = project.reviews_by_gofer(1)
    assert "```suggestion\n        return total / count\n```" in comments["app.py", 3]
    assert "suggestion" not in comments["app.py", 2] + comments["app.py", 1]


def test_a_secret_is_not_posted_nor_suggested(pull, on_github, writing, light_model, gofer):
    light_model.will({"findings": [finding(9, f"Uses {SECRET}.", replacement=f"pay('{SECRET}')")]})

    post(gofer)

    [(_, _, comments)] = on_github.reviews_by_gofer(1)
    assert "Uses [redacted]." in comments["app.py", 9]
    assert "suggestion" not in comments["app.py", 9]


def test_a_retry_after_a_lost_reply_posts_nothing_more(
    pull, on_github, forge, writing, light_model, gofer
):
    def lose_the_reply(request):
        if request.path.endswith("/reviews") and request.body:
            forge.interfere = lambda request: refusal(502, "Bad gateway")
            return forge.answer(request, {}, request.body) and refusal(502, "Bad gateway")
        return None

    light_model.will({"findings": [finding(9, "Pays twice.")]})
    forge.interfere = lose_the_reply
    failed = post(gofer, "--json")
    forge.interfere = lambda request: None

    assert (failed.code, "not answering" in failed.json["error"]) == (1, True)
    assert failed.json["findings"][0]["message"] == "Pays twice."
    assert (post(gofer).code, len(on_github.reviews_by_gofer(1))) == (0, 1)


def test_a_missing_scope_is_named_and_the_review_is_kept(
    gitea, on_gitea, writing, light_model, gofer, set_env
):
    propose(on_gitea, "topic", edited(line_9="pay(twice)"))
    gofer("repo", "add", on_gitea.url)
    light_model.will({"findings": [finding(9, "Pays twice.")]})
    set_env(**gitea.settings("read:repository", "read:issue"))

    refused = post(gofer)
    set_env(**gitea.settings("write:repository", "read:issue"))

    assert (refused.code, "Pays twice." in refused.out) == (1, True)
    assert "GITEA_TOKEN lacks the scope write:repository" in refused.err
    assert (post(gofer).code, post(gofer).code) == (0, 0)
    assert (len(on_gitea.reviews_by_gofer(1)), len(light_model.requests)) == (1, 1)
