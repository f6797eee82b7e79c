import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.base.errors import UsageError
from subagents.mirrors.address import check_address, parse_address
from subagents.settings import load_settings

API = "https://github.com/acme/api"


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("acme/api", f"{API}.git"),
        (" `acme/api.git` ", f"{API}.git"),
        ("github.com/acme/api", API),
        ("github.com:443/acme/api", API),
        (f"<{API}/>", API),
        (f"git clone {API}.git", f"{API}.git"),
        ("HTTPS://www.github.com/acme/api/pull/3?w=1#top", API),
        ("git@github.com:acme/api.git", "git@github.com:acme/api.git"),
        ("ssh://git@github.com:22/acme/api", "ssh://git@github.com:22/acme/api"),
    ],
)
def test_every_usual_spelling_is_the_same_repository(typed, url):
    address = parse_address(typed, load_settings())

    assert (address.url, address.identity) == (url, "github.com/acme/api")


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("", "https or ssh"),
        ("http://github.com/acme/api", "https or ssh"),
        ("git://github.com/acme/api", "https or ssh"),
        ("../api", "https or ssh"),
        ("--mirror", "https or ssh"),
        ("ssh://-v@github.com/acme/api", "https or ssh"),
        ("git@github.com:acme/../other/api", "https or ssh"),
        ("https://gitlab.example/acme/api", "GOFER_MIRROR_HOSTS"),
        ("https://github.com.example/acme/api", "GOFER_MIRROR_HOSTS"),
        ("https://github.com:8443/acme/api", "GOFER_MIRROR_HOSTS"),
        ("github.com:8443/acme/api", "GOFER_MIRROR_HOSTS"),
        ("github.com:99999/acme/api", "https or ssh"),
        ("https://me:hunter2@github.com/acme/api", "revoke it"),
        ("me:hunter2@github.com/acme/api", "https or ssh"),
        ("acme/" + "a" * 600, "at most 500"),
    ],
)
def test_anything_else_is_refused_without_being_repeated(typed, why):
    with pytest.raises(UsageError, match=why) as refusal:
        parse_address(typed, load_settings())

    assert "hunter2" not in str(refusal.value)


def test_the_operator_can_allow_a_host_or_one_owner_on_it(set_env):
    set_env(GOFER_MIRROR_HOSTS="GitHub.com/Acme, code.corp.example:2222")
    settings = load_settings()

    assert parse_address("acme/api", settings).names[0] == "api"
    assert parse_address("ssh://git@code.corp.example:2222/a/b/c.git", settings).names[0] == "c"
    for other in ("acme-labs/api", "https://code.corp.example/a/b"):
        with pytest.raises(UsageError, match="only on"):
            parse_address(other, settings)


@pytest.mark.parametrize(
    ("api", "origin"),
    [
        ("https://api.github.com/", "https://github.com"),
        ("https://Code.Corp.example/api/v3", "https://code.corp.example"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
    ],
)
def test_owner_and_name_mean_the_github_of_the_api(set_env, api, origin):
    set_env(GITHUB_API_URL=api)

    assert parse_address("acme/api", load_settings()).url == f"{origin}/acme/api.git"


@given(st.lists(st.sampled_from([*"/:@.-#?%[ \\\n\0é", "https://", "ssh://", "github.com", "a"])))
def test_whatever_discord_may_add_is_on_the_allowed_host(pieces):
    try:
        address = parse_address("".join(pieces), load_settings())
    except UsageError:
        return
    assert address.remote.host == "github.com"
    assert not address.url.startswith("-")


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("git.example.com:3000/acme/api", "https://git.example.com:3000/acme/api"),
        ("git.example.com:3000/acme/api/pulls/7", "https://git.example.com:3000/acme/api"),
        ("localhost:3000/acme/api.git", "https://localhost:3000/acme/api.git"),
        ("192.0.2.5:3000/acme/api", "https://192.0.2.5:3000/acme/api"),
        ("plain.example:3000/acme/api", "http://plain.example:3000/acme/api"),
        ("git@git.example.com:2222/acme/api.git", "ssh://git@git.example.com:2222/acme/api.git"),
        ("git.example.com:22/acme/api", "ssh://git.example.com:22/acme/api"),
        ("git@git.example.com:1984/api.git", "git@git.example.com:1984/api.git"),
    ],
)
def test_a_number_after_the_host_is_a_port(set_env, typed, url):
    set_env(GOFER_FORGES="git.example.com:3000=gitea, http://plain.example:3000=gitea")

    assert parse_address(typed, load_settings(), is_operator=True).url == url


def test_discord_may_add_from_an_allowed_port_without_a_scheme(set_env):
    set_env(GOFER_MIRROR_HOSTS="git.example.com:3000")

    address = parse_address("git.example.com:3000/acme/api", load_settings())

    assert (address.identity, address.names[1]) == ("git.example.com:3000/acme/api", "acme/api")


def test_the_remote_of_a_checkout_is_read_as_git_reads_it(set_env):
    set_env(GOFER_MIRROR_HOSTS="git.example.com")
    url = "git@git.example.com:2024/team/api.git"

    assert check_address(url, load_settings()).url == url
