"""What `/commitmsg` and `/review` share: their options, and a request kept for their buttons."""

import asyncio
from dataclasses import asdict
from typing import Any

import discord

from bot.discord.messages.markup import plain
from bot.discord.messages.reply import short_repository_key
from bot.discord.options.read_more import reading_notes
from bot.discord.options.repositories import find_by_key, repository_query
from bot.discord.reading.inputs import read_attachment
from subagents.engine import Context
from subagents.inputs.diffs.given import diff_request_fields
from subagents.inputs.diffs.report import DiffReport
from subagents.inputs.diffs.source import DiffRequest
from subagents.inputs.material import from_text
from subagents.inputs.memos import keep_memo, recall_memo

OPTIONS = {
    "repo": "A repository; leave out if there is only one",
    "changes": "A branch, commit, range a..b or pull request; leave out for what is uncommitted",
    "private": "Show it only to you",
}
# This is more than a thorough run reads. A longer text is not stored, so its reply gets no button
# that would run the request again.
_MAX_KEPT_TEXT = 4_000_000
_LONGEST_WARNING = 350


async def request_fields(
    context: Context,
    repo: str | None,
    changes: str | None,
    text: str | None,
    file: discord.Attachment | None,
) -> dict[str, Any]:
    """Return the fields of a `DiffRequest` from a command's options."""
    fields: dict[str, Any] = {"repo": repository_query(context, repo), "changes": changes}
    pieces = []
    if text:
        pieces.append(from_text(DiffRequest.name, text))
    if file:
        pieces.append(await read_attachment(file))
    if pieces:
        fields |= await asyncio.to_thread(diff_request_fields, pieces)
    return fields


async def remember_request(
    context: Context, request: DiffRequest, report: DiffReport
) -> dict[str, Any] | None:
    """Return a small JSON value from which `recall_request` makes the request again.

    The value names the repository and branch that the report was about. A request's text goes into
    a memo of its own, and if that text is too large to keep, the result is None.
    """
    if len(request.text or "") > _MAX_KEPT_TEXT:
        return None
    _, requested_changes = request.repo_and_changes
    changes = requested_changes or report.branch
    text_memo_id = await keep_memo(context, {"text": request.text}) if request.text else None
    pinned = {"repo": report.repo, "changes": changes, "text": text_memo_id, "thorough": False}
    # Keep the warnings of secrets: a stored text is redacted, so a second run would find none.
    warnings = report.warnings if text_memo_id else ()
    return {"fields": asdict(request) | pinned, "warnings": warnings}


async def recall_request(context: Context, kept: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a request that `remember_request` kept.

    The request's repository must be one that this caller may see.
    """
    fields: dict[str, Any] = dict(kept["fields"])
    if fields["repo"]:
        # This raises if the caller cannot see the repository.
        find_by_key(context, short_repository_key(fields["repo"]))
    if fields["text"]:  # So far this is the id of the memo that holds the text.
        fields["text"] = (await recall_memo(context, fields["text"]))["text"]
    return fields


def diff_notes(report: DiffReport, kept: dict[str, Any] | None) -> list[str]:
    """Return lines of markup that warn of secrets, then say what was and was not read.

    `kept` is from `remember_request`, and holds the warnings of the request's first run.
    """
    warnings = list(report.warnings)
    if kept:
        warnings += kept["warnings"]
    alarms = [
        f"🚨 **Secret:** {plain(warning, _LONGEST_WARNING)}" for warning in dict.fromkeys(warnings)
    ]
    return alarms + reading_notes(report.read, report.unread)
