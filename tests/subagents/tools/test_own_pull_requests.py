"""What Gofer does with a pull request that it has opened."""

import json
import re

import pytest

from tests.support.forge import refusal
from tests.support.mirrors import branch
from tests.support.projects import configure, edited, propose, push_to, reference
from tests.support.pushing import OPEN, change, only_pull
from tests.support.reading import EXPLAINED
from tests.support.tools import Person

TOKEN = "ghp_" + "a1" * 18
pytestmark = pytest.mark.usefixtures("open_profile", "writing")


def update(number=1, **fields):
    return "update_pull_request", {"number": number} | fields


def reply(thread, number=1):
    return "comment", {"number": number, "body": "Done, @reviewer.", "thread": int(thread)}


async def threads_of(turn, number=1):
    return re.findall(
        r"in thread (\d+)", await turn(("read_issue", {"number": number, "is_pull": True}))
    )


@pytest.fixture
async def opened(github, turn):
    await turn(change(3, "up()"), OPEN)
    turn.person.asked.clear()
    return github.numbered(1)


async def test_one_approval_changes_it_all_and_a_retry_does_nothing(mirrored, turn):
    await turn(change(3, "up()"), OPEN)
    body = f"Ask @author about {TOKEN}. All tests pass."
    call = update(title="Round up for @all", body=body, ready=True, reviewers=["@Reviewer"])

    said = await turn(call)
    again = await turn(call)

    pull, _ = only_pull(mirrored)
    assert (pull["title"], pull["draft"]) == ("Round up for @\u200ball", False)
    notes = "Ask @\u200bauthor about [redacted]."
    assert pull["body"].startswith(f"{notes}\n\n<!--")
    assert "**Tests not run**" in pull["body"] and "Posted by Gofer" in pull["body"]
    assert [one["login"] for one in pull["requested_reviewers"]] == ["reviewer"]
    _, asked = turn.person.asked
    assert all(it in asked.detail for it in (pull["title"], notes, "draft", "reviewer is asked"))
    assert said.startswith("Updated") and "already" in again


async def test_a_new_title_leaves_a_draft_and_later_pushes_keep_the_new_text(mirrored, turn):
    await turn(change(3, "up()"), OPEN)
    whole = re.sub("<!--.*?-->\n?", "", only_pull(mirrored)[0]["body"])

    await turn(update(title="WIP: Round", body=whole.replace("short", "low")))
    await turn(change(20, "later()"), OPEN)

    pull, _ = only_pull(mirrored)
    assert (re.sub("^(WIP|Draft): ", "", pull["title"]), pull["draft"]) == ("Round", True)
    assert pull["body"].startswith("Refunds were low.")
    assert (pull["body"].count("**Tests"), pull["body"].count("Posted by")) == (1, 1)


async def test_where_github_has_no_drafts_ready_takes_out_the_prefix(github, turn):
    github.has_drafts = False

    await turn(change(3, "up()"), OPEN, update(ready=True))

    assert only_pull(github)[0]["title"] == "Round up"


async def test_a_failure_says_what_was_done_and_what_was_not(mirrored, turn):
    await turn(change(3, "up()"), OPEN)

    said = await turn(update(title="Round", reviewers=["nobody", "reviewer"]))

    assert "Done: change the title. Not done: ask nobody to review, ask reviewer" in said


async def test_githubs_refusal_to_mark_it_ready_is_no_success(opened, github, turn):
    github.reading_token()

    said = await turn(update(ready=True))

    assert "Resource not accessible" in said and "Not done: mark it ready" in said


async def test_a_lost_reply_is_no_failure(opened, github, forge, turn):
    def lose_reply(request):
        if request.path.endswith("/requested_reviewers"):
            github.ask(1, "reviewer")
            return refusal(502, "Bad gateway")
        return None

    forge.interfere = lose_reply

    assert (await turn(update(reviewers=["reviewer"]))).startswith("Updated")


@pytest.mark.parametrize(
    ("meanwhile", "error"),
    [({"state": "closed"}, "merged or closed"), (None, "edited the description meanwhile")],
)
async def test_what_happens_during_the_approval_is_not_overwritten(opened, turn, meanwhile, error):
    edit = meanwhile or {"body": f"Mine. {opened['body']}"}
    turn.person = Person(meanwhile=lambda: opened.update(edit))

    assert error in await turn(update(body="Gofer's."))
    assert "Gofer's." not in opened["body"]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({}, "Give title, body, ready or reviewers"),
        ({"title": "WIP:"}, "1 to 200 characters"),
        ({"title": "x" * 201}, "1 to 200 characters"),
        ({"title": "All tests pass"}, "Only Gofer's own test run"),
        ({"body": "All tests pass."}, "say what changed"),
        ({"reviewers": ["acme/everyone"]}, "not the name of an account"),
        ({"number": 2, "ready": True}, "#2 is an issue"),
    ],
)
async def test_bad_input_is_explained_before_anyone_is_asked(opened, github, turn, fields, error):
    github.issue("Slow login")

    assert error in await turn(update(**fields))
    assert turn.person.asked == []


@pytest.mark.parametrize(
    "difference",
    [{"user": {"login": "author"}}, {"body": "By hand."}, {"ref": "topic"}, {"repo": {"id": 2}}],
)
async def test_a_pull_request_that_gofer_did_not_open_is_left_alone(
    opened, github, turn, difference
):
    github.say_on_line(1, "reviewer", "app.py", 3, "Why?")
    [thread] = await threads_of(turn)
    is_about_head = difference.keys() <= opened["head"].keys()
    (opened["head"] if is_about_head else opened).update(difference)

    assert "did not open #1" in await turn(update(ready=True))
    assert "did not open #1" in await turn(reply(thread))
    assert turn.person.asked == []


@pytest.mark.parametrize(
    ("rules", "is_changed"),
    [
        ({"GOFER_ALLOW": "update_pull_request"}, True),
        ({"GOFER_ALLOW": "*,open_pull_request"}, False),
        ({"GOFER_ALLOW": "update_pull_request", "GOFER_DENY": "open_pull_request"}, False),
        ({"GOFER_ALLOW": "update_pull_request", "GOFER_PROFILE": "locked"}, False),
    ],
)
async def test_it_needs_its_own_allow_rule_and_gets_round_no_other(
    opened, turn, set_env, rules, is_changed
):
    set_env(**rules)
    turn.person = None

    await turn(update(ready=True))

    assert opened["draft"] != is_changed


async def test_nothing_is_changed_once_writing_is_off(opened, turn):
    configure(write=False)

    assert "write = true" in await turn(update(ready=True))


async def test_each_thread_gets_its_answer_once(mirrored, turn):
    await turn(change(3, "up()"), OPEN)
    mirrored.say_on_line(1, "reviewer", "app.py", 3, "Why?")
    mirrored.say_on_line(1, "reviewer", "app.py", 4, "And this?")
    first, second = await threads_of(turn)

    await turn(reply(first), reply(second))

    assert "posted already" in await turn(reply(first))
    assert sorted(await threads_of(turn)) == sorted([first, second] * 2)
    assert mirrored.comments_by_gofer(1) == []
    asked = turn.person.asked[-1]
    assert asked.summary == f"Reply on api{reference(mirrored, 1)}, in the thread at app.py:4"
    assert asked.detail.startswith("Done, @\u200breviewer.")
    assert "has no thread 987654" in await turn(reply(987654))


async def test_explain_reads_it_from_the_forge_while_gofer_has_a_checkout(opened, turn, model):
    model.will(EXPLAINED)

    await turn(("sub_agent_explain", {"text": opened["html_url"]}))

    assert "3 +up()" in model.requests[-1].text


async def test_the_radar_warns_of_others_and_not_of_gofers_own_branch(opened, github, turn):
    alone = await turn(("radar", {}))
    propose(github, "theirs", edited(line_3="down()"))
    together = await turn(("radar", {}))

    assert "gofer" not in f"{alone}{together}".lower()
    assert json.loads(alone)["also_changing_your_paths"] == []
    [other] = json.loads(together)["also_changing_your_paths"]
    [overlap] = json.loads(together)["overlaps"]
    assert (other["name"], {overlap["a"], overlap["b"]}) == ("theirs", {"theirs", "your branch"})


async def test_in_place_the_radar_warns_of_the_branch_only_once_someone_adds_to_it(
    on_github, mine, turn
):
    branch(on_github.repo, "topic", edited(line_9="mine()"))
    mine.git("fetch", "-q", str(on_github.repo.path), "topic:topic")
    mine.git("checkout", "-q", "topic")

    before = json.loads(await turn(change(3, "up()"), OPEN, ("radar", {})))
    push_to(on_github, "topic", edited(line_9="theirs()"))
    after = json.loads(await turn(("radar", {})))

    assert before["also_changing_your_paths"] == []
    assert [one["name"].rpartition("/")[2] for one in after["also_changing_your_paths"]] == [
        "topic"
    ]


@pytest.mark.parametrize(
    ("table", "files", "subject"),
    [
        ({}, {}, "[FIX] Round refunds up"),
        ({"commit_style": "conventional"}, {}, "fix: round refunds up"),
        (
            {},
            {".commitlintrc.json": '{"extends": ["@commitlint/config-conventional"]}'},
            "fix: round refunds up",
        ),
    ],
)
async def test_its_commits_follow_the_log_unless_a_style_is_set(
    github, turn, table, files, subject
):
    for title in ("[FIX] Stop paying twice", "[FEAT] Add gifts", "[DOCS] Explain refunds"):
        github.repo.commit(title, files)
    configure(write=True, **table)

    await turn(("work_on", {"ref": "main"}), change(3, "up()"), OPEN)

    assert github.repo.git("log", "-1", "--format=%s", only_pull(github)[1]) == subject
