import pytest

from subagents.team.alerts import forge as forge_alerts
from tests.support.chat import buttons
from tests.support.clones import bind_channel, posts
from tests.support.forge import refusal
from tests.support.mirrors import by, mirror_of
from tests.support.projects import edited, is_on_gitlab, propose, push_to, reference
from tests.support.team import running_team, shown


@pytest.fixture(autouse=True)
def _forge_first(request):
    """The bot reads its settings as it starts."""
    for name in {"project", "on_github", "model"}.intersection(request.fixturenames):
        request.getfixturevalue(name)


async def watching(team, project, **options):
    """Gives the linked members by their accounts."""
    await mirror_of(team.bot.engine, project.url)
    people = {name: team.join(name) for name in ("author", "reviewer", "stranger")}
    for name, member in people.items():
        await member.slash(team.channel, "link", account=f" @{name.title()}")
    await team.slash("watch on", **options)
    return people


async def after_a_round(team):
    await team.env.advance_time(team.bot.settings.mirror_fetch_seconds)
    return posts(team.channel)


def pinged(message):
    return sorted(one.name for one in message.mentions)


async def test_a_branch_that_is_red_after_unchecked_commits_gives_the_range_and_turns_green(
    project, model, team
):
    green = project.repo.git("rev-parse", "main")
    project.status("main", "unit", "success")
    await watching(team, project)
    culprit = push_to(project, "main", edited(line_3="round_down()"), env=by("Author"))
    first_red = push_to(project, "main", {"notes.md": "Harmless.\n"}, env=by("Reviewer"))
    project.status(first_red, "unit", "failure", "1099 != 1100")
    later = push_to(project, "main", {"later.md": "After it broke.\n"}, env=by("Stranger"))
    project.status(later, "unit", "failure", "1099 != 1100")

    [alert] = await after_a_round(team)
    assert pinged(alert) == []
    assert f"is red since one of 2 commits, [`{green[:7]}..{first_red[:7]}`]" in shown(alert)
    assert "reviewer" not in shown(alert).lower()

    await team.restart()
    model.will({"explanation": "It rounds down.", "fix": "Round up.", "commit": culprit[:7]})
    why = shown((await team.member.click(alert, label="Why red?")).response)
    assert why.startswith(f"**Likely commit:** [`{culprit[:7]}`]")
    sent = model.requests[0].text
    assert ("+round_down()" in sent, "Harmless." in sent, "After it" in sent) == (True, True, False)

    fix = push_to(project, "main", edited())
    project.status(fix, "unit", "pending")
    assert "is red" in shown((await after_a_round(team))[0])
    project.status(fix, "unit", "success")
    [cleared] = await after_a_round(team)
    assert (cleared.id, cleared.components) == (alert.id, [])
    assert shown(cleared).startswith("✅ **api main** is green again")


async def test_a_commit_that_the_model_makes_up_is_not_named(on_github, model, team):
    on_github.status("main", "unit", "success")
    await watching(team, on_github)
    push_to(on_github, "main", {"a": "1"})
    on_github.run(red := push_to(on_github, "main", {"b": "2"}), {"unit": "failure"}, "Boom")
    [alert] = await after_a_round(team)
    model.will({"explanation": "It broke.", "fix": "", "commit": "abcdef0"})

    why = shown((await team.member.click(alert, label="Why red?")).response)

    assert why.startswith(f"**First red commit:** [`{red[:7]}`]")
    assert "one of 2 commits" in why
    assert "Test Author" not in why


async def test_a_red_commit_whose_parent_was_green_is_named_and_its_author_pinged(project, team):
    project.status("main", "unit", "success")
    people = await watching(team, project)
    if is_on_gitlab(project):  # It does not say whose account a commit's address is.
        await people["author"].slash(team.channel, "link", identity="author@example.com")
    culprit = push_to(project, "main", {"a": "1"}, env=by("Author"))
    project.status(culprit, "unit", "failure")
    project.status(push_to(project, "main", {"b": "1"}, env=by("Stranger")), "unit", "failure")

    await after_a_round(team)
    [alert] = await after_a_round(team)

    assert pinged(alert) == ["author"]
    assert f"**api main** is red since [`{culprit[:7]}`]" in shown(alert)


async def test_a_parent_that_never_ran_the_failing_check_is_not_green(on_github, team):
    on_github.status("main", "unit", "success")
    await watching(team, on_github)
    on_github.status(push_to(on_github, "main", {"data.csv": "broken\n"}), "lint", "success")
    on_github.status(push_to(on_github, "main", edited(line_3="harmless()")), "unit", "failure")

    [alert] = await after_a_round(team)

    assert "is red since one of 2 commits" in shown(alert) and pinged(alert) == []


async def test_a_check_that_is_new_blames_the_commit_that_brought_it(on_github, team):
    on_github.status("main", "unit", "success")
    await watching(team, on_github)
    culprit = push_to(on_github, "main", {"lint.toml": "strict\n"})
    on_github.status(culprit, "lint", "failure")

    [alert] = await after_a_round(team)

    assert f"is red since [`{culprit[:7]}`]" in shown(alert)


async def test_nobody_is_blamed_where_no_commit_was_ever_green(on_github, team):
    await watching(team, on_github)
    on_github.run(push_to(on_github, "main", {"a": "1"}, env=by("Author")), {"unit": "failure"})

    [alert] = await after_a_round(team)

    assert pinged(alert) == []
    assert shown(alert).startswith("🔴 **api main** is red\n")


async def test_runs_that_only_found_a_commit_at_the_head_alert_nobody(on_github, model, team):
    await watching(team, on_github)
    on_github.run("main", {"unit": "success"})
    head = push_to(on_github, "main", {"a": "1"}, env=by("Author"))
    on_github.run(head, {"unit": "success"})
    for event in ("dynamic", "issue_comment", "schedule"):
        nightly = on_github.run(head, {"unit": "failure"}, "Boom", event=event)
    model.will({"explanation": "A server was down.", "fix": ""})

    assert await after_a_round(team) == []
    assert "checks passing" in shown(await team.slash("gitstatus", repo="api"))
    explained = await team.slash("explain", text=f"{on_github.url}/actions/runs/{nightly}")
    assert shown(explained).startswith("A server was down.")


async def test_a_nightly_that_passed_does_not_make_the_next_commit_the_culprit(
    on_github, model, team
):
    on_github.run("main", {"unit": "success"})
    await watching(team, on_github)
    unchecked = push_to(on_github, "main", {"a": "1"})
    on_github.run(unchecked, {"stale": "success"}, workflow=2, event="schedule")
    red = push_to(on_github, "main", {"b": "1"}, env=by("Author"))
    on_github.run(red, {"audit": "failure"}, "The nightly's log", workflow=3, event="schedule")
    on_github.run(red, {"unit": "failure"}, "The push's log")
    model.will({"explanation": "It broke.", "fix": "", "commit": ""})

    [alert] = await after_a_round(team)
    await team.member.click(alert, label="Why red?")

    assert pinged(alert) == []
    assert "failed: unit" in shown(alert)
    assert "The push's log" in model.requests[0].text


async def test_a_review_asked_of_a_team_pings_its_linked_members_but_not_the_author(project, team):
    people = await watching(team, project, reviews=True)
    project.ask_team(propose(project, "topic"), "backend", ["author", "reviewer", "gofer"])

    [alert] = await after_a_round(team)
    inbox = await people["reviewer"].slash(team.channel, "prs")

    assert pinged(alert) == ["reviewer"]
    assert "1 waits for" in shown(inbox.response)


async def test_ready_is_posted_once_protection_allows_it_and_ends_when_the_base_moves(
    project, team
):
    project.protect(approvals=2, must_be_current=True)
    number = propose(project, "topic")
    await watching(team, project, ready=True)
    project.review(number, "reviewer", "APPROVED")
    assert await after_a_round(team) == []

    project.review(number, "stranger", "APPROVED")
    assert "Ready to merge" in shown(*await after_a_round(team))

    push_to(project, "main", {"other.py": "new\n"})
    assert "No longer ready to merge" in shown(*await after_a_round(team))


async def test_what_may_not_be_mergeable_is_only_called_approved(gitea, on_gitea, set_env):
    set_env(**gitea.settings(who=gitea.outsider(on_gitea)))
    on_gitea.protect(approvals=1)
    number = propose(on_gitea, "topic")
    push_to(on_gitea, "main", {"other.py": "new\n"})
    async with running_team() as team:
        await watching(team, on_gitea, ready=True)
        on_gitea.review(number, "reviewer", "APPROVED")

        [alert] = await after_a_round(team)

        assert "Ready" not in shown(alert)
        assert "👍 Approved:" in shown(alert)
        assert "may block the merge" in shown(alert)


async def test_a_pull_request_goes_from_one_persons_move_to_the_next(project, team):
    await watching(team, project, reviews=True, ready=True)
    number = propose(project, "topic")
    project.status("topic", "unit", "failure")
    await after_a_round(team)
    project.status("topic", "unit", "success"), project.ask(number, "reviewer")
    failed, asked = await after_a_round(team)
    assert "Its checks pass now" in shown(failed)
    assert (pinged(asked), buttons(asked)) == (["reviewer"], ["Review"])

    project.review(number, "reviewer", "APPROVED")
    _, asked, ready = await after_a_round(team)
    assert ("Reviewed" in shown(asked), pinged(ready)) == (True, ["author"])
    assert f"Ready to merge: [**api{reference(project, 1)}**]" in shown(ready)

    project.close(number)
    assert "Merged or closed" in shown((await after_a_round(team))[2])
    assert len(await after_a_round(team)) == 3


async def test_by_default_only_new_failures_are_posted(on_github, team):
    old, new = propose(on_github, "old"), propose(on_github, "new")
    on_github.status("old", "unit", "failure"), on_github.status("main", "unit", "failure")
    await watching(team, on_github)
    on_github.ask(old, "reviewer"), on_github.review(new, "reviewer", "APPROVED")
    assert await after_a_round(team) == []

    await team.slash("watch on", reviews=True)
    on_github.status("new", "unit", "failure")
    [alert] = await after_a_round(team)
    assert (f"Checks failed on [**api#{new}**]" in shown(alert), pinged(alert)) == (
        True,
        ["author"],
    )

    on_github.status(push_to(on_github, "new", {"try": "again"}), "unit", "failure")
    first, second = await after_a_round(team)
    assert ("Replaced by a new push" in shown(first), pinged(second)) == (True, ["author"])


async def test_a_burst_is_one_message_and_a_muted_member_is_not_pinged(on_github, team):
    people = await watching(team, on_github)
    await people["stranger"].slash(team.channel, "watch mute")
    for number in range(30):
        propose(on_github, f"b{number}", author=("author", "reviewer", "stranger")[number % 3])
        on_github.numbered(number + 1)["title"] = f"@everyone <@{team.member.id}> {'*' * 200}"
        on_github.status(f"b{number}", "unit", "failure")

    [burst] = await after_a_round(team)
    assert (pinged(burst), burst.mention_everyone) == (["author", "reviewer"], False)
    assert "more: see /prs." in shown(burst)

    on_github.status("b0", "unit", "success")
    [burst] = await after_a_round(team)
    assert shown(burst).count("Cleared") == 1

    await people["stranger"].slash(team.channel, "watch unmute")
    on_github.status(push_to(on_github, "b2", {"try": "again"}), "unit", "failure")
    assert pinged((await after_a_round(team))[1]) == ["stranger"]


async def test_a_review_that_waits_too_long_is_brought_up_once(on_github, team, monkeypatch):
    on_github.ask(propose(on_github, "asked"), "reviewer"), propose(on_github, "forgotten")
    propose(on_github, "wip", draft=True)
    await watching(team, on_github, reviews=True)
    tomorrow = forge_alerts.now() + forge_alerts.timedelta(hours=25)
    monkeypatch.setattr(forge_alerts, "now", lambda: tomorrow)

    await after_a_round(team)
    [alert] = await after_a_round(team)

    assert shown(alert).count("Still waiting for a review") == 2
    assert pinged(alert) == ["author", "reviewer"]


async def test_an_outage_clears_nothing_and_a_subscription_during_one_replays_nothing(
    on_github, forge, team
):
    propose(on_github, "old"), on_github.status("old", "unit", "failure")

    def break_down(request):
        return "/api/v3" in request.path and refusal(401, "Bad credentials")

    forge.interfere = break_down
    await watching(team, on_github)
    assert "Cannot read api yet" in shown(team.channel.last_message)
    forge.interfere = lambda request: None
    assert await after_a_round(team) == []

    propose(on_github, "new"), on_github.status("new", "unit", "failure")
    await after_a_round(team)
    forge.interfere = break_down
    [alert] = await after_a_round(team)
    assert "Checks failed" in shown(alert)


async def test_a_channel_hears_only_of_what_it_sees_and_nothing_once_it_is_off(
    on_github, team, make_repo
):
    make_repo("web")
    await watching(team, on_github)
    await bind_channel(team, "web")
    on_github.status("main", "unit", "failure")

    assert await after_a_round(team) == []
    assert "on no forge" in shown(await team.slash("watch on"))
    assert "Alerts are off" in shown(await team.slash("watch off"))


async def test_a_second_breakage_within_one_round_pings_its_own_author(on_github, team):
    on_github.status("main", "unit", "success")
    await watching(team, on_github)
    on_github.status(push_to(on_github, "main", {"a": "1"}, env=by("Author")), "unit", "failure")
    await after_a_round(team)
    on_github.status(push_to(on_github, "main", {"a": "2"}), "unit", "success")
    on_github.status(push_to(on_github, "main", {"a": "3"}, env=by("Stranger")), "unit", "failure")

    first, second = await after_a_round(team)

    assert "red since another commit" in shown(first)
    assert second.content.endswith("> 🔴 api main is red")
    assert pinged(second) == ["stranger"]


async def test_a_branch_that_stays_red_past_all_green_commits_is_no_news(on_github, team):
    on_github.status("main", "unit", "success")
    await watching(team, on_github)
    for pushes in (1, 20, 1):
        for _ in range(pushes):
            on_github.status(on_github.repo.commit("Still red"), "unit", "failure")
        assert len(await after_a_round(team)) == 1


async def test_one_repositorys_trouble_silences_no_other(on_github, forge, team):
    await mirror_of(team.bot.engine, forge.host("acme/a-broken").url)
    await watching(team, on_github)
    forge.interfere = lambda request: "/repos/acme/a-broken" in request.path and refusal(500, "No")
    on_github.status("main", "unit", "failure")

    assert "**api main** is red" in shown(*await after_a_round(team))


async def test_a_push_is_not_ready_before_its_checks_and_a_request_for_changes_pings(
    on_github, team
):
    number = propose(on_github, "topic")
    on_github.review(number, "reviewer", "APPROVED"), on_github.status("topic", "unit", "failure")
    await watching(team, on_github, ready=True, reviews=True)
    push_to(on_github, "topic", {"fix": "1"})
    assert await after_a_round(team) == []

    on_github.review(number, "reviewer", "CHANGES_REQUESTED")
    [alert] = await after_a_round(team)
    assert ("Changes requested" in shown(alert), pinged(alert)) == (True, ["author"])


async def test_options_keep_the_repositories_and_one_that_returns_has_no_past(
    on_github, forge, team
):
    await mirror_of(team.bot.engine, forge.host("acme/web").url)
    await watching(team, on_github, repo="api", conflicts=True)
    assert shown(await team.slash("watch on", reviews=True)).startswith("🔔 For api, I post")
    assert "api" not in shown(await team.slash("watch on", repo="web"))
    on_github.status("main", "unit", "failure")

    assert "every repository" in shown(await team.slash("watch on", repo="*"))
    assert await after_a_round(team) == []


@pytest.mark.parametrize("chosen", [{"checks": True}, {}])
async def test_a_watch_that_has_no_event_left_can_be_turned_on_again(on_github, team, chosen):
    await mirror_of(team.bot.engine, on_github.url)
    number = propose(on_github, "topic")
    off = await team.slash("watch on", default_branch=False, checks=False)
    assert "Alerts are off here" in off.content

    assert "A pull request's checks fail" in (await team.slash("watch on", **chosen)).content
    on_github.status("topic", "unit", "failure", "It broke")
    await team.make_round("forges")

    [alert] = posts(team.channel)
    assert f"#{number}" in shown(alert)
