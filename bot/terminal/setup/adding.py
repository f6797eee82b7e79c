"""`gofer repo add`: the pick among an organisation's repositories, and progress while cloning."""

import asyncio
import os
import sys

from bot.terminal.console.keyboard import read_line
from bot.terminal.console.output import print_note
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import decode, one_line, shorten
from subagents.engine import Context
from subagents.forges.github.organisations import list_repositories
from subagents.mirrors.adding import Addition, start_adding
from subagents.mirrors.address import owner_in, parse_address

_MAX_ANSWER_BYTES = 100_000


async def add_mirrors(
    context: Context, typed: list[str], name: str | None, guild_id: str | None
) -> list[Addition]:
    addresses = [
        parse_address(address, context.settings, is_operator=True)
        for text in typed
        for address in await _expand(context, text)
    ]
    additions, work = start_adding(context.engine.mirrors, addresses, guild_id=guild_id, name=name)
    is_live = sys.stderr.isatty()
    shown = ""
    try:
        while not (await asyncio.wait([work], timeout=0.2 if is_live else 5))[0]:
            busy = next((one for one in additions if not (one.mirror or one.error)), additions[-1])
            line = one_line(
                f"Cloning {shorten(name or busy.address.names[0], 40)}: {busy.progress}"
            )
            if line != shown:
                shown = line
                print(
                    f"\r\x1b[K{line}" if is_live else f"{line}\n",
                    end="",
                    file=sys.stderr,
                    flush=True,
                )
        await work
    finally:
        if work.cancel():
            await asyncio.gather(work, return_exceptions=True)
        if is_live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return additions


async def _expand(context: Context, text: str) -> list[str]:
    owner = None if os.path.isdir(text) else owner_in(text, context.settings)
    if owner is None:
        return [text]
    listed = await list_repositories(await context.engine.forges.github(), owner)
    names = [one.full_name for one in listed]
    if not names:
        raise GoferError(f"{owner} has no repository that GITHUB_TOKEN may read. Check both.")
    if text.endswith("*"):
        return names
    for number, one in enumerate(listed, 1):
        print_note(f"{number:4}  {one.full_name}{' (private)' * one.is_private}")
    by_word = {str(number): name for number, name in enumerate(names, 1)}
    by_word |= {word.lower(): name for name in names for word in (name, name.partition("/")[2])}
    words = (
        (await _ask("Which ones? Give their numbers or names: ")).lower().replace(",", " ").split()
    )
    if not words or not by_word.keys() >= set(words):
        raise UsageError(f"Pick from the list, or add them all with '{owner}/*'.")
    return [by_word[word] for word in words]


async def _ask(question: str) -> str:
    if sys.stdin and sys.stdin.isatty():
        return await read_line(question) or ""
    return decode(sys.stdin.buffer.read(_MAX_ANSWER_BYTES)) if sys.stdin else ""
