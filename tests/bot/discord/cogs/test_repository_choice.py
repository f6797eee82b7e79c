import pytest

from tests.support.team import shown

DRAFT = {"type": "fix", "subject": "retry hooks", "body": ""}


@pytest.fixture
def two_of_three_changed(make_repo):
    make_repo("api").write({"pay.py": "charge()\n"})
    make_repo("app").stage({"hooks.py": "retry()\n"})
    make_repo("docs")


def offered(reply):
    options = reply.components[0]["components"][0]["options"]
    return {option["label"]: option["value"] for option in options}


@pytest.mark.parametrize("options", [{}, {"repo": "ap*"}])
async def test_review_offers_the_changed_repositories(two_of_three_changed, model, team, options):
    menu = await team.slash("review", **options)
    assert list(offered(menu)) == ["api", "app"]
    assert not model.requests
    model.will({"findings": []})

    await team.member.select(menu, [offered(menu)["api"]])

    assert "Read working tree of api" in shown(menu)


async def test_the_pick_keeps_the_hint_across_a_restart(two_of_three_changed, model, team):
    menu = await team.slash("commitmsg", hint="for Stripe")
    await team.restart()
    model.will(DRAFT)

    await team.member.select(menu, [offered(menu)["app"]])

    assert "fix: retry hooks" in shown(menu)
    assert "for Stripe" in model.requests[0].text


async def test_named_changes_may_be_in_a_clean_repository(two_of_three_changed, model, team):
    menu = await team.slash("review", changes="HEAD")
    model.handler = lambda request: {"findings": []}

    await team.member.select(menu, [offered(menu)["docs"]])

    assert "in docs" in shown(menu)


async def test_another_mistake_gets_its_own_message(two_of_three_changed, model, team):
    reply = await team.slash("review", repo="api", changes="no-such-branch")

    assert "no-such-branch" in reply.content
    assert not reply.components
