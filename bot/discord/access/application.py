"""The bot's Discord application: signing in, what to say when that fails, and the invite link."""

import asyncio
import base64
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import discord
from discord.http import Route

from subagents.base.errors import GoferError, UsageError
from subagents.base.http import UNREACHABLE, connector_and_proxy
from subagents.base.proxies import describe_route

PORTAL = "https://discord.com/developers/applications"
_BOT_PAGE = f"your application's Bot page at {PORTAL}"
_LOOKUP_SECONDS = 20
_FEWEST_ID_DIGITS = 17
_MOST_ID_DIGITS = 20

# Each is a cause and its fix.
NO_TOKEN = ("DISCORD_TOKEN is not set.", f"Run gofer init, or copy it from {_BOT_PAGE} into .env.")
INTENT_OFF = (
    "The Message Content intent is off, but GOFER_MESSAGE_CONTENT asks for it.",
    f"Enable the intent on {_BOT_PAGE}, or unset GOFER_MESSAGE_CONTENT.",
)

PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    embed_links=True,
    attach_files=True,
    add_reactions=True,
    read_message_history=True,
    create_public_threads=True,
    send_messages_in_threads=True,
)

# Gofer has no use for voice, so discord.py need not warn that its libraries are missing.
discord.VoiceClient.warn_nacl = False
discord.VoiceClient.warn_dave = False


def invite_url(application_id: int) -> str:
    return discord.utils.oauth_url(application_id, permissions=PERMISSIONS)


def bot_id_in_token(token: str) -> int | None:
    """Return the bot's id, with which a token begins, or None if the token has no such start.

    The id is also that of the application, unless the application is very old.
    """
    with suppress(ValueError):
        # The token's first part is the id in base64, without the padding that Python requires.
        digits = base64.urlsafe_b64decode(token.partition(".")[0] + "==")
        if digits.isdigit() and _FEWEST_ID_DIGITS <= len(digits) <= _MOST_ID_DIGITS:
            return int(digits)
    return None


def may_read_messages(application: discord.AppInfo) -> bool:
    """Return whether the Message Content intent is on in the Developer Portal."""
    flags = application.flags
    return flags.gateway_message_content or flags.gateway_message_content_limited


def use_proxy(client: discord.Client) -> None:
    """Route a client's requests through the proxy that the environment names, if any.

    Call this just before signing in, because a connector needs the running loop.
    """
    client.http.connector, client.http.proxy = connector_and_proxy(Route.BASE, limit=0)


@contextmanager
def discord_failures() -> Iterator[None]:
    """Turn a refused token into a UsageError, and other failures into a GoferError."""
    try:
        yield
    except discord.LoginFailure:
        raise UsageError(
            f"Discord refused DISCORD_TOKEN. Reset the token on {_BOT_PAGE} and set the new one."
        ) from None
    except discord.HTTPException as error:
        raise GoferError(
            f"Discord answered with error {error.status}. Check {describe_route(Route.BASE)}."
        ) from None
    except (*UNREACHABLE, discord.GatewayNotFound) as error:
        raise GoferError(
            f"Cannot reach Discord ({type(error).__name__}). Check {describe_route(Route.BASE)}."
        ) from None


@asynccontextmanager
async def signed_in(token: str) -> AsyncIterator[tuple[discord.Client, discord.AppInfo]]:
    """Yield a signed-in client and its application, for a few HTTP requests.

    The client opens no gateway session, so a running bot is not disturbed.
    """
    async with discord.Client(intents=discord.Intents(guilds=True)) as client:
        with discord_failures():
            async with asyncio.timeout(_LOOKUP_SECONDS):
                use_proxy(client)
                await client.login(token)
                assert client.application
                yield client, client.application
