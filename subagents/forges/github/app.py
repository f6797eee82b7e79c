"""Signing in as a GitHub App, which gets a token of one hour for each owner that installed it."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, fields
from urllib.parse import quote

import jwt
from gidgethub.apps import get_jwt

from subagents.forges.client import Client, Json, parse_time
from subagents.forges.facts import ForgeError
from subagents.forges.github import AppInstallation
from subagents.forges.kind import ForgeHost
from subagents.forges.rest_client import RestClient
from subagents.settings.checks import file_of_key

# Git keeps one token for a whole transfer, so a token is renewed this long before it expires.
_RENEWED_EARLY_SECONDS = 15 * 60
# An owner who has not installed the App is looked up again after this long.
_ABSENT_SECONDS = 60
_PEM_BODY = re.compile(r"(-----BEGIN [A-Z ]+-----)(.*)(-----END [A-Z ]+-----)", re.DOTALL)


@dataclass(frozen=True)
class _Grant:
    """An installation's token, or None if there is no installation."""

    token: str | None
    renew_at: float


class _AppItself(ForgeHost):
    """GitHub as the App's key opens it, which is only for the App's own affairs."""

    @property
    def token_refused(self) -> str:
        return (
            "GitHub refused GITHUB_APP_KEY. Check that it is a key of the App in GITHUB_APP_ID, "
            "and that this machine's clock is right"
        )


# These are the process's and not an engine's, because git runs where there is no engine.
_grants: dict[AppInstallation, _Grant] = {}
_renewals: dict[AppInstallation, asyncio.Task[None]] = {}
_accounts: dict[tuple[str, str], str] = {}


async def installation_token(site: AppInstallation) -> str | None:
    """Return the token for the owner's repositories, or None if the App is not installed there."""
    if site not in _grants or _grants[site].renew_at <= time.time():
        if site not in _renewals:
            _renewals[site] = asyncio.create_task(_renew(site))
            _renewals[site].add_done_callback(lambda _: _renewals.pop(site))
        await asyncio.shield(_renewals[site])
    return _grants[site].token


async def app_account(site: AppInstallation) -> str:
    """Return the login under which the App posts, such as `acme-gofer[bot]`."""
    app = (site.api, site.app_id)
    if app not in _accounts:
        async with _signed_in_as_app(site) as client:
            _accounts[app] = await client.get_one("/app", lambda reply: f"{reply['slug']}[bot]")
    return _accounts[app]


async def installed_owners(site: AppInstallation) -> list[str]:
    """Return the organisations and users that have installed the App."""
    async with _signed_in_as_app(site) as client:
        return await client.get_all("/app/installations", lambda each: each["account"]["login"])


async def _renew(site: AppInstallation) -> None:
    async with _signed_in_as_app(site) as client:
        installation = await _find_installation(client, site.owner)
        if installation is None:
            _grants[site] = _Grant(None, time.time() + _ABSENT_SECONDS)
            return
        path = f"/app/installations/{installation}/access_tokens"
        _grants[site] = await client.create(path, {}, _read_grant)


async def _find_installation(client: Client, owner: str) -> int | None:
    """Return the id of the App's installation for an organisation or a user."""
    for kind in ("orgs", "users"):
        try:
            path = f"/{kind}/{quote(owner, safe='')}/installation"
            return await client.get_one(path, lambda installation: int(installation["id"]))
        except ForgeError as error:
            if error.status != 404:
                raise
    return None


def _read_grant(reply: Json) -> _Grant:
    expires_at = parse_time(reply["expires_at"]).timestamp()
    return _Grant(reply["token"], expires_at - _RENEWED_EARLY_SECONDS)


@asynccontextmanager
async def _signed_in_as_app(site: AppInstallation) -> AsyncIterator[Client]:
    def connect() -> Client:
        shared = {item.name: getattr(site, item.name) for item in fields(ForgeHost)}
        shared["token"] = _sign(site)
        return RestClient(_AppItself(**shared))

    async with aclosing(await asyncio.to_thread(connect)) as client:
        yield client


def _sign(site: AppInstallation) -> str:
    """Return a JWT that proves Gofer to be the App. This blocks."""
    file = file_of_key(site.key)
    try:
        text = file.read_text(errors="replace") if file else site.key
    except OSError as error:
        raise ForgeError(
            f"The file in GITHUB_APP_KEY cannot be read ({error.strerror}). Give the path of the "
            "App's .pem file, or its text."
        ) from None
    try:
        return get_jwt(app_id=site.app_id, private_key=_as_pem(text))
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        raise ForgeError(
            "GITHUB_APP_KEY is no private RSA key. On the App's page, press Generate a private "
            "key, and give that .pem file."
        ) from None


def _as_pem(text: str) -> str:
    """Return a key with its line breaks, which a variable often has as `\\n` or as spaces."""
    parts = _PEM_BODY.search(text)
    if parts is None:
        raise ValueError("It has no key.")
    begin, body, end = parts.groups()
    return "\n".join([begin, *body.replace("\\n", " ").split(), end])
