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
from subagents.mirrors.adding import MirrorAddition, start_adding
from subagents.mirrors.address import parse_address, parse_owner

_MAX_ANSWER_BYTES = 100_000
_CLEAR_LINE = "\r\x1b[K"
# A terminal's progress line is redrawn in place. Anywhere else, each update adds a line.
_TERMINAL_UPDATE_SECONDS = 0.2
_LOG_UPDATE_SECONDS = 5


async def add_mirrors(
    context: Context, typed: list[str], name: str | None = None, guild_id: str | None = None
) -> list[MirrorAddition]:
    """Clone the typed repositories, showing progress, and return how each addition ended.

    `name` is what to call the mirror, and `guild_id` the only Discord server that may see it.
    """
    addresses = []
    for text in typed:
        for address in await _expand_organisation(context, text):
            addresses.append(parse_address(address, context.settings, is_operator=True))
    mirrors = context.engine.mirrors
    additions, cloning = start_adding(mirrors, addresses, guild_id=guild_id, name=name)
    is_terminal = sys.stderr.isatty()
    update_seconds = _TERMINAL_UPDATE_SECONDS if is_terminal else _LOG_UPDATE_SECONDS
    printed_line = ""
    try:
        while True:
            await asyncio.wait([cloning], timeout=update_seconds)
            if cloning.done():
                break
            line = _progress_line(additions, name)
            if line != printed_line:
                printed_line = line
                text = f"{_CLEAR_LINE}{line}" if is_terminal else f"{line}\n"
                print(text, end="", file=sys.stderr, flush=True)
        await cloning
    finally:
        if cloning.cancel():  # This is true if the cloning was still under way, as after Ctrl-C.
            await asyncio.gather(cloning, return_exceptions=True)
        if is_terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
    return additions


def _progress_line(additions: list[MirrorAddition], name: str | None) -> str:
    """Describe the first clone that has not ended. `name` is what the user chose to call it."""
    unfinished = [addition for addition in additions if not (addition.mirror or addition.error)]
    current = unfinished[0] if unfinished else additions[-1]
    return one_line(f"Cloning {shorten(name or current.address.names[0], 40)}: {current.progress}")


async def _expand_organisation(context: Context, text: str) -> list[str]:
    """Return the repositories that `text` means: itself, or a pick from an organisation's.

    `owner/*` means all of an organisation's repositories, without asking.
    """
    owner = None if os.path.isdir(text) else parse_owner(text, context.settings)
    if owner is None:
        return [text]
    repositories = await list_repositories(await context.engine.forges.github(owner), owner)
    if not repositories:
        raise GoferError(f"{owner} has no repository that GITHUB_TOKEN may read. Check both.")
    names = [repository.full_name for repository in repositories]
    if text.endswith("*"):
        return names
    for number, repository in enumerate(repositories, 1):
        privacy = " (private)" if repository.is_private else ""
        print_note(f"{number:4}  {repository.full_name}{privacy}")
    name_by_word = {str(number): name for number, name in enumerate(names, 1)}
    for name in names:
        name_by_word[name.lower()] = name
        name_by_word[name.partition("/")[2].lower()] = name
    answer = await _ask("Which ones? Give their numbers or names: ")
    words = answer.lower().replace(",", " ").split()
    if not words or any(word not in name_by_word for word in words):
        raise UsageError(f"Pick from the list, or add them all with '{owner}/*'.")
    return [name_by_word[word] for word in words]


async def _ask(question: str) -> str:
    """Ask at the keyboard, or else take all of a piped standard input as the answer."""
    if sys.stdin and sys.stdin.isatty():
        return await read_line(question) or ""
    return decode(sys.stdin.buffer.read(_MAX_ANSWER_BYTES)) if sys.stdin else ""
