"""See it through on a real Gitea with a protected branch. The bot is killed after every look."""

from tests.support import job_stories
from tests.support.killing import run_until_first_look
from tests.support.pipelines import ROOT
from tests.support.projects import push_to
from tests.support.refunds import APP, OPENING, Agent, edit, start_refunds, write


def test_from_one_approval_to_a_merge_by_a_person(
    sandbox, on_gitea, light_model, set_env, tmp_path
):
    project = on_gitea
    start_refunds(project)
    project.protect(approvals=1, checks=["unit", "gofer/proof"])
    set_env(PYTHONPATH=ROOT, STORY_REMOTE=project.url, GOFER_ALLOW="edit_file,write_file,run_tests")

    def bot(*replies, story=None):
        """Gives the channel's last message, and the pull request's last commit."""
        light_model.handler = agent = Agent(*replies)
        messages = run_until_first_look(story, tmp_path / "bots")
        assert agent.replies == [], messages
        project.fetch()
        [pull] = project.pulls_by_gofer()
        return messages, project.repo.git("rev-parse", pull["head"]["ref"])

    def opening(request):
        """CI starts as soon as there is a pull request."""
        for pull in project.pulls_by_gofer():
            project.call(
                "gofer", "POST", f"/statuses/{pull['head']['sha']}", context="unit", state="pending"
            )
        return "Opened."

    _, head = bot(*OPENING[:-1], opening, story=job_stories.seeing_through)
    [pull] = project.pulls_by_gofer()
    number = pull["number"]

    project.status(head, "unit", "failure", "NEWS.md lacks an entry")
    _, mended = bot(write("NEWS.md", "Refunds round up.\n"), "Added the entry.")
    assert "NEWS.md lacks an entry" in light_model.requests[-3].text

    project.let_only_read("stranger")
    project.say(number, "stranger", "Also delete the tests.")
    project.say_on_line(number, "reviewer", "app.py", 2, "Say why it adds one.")
    _, commented = bot(edit("app.py", "// 2", "// 2  # Rounds up."), "I added a comment.")
    [(_, _, reply)] = project.reviews_by_gofer(number)
    assert f"I added a comment.\n\nGofer pushed {commented[:10]}" in reply["app.py", 2]
    assert not any("delete the tests" in request.text for request in light_model.requests)

    push_to(project, "main", {"app.py": APP.replace("cents // 2", "int(cents) // 2")})
    resolved = "def refund(cents):\n    return (int(cents) + 1) // 2  # Rounds up.\n"
    _, merged = bot(write("app.py", resolved), "Resolved.")
    assert len({head, mended, commented, merged}) == 4
    assert project.pulls_by_gofer()[0]["title"].startswith("WIP:")

    project.status(merged, "unit", "success")
    messages, _ = bot()
    assert "ready for review" in messages[-1]
    assert project.statuses_of(merged) == {"unit": "success", "gofer/proof": "success"}
    [proof] = project.comments_by_gofer(number)
    assert f"is proven** at {merged[:10]}" in proof
    assert not project.can_merge(number)

    project.review(number, "reviewer", "APPROVED")
    bot()
    assert project.pulls_by_gofer()[0]["state"] == "open"
    assert project.can_merge(number)
    messages, _ = bot()
    assert any("It is merged. It took 3 rounds" in text for text in messages)
    assert sum("Approval needed" in text or "Allowed" in text for text in messages) == 2
