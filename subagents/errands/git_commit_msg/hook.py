"""Does the hook's work: puts a message for the commit in progress at the top of git's file."""

import asyncio
import os
import re
from dataclasses import replace
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context
from subagents.errands.git_commit_msg import (
    ERRAND,
    CommitMessage,
    CommitRequest,
    NothingToCommit,
    write_message,
)
from subagents.git.changes import uncommitted_changes
from subagents.git.checkout import Checkout
from subagents.inputs.diffs.source import DiffSource, barred_path_test

# A comment line with nothing on it. It shows which character starts a comment here.
_EMPTY_COMMENT = re.compile(rb"^([#;@!$%^&|:])\n", re.MULTILINE)


async def propose_message(
    context: Context, file: Path, seconds: float, name: str | None = None
) -> CommitMessage | None:
    """Write a message for the staged changes into `file`, and return it; None if nothing is staged.

    `seconds` is the time limit. `name` is the repository's name in the user's usual workspace,
    which its settings are under.
    """
    root = context.settings.workspace
    at_root = (repository for repository in context.scope.repositories if repository.path == root)
    checkout = next(at_root, None)
    if not isinstance(checkout, Checkout):
        raise GoferError("This folder is not the top of a repository. Run the hook from there.")
    # `git commit -a` and `git commit FILE` stage in an index of their own.
    index = os.environ.get("GIT_INDEX_FILE")
    checkout = replace(checkout, index=root / index if index else None)
    named_checkout = replace(checkout, name=name or checkout.name)
    style = settings_of(context.settings, named_checkout).commit_style
    try:
        async with context.step(ERRAND.name) as step, asyncio.timeout(seconds):
            # Without `otherwise`, an empty index does not fall back to the working tree.
            staged = replace(await uncommitted_changes(checkout), otherwise=None)
            source = DiffSource(checkout, staged, is_barred=barred_path_test(step, checkout))
            result = await write_message(step, source, CommitRequest(style=style))
    except NothingToCommit:
        return None
    except TimeoutError:
        raise GoferError(
            f"Writing the message took over {seconds:g} s. "
            "Allow more with gofer hook install --timeout."
        ) from None
    unread = [f"Not read: {result.unread.what}."] if result.unread else []
    _prepend(file, result.message, [*result.warnings, *unread, *step.span.notices])
    return result


def _prepend(file: Path, message: str, notes: list[str]) -> None:
    """Put `message` at the top of git's message file, and `notes` among its comments."""
    try:
        text = file.read_bytes()
        # The editor hides standard error. Among git's own comments, notes stay out of the commit.
        comment = _EMPTY_COMMENT.search(text)
        if comment:
            lines = b"".join(b"%s gofer: %s\n" % (comment[1], note.encode()) for note in notes)
            text = text[: comment.start()] + lines + text[comment.start() :]
        gap = b"\n" if text.startswith(b"\n") else b"\n\n"
        file.write_bytes(message.encode() + gap + text)
    except OSError as error:
        raise GoferError(f"Cannot write to {file} ({error.strerror}).") from None
