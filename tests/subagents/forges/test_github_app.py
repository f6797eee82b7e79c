"""Signing in as a GitHub App, and what an organisation's rules make of a token."""

import json
import time
from datetime import UTC, datetime, timedelta

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from subagents.automation.comments import words_after_mention
from subagents.base.errors import GoferError
from subagents.doctor import check_github
from subagents.forges.facts import Comment, ForgeError
from subagents.git.remote import parse_remote
from subagents.settings import load_settings
from tests.support.emulate import new_private_key
from tests.support.forge import refusal
from tests.support.mirrors import mirror_of

KEY = new_private_key()


@pytest.fixture
def minted(forge, set_env, monkeypatch):
    """The App is installed for acme. This lists its tokens, of which only the newest works."""
    tokens = []
    public_key = load_pem_private_key(KEY.encode(), None).public_key()

    def answer_the_app(request):
        path = request.path.removeprefix("/api/v3")
        if not (path.startswith("/app") or path.endswith("/installation")):
            return None
        try:
            jwt.decode(request.token, public_key, ["RS256"], issuer="12")
        except jwt.PyJWTError:
            return refusal(401, "A JSON web token could not be decoded")
        replies = {
            "/app": {"slug": "acme-gofer"},
            "/app/installations": [{"id": 5, "account": {"login": "acme"}}],
            "/orgs/acme/installation": {"id": 5},
        }
        if path == "/app/installations/5/access_tokens":
            forge.token = f"installation-{len(tokens)}"
            tokens.append(forge.token)
            expiry = datetime.fromtimestamp(time.time(), UTC) + timedelta(hours=1)
            replies[path] = {"token": forge.token, "expires_at": expiry.isoformat()}
        if path not in replies:
            return refusal(404, "Not Found")
        return 200, {"Content-Type": "application/json"}, json.dumps(replies[path]).encode()

    forge.interfere = answer_the_app
    monkeypatch.delenv("GITHUB_TOKEN")
    set_env(GITHUB_APP_ID=12, GITHUB_APP_KEY=KEY)
    return tokens


async def test_git_and_the_api_share_a_token_until_it_is_nearly_over(
    minted, forge, new_context, monkeypatch
):
    forge.host("acme/api")
    engine = (await new_context()).engine
    mirror = await mirror_of(engine, "acme/api")
    remote = await engine.forges.of(mirror)
    assert (await remote.pulls(), await remote.account()) == ([], "acme-gofer[bot]")
    await remote.require_write_access()
    assert len(minted) == 1

    in_fifty_minutes = time.time() + 3000
    monkeypatch.setattr(jwt, "decode", lambda *_, **__: {})
    monkeypatch.setattr(time, "time", lambda: in_fifty_minutes)

    assert await remote.pulls() == []
    assert len(minted) == 2


async def test_an_owner_without_the_app_has_only_public_repositories(minted, forge, new_context):
    forge.host("other/open", private=False)
    forge.host("other/closed")
    engine = (await new_context()).engine

    assert (await mirror_of(engine, "other/open")).name == "open"
    with pytest.raises(GoferError, match="install Gofer's GitHub App for other"):
        await mirror_of(engine, "other/closed")
    assert minted == []


@pytest.mark.parametrize(
    "typed", [KEY.replace("\n", "\\n"), KEY.replace("\n", " "), f'"{KEY}"', "file"], ids=range(4)
)
async def test_the_key_may_be_pasted_or_named(minted, typed, tmp_path, set_env, new_context):
    (tmp_path / "my app.pem").write_bytes(b"\xef\xbb\xbf" + KEY.replace("\n", "\r\n").encode())
    set_env(GITHUB_APP_KEY=tmp_path / "my app.pem" if typed == "file" else typed)

    check = await check_github((await new_context()).engine)

    assert check.detail == "the App acme-gofer[bot] is installed for acme"


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("/no/such.pem", "cannot be read"),
        (KEY[:200] + KEY[-31:], "is no private RSA key"),
        (new_private_key(), "refused GITHUB_APP_KEY"),
    ],
    ids=["missing", "cut", "another"],
)
async def test_a_wrong_key_is_named(minted, key, said, set_env, new_context):
    set_env(GITHUB_APP_KEY=key)

    assert said in (await check_github((await new_context()).engine)).detail


async def test_init_walks_through_making_one(minted, command, tmp_path, monkeypatch):
    for variable in ("GITHUB_APP_ID", "GITHUB_APP_KEY"):
        monkeypatch.delenv(variable)
    (tmp_path / "app.pem").write_text(KEY)

    ran = await command("init", stdin=f"\n\n\napp\nacme\n12\n{tmp_path}/app.pem\n\n")

    assert "/organizations/acme/settings/apps/new?public=false" in ran.err
    assert "installed for acme" in ran.err
    assert load_settings().github_app_key.split() == KEY.split()


@pytest.mark.parametrize("body", ["@acme-gofer review", "@acme-gofer[bot] review"])
def test_people_mention_it_by_its_name(body):
    comment = Comment(id=1, url="", author="ann", body=body, at=datetime.now(UTC))

    assert words_after_mention(comment, "acme-gofer[bot]") == "review"


async def test_saml_is_explained_for_the_api_and_for_git(forge, new_context):
    hosted = forge.host("acme/api")
    engine = (await new_context()).engine

    def enforce(request):
        if request.path.startswith("/api"):
            return refusal(403, "Resource protected by organization SAML enforcement.")
        words = b"The 'acme' organization has enabled or enforced SAML SSO."
        return request.token and (403, {"Content-Type": "text/plain"}, words)

    forge.interfere = enforce

    with pytest.raises(ForgeError, match="press Configure SSO"):
        await (await engine.forges.at(parse_remote(hosted.url))).pulls()
    with pytest.raises(GoferError, match="press Configure SSO"):
        await mirror_of(engine, "acme/api")


@pytest.mark.parametrize("variable", ["GITHUB_APP_KEY", "GOFER_SIGNING_KEY"])
def test_the_inside_of_a_key_is_taken_for_no_path(variable, set_env):
    set_env(**{variable: "".join(KEY.splitlines()[1:-1])})

    with pytest.raises(GoferError, match=f"^{variable} in the environment must be") as raised:
        load_settings()
    assert KEY.splitlines()[1] not in str(raised.value)
