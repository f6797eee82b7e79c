import pytest

from subagents.base.errors import GoferError
from subagents.errands.git_status import ERRAND, StatusRequest
from tests.support.model_server import Fail


@pytest.fixture(autouse=True)
def repositories(make_repo, workspace):
    billing = make_repo("services/billing", {"README.md": "# Billing\nTakes card payments.\n"})
    billing.git("remote", "add", "origin", "https://me:hunter2@github.com/acme/pay.git")
    make_repo("api", {"src/main.py": ""}), make_repo("app"), make_repo("services/search")
    make_repo("../private")
    (workspace / "way-out").symlink_to("../private")
    (workspace / "README.md").write_text("The storefront is called app.")


@pytest.fixture
def select(new_context):
    async def run(query):
        outcome = await ERRAND.run(await new_context(), StatusRequest(query))
        return [status.name for status in outcome.result.repos], " ".join(outcome.notices)

    return run


@pytest.mark.parametrize(
    ("query", "names", "notice"),
    [
        ("api", ["api"], ""),
        (' "./api/" ', ["api"], ""),
        ("api, app", ["api", "app"], ""),
        ("services", ["services/billing", "services/search"], ""),
        ("services/s*", ["services/search"], ""),
        ("AP?", ["api", "app"], ""),
        ("API", ["api"], "Took API to mean api."),
        ("biling", ["services/billing"], "Took biling to mean services/billing."),
        ("Bil", ["services/billing"], "Took Bil to mean services/billing."),
        ("services/s", ["services/search"], "Took services/s to mean services/search."),
        ("old/billing", ["services/billing"], "Took old/billing to mean services/billing."),
        ("api/src", ["api"], "api/src is inside api."),
        ("api/src/main.py", ["api"], "api/src/main.py is inside api."),
    ],
)
async def test_code_settles_what_has_one_answer(model, select, query, names, notice):
    assert await select(query) == (names, notice)
    assert model.requests == []


async def test_words_go_to_the_model_with_what_describes_each(each_model, select):
    each_model.will({"paths": ["services/billing"]})

    names, notice = await select("the payments service")

    assert names == ["services/billing"]
    assert notice == "Took “the payments service” to mean services/billing."
    [request] = each_model.requests
    assert request.model in ("claude-haiku-4-5-20251001", "gpt-4o-mini")
    for known in ("Takes card payments", "github.com/acme/pay", "The storefront is called app"):
        assert known in request.text
    assert "hunter2" not in request.text


async def test_a_wrong_proposal_gets_one_more_try(each_model, select):
    each_model.will({"paths": ["nowhere"]}, {"paths": ["app"]})

    assert (await select("apx"))[0] == ["app"]


@pytest.mark.parametrize("path", ["../private", "way-out", "/", "~", "", "a\0"])
async def test_a_proposal_outside_the_workspace_is_never_read(model, select, path):
    model.handler = lambda request: {"paths": [path]}

    with pytest.raises(GoferError, match=r"Nearest names: ap[ip], ap[ip]"):
        await select("apx")
    assert len(model.requests) == 2


@pytest.mark.parametrize("path", ["../private", "way-out", "way-out/README.md", "/etc"])
async def test_a_typed_path_outside_the_workspace_is_refused(select, path):
    with pytest.raises(GoferError, match="outside the workspace"):
        await select(path)


async def test_with_no_key_the_nearest_names_are_given(select):
    with pytest.raises(GoferError, match=r"matches “apx”. Nearest names: ap[ip], ap[ip]"):
        await select("apx")


async def test_a_prefix_of_two_names_is_not_guessed(select):
    with pytest.raises(GoferError, match=r"matches “ap”. Nearest names: ap[ip], ap[ip]"):
        await select("ap")


async def test_with_the_model_down_the_error_and_the_nearest_names_are_given(model, select):
    model.will(Fail(401))

    with pytest.raises(GoferError, match=r"Nearest names: .*ANTHROPIC_API_KEY was refused"):
        await select("apx")
