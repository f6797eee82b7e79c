"""A forge's earlier replies, with which a request can be answered by "not modified".

Each reply is one file in GOFER_HOME, in a folder for its repository. A file is replaced whole and
has a checksum, so processes need no lock, and a damaged file only costs a request.
"""

import asyncio
import hashlib
import json
import os
import re
import time
import zlib
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from subagents.base.files import read_regular, remove_tree, replace_privately
from subagents.secrets.redaction import find_secrets
from subagents.settings.schema import Settings

_FOLDER = "forge-replies"
_MOST_BYTES = 100_000_000
# However small a file is, it takes this much of the disk.
_BLOCK_BYTES = 4096
# A reply is kept as long as a board is, counted from when the forge last confirmed it.
_KEPT_SECONDS = 7 * 86_400
_MOST_IN_MEMORY = 5000
_REPOSITORY = re.compile(r"/repos/([^/?]+/[^/?]+)|/projects/([^/?]+%2F[^/?]+)")
# GitHub's replies can have a `temp_clone_token`, and GitLab's a `runners_token`.
_TOKEN_FIELD = re.compile(rb'token"\s*:\s*"[^"]')


class CachedReply(NamedTuple):
    """A reply's body, and those of its headers that are needed to confirm it and to read it."""

    headers: dict[str, str]
    body: bytes


class ResponseCache:
    """The replies by their address. Without `settings`, they are kept only in memory.

    The token is no part of the key: it can change hourly, and the forge checks it before a 304.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings
        # These are the replies that may not, or could not, be written to the disk.
        self._in_memory: OrderedDict[str, CachedReply] = OrderedDict()
        self._bytes_since_trim = 0

    async def find(self, url: str) -> CachedReply | None:
        """Return the last reply from `url`. Use it only once the forge has confirmed it."""
        if url in self._in_memory or self._settings is None:
            return self._in_memory.get(url)
        return await asyncio.to_thread(_read_reply, _file_for(self._settings, url))

    async def note_confirmed(self, url: str) -> None:
        """Keep a reply for longer, since the forge says that it still holds."""
        if url in self._in_memory:
            self._in_memory.move_to_end(url)
        elif self._settings:
            with suppress(OSError):
                await asyncio.to_thread(os.utime, _file_for(self._settings, url))

    async def keep(self, url: str, reply: CachedReply, token: str | None) -> None:
        """Keep the reply to a request that was sent with `token`."""
        is_saved = await asyncio.to_thread(self._save, url, reply, token)
        self._in_memory.pop(url, None)
        if not is_saved:
            self._in_memory[url] = reply
        if len(self._in_memory) > _MOST_IN_MEMORY:
            self._in_memory.popitem(last=False)

    def _save(self, url: str, reply: CachedReply, token: str | None) -> bool:
        """Write a reply with no secret to its file, and return whether it did. This blocks."""
        settings = self._settings
        if settings is None:
            return False
        content = json.dumps(reply.headers).encode() + b"\n" + reply.body
        secrets = [os.fsencode(secret) for secret in (token, *settings.secrets()) if secret]
        if _TOKEN_FIELD.search(content) or any(secret in content for secret in secrets):
            return False
        if find_secrets(content.decode(errors="replace")):
            return False
        compressed = zlib.compress(content, level=1)
        try:
            _replace_file(settings, _file_for(settings, url), compressed)
        except OSError:
            return False
        self._bytes_since_trim += max(len(compressed), _BLOCK_BYTES)
        if self._bytes_since_trim > _MOST_BYTES / 10:
            self._bytes_since_trim = 0
            trim_replies(settings)
        return True


def repository_in(url: str) -> str | None:
    """Return the `owner/name` that an address of an API names, if it names one."""
    match = _REPOSITORY.search(url)
    return unquote(match[1] or match[2]).lower() if match else None


def trim_replies(settings: Settings) -> None:
    """Delete the expired replies, and the oldest of those over the size limit. This blocks."""
    files = []
    with suppress(OSError):
        for file in (settings.home / _FOLDER).glob("*/*"):
            with suppress(OSError):
                status = file.stat()
                files.append((status.st_mtime, max(status.st_size, _BLOCK_BYTES), file))
    oldest = time.time() - _KEPT_SECONDS
    total_bytes = 0
    for confirmed_at, size, file in sorted(files, reverse=True):
        total_bytes += size
        if confirmed_at < oldest or total_bytes > _MOST_BYTES:
            with suppress(OSError):
                file.unlink()
                file.parent.rmdir()  # This fails unless the folder is empty now.


def delete_replies(settings: Settings, repository: str | None) -> None:
    """Delete the replies about the repository `owner/name`, or with None all. This blocks."""
    if repository is None:
        remove_tree(settings.home / _FOLDER)
        return
    remove_tree(_folder_for(settings, repository.lower()))
    # Some addresses, such as those of later pages, have only a number for their repository.
    remove_tree(_folder_for(settings, None))


def _folder_for(settings: Settings, repository: str | None) -> Path:
    return settings.home / _FOLDER / (_digest(repository) if repository else "other")


def _file_for(settings: Settings, url: str) -> Path:
    return _folder_for(settings, repository_in(url)) / _digest(url)


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:32]


def _read_reply(file: Path) -> CachedReply | None:
    """Return the reply in a file, or None if the file is missing or damaged. This blocks."""
    try:
        headers, _, body = zlib.decompress(read_regular(file) or b"").partition(b"\n")
        return CachedReply(json.loads(headers), body)
    except (OSError, zlib.error, ValueError):
        return None


def _replace_file(settings: Settings, file: Path, content: bytes) -> None:
    """Replace a reply's file, and first create its folders for their owner alone."""
    for folder in (settings.home, file.parent.parent, file.parent):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    replace_privately(file, content)
