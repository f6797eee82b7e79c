import asyncio

import pytest

from tests.support.discord_server import discord_server

__all__ = ["discord_server"]


@pytest.fixture
def command(gofer, discord_server):
    """Runs a command line while the loopback Discord answers."""
    return lambda *arguments, **options: asyncio.to_thread(gofer, *arguments, **options)
