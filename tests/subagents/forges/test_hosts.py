import pytest

from subagents.base.errors import GoferError, UsageError
from subagents.forges.hosts import forge_host_of, with_known_forge
from subagents.git.remote import parse_remote
from subagents.mirrors.address import parse_address
from subagents.settings import load_settings
from tests.support.mirrors import mirror_of

FORGES = "git.corp:3000=gitea, Code.Corp/git/ = Gitea, lab.corp=gitlab"


@pytest.fixture
def settings(set_env):
    set_env(GOFER_FORGES=FORGES, GITEA_TOKEN="for-gitea", GITHUB_TOKEN="for-github")
    return load_settings()


@pytest.mark.parametrize(
    ("address", "api", "token"),
    [
        ("https://git.corp:3000/acme/api.git", "https://git.corp:3000/api/v1", "for-gitea"),
        ("https://git.corp:3000/sub/acme/api", "https://git.corp:3000/sub/api/v1", "for-gitea"),
        ("http://git.corp:3000/acme/api", None, None),
        ("ssh://git@git.corp:2222/acme/api", "https://git.corp:3000/api/v1", "for-gitea"),
        ("https://code.corp/git/acme/api", "https://code.corp/git/api/v1", None),
        ("git@code.corp:acme/api", "https://code.corp/git/api/v1", None),
        ("https://github.com/acme/api", "https://api.github.com", "for-github"),
        ("https://git.corp/acme/api", None, None),
        ("https://git.corp:3001/acme/api", None, None),
        ("https://code.corp/other/acme/api", None, None),
        ("https://git.corp.example:3000/acme/api", None, None),
        ("https://lab.corp/acme/backend/api", "https://lab.corp/api/v4", None),
    ],
)
def test_each_token_is_for_its_own_server(settings, address, api, token):
    site = forge_host_of(parse_remote(address), settings)

    assert (site and site.api, site and site.token) == (api, token)


def test_a_token_goes_over_http_only_where_its_entry_says_so(set_env):
    set_env(GOFER_FORGES="http://git.corp:3000=gitea", GITEA_TOKEN="for-gitea")

    site = forge_host_of(parse_remote("http://git.corp:3000/acme/api"), load_settings())

    assert (site.api, site.token) == ("http://git.corp:3000/api/v1", "for-gitea")


@pytest.mark.parametrize("address", ["git@code.corp:acme/api", "https://code.corp/git/acme/api"])
def test_links_keep_the_prefix(settings, address):
    remote = with_known_forge(parse_remote(address), settings)

    assert remote.commit_url("abc") == "https://code.corp/git/acme/api/commit/abc"


def test_discord_may_add_from_the_tokens_host_over_tls_only(settings):
    page = parse_address("https://git.corp:3000/acme/actions/pulls/3/files", settings)

    assert page.url == "https://git.corp:3000/acme/actions"
    for refused in ("http://git.corp:3000/acme/api", "https://code.corp/git/acme/api"):
        with pytest.raises(UsageError):
            parse_address(refused, settings)


@pytest.mark.parametrize("value", ["git.corp", "git.corp:99999=gitea", "git.corp=svn", "a@b=gitea"])
def test_a_wrong_entry_says_how_to_write_one(set_env, value):
    set_env(GOFER_FORGES=value)

    with pytest.raises(UsageError, match=r"host\[:port\]\[/prefix\]=.*gitea"):
        load_settings()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("[repos.api]\nwrite = 'maybe'", "has a write that must be true or false"),
        ("[repos.api]\nwirte = true", "unknown key, wirte; it takes write"),
        ("[repos.next.js]\nwrite = true", "Quote a name that has a dot"),
        ("[repos]\napi = true", "must hold tables"),
    ],
)
def test_a_wrong_table_of_a_repository_is_named(tmp_path, set_env, text, why):
    (tmp_path / "gofer.toml").write_text(text)
    set_env(GOFER_CONFIG=tmp_path / "gofer.toml")

    with pytest.raises(UsageError, match=why):
        load_settings()


async def test_two_forges_on_one_host_each_get_only_their_token(
    on_github, on_gitea, forge, new_context
):
    engine = (await new_context()).engine
    for project in (on_github, on_gitea):
        assert await (await engine.forges.of(await mirror_of(engine, project.url))).pulls() == []

    assert {request.token for request in forge.seen} == {None, forge.token}


async def test_a_private_repository_on_gitea_names_the_missing_token(
    on_gitea, new_context, set_env
):
    set_env(GITEA_TOKEN="")

    with pytest.raises(GoferError, match="set GITEA_TOKEN"):
        await mirror_of((await new_context()).engine, on_gitea.url)
