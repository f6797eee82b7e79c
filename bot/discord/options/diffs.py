"""What `/commitmsg` and `/review` share: their options, and a request kept for their buttons."""

from dataclasses import asdict
from typing import Any

import discord

from bot.discord.messages.markup import plain
from bot.discord.messages.reply import key_of
from bot.discord.options.read_more import reading_notes
from bot.discord.options.repositories import find_by_key, query_of
from bot.discord.reading.inputs import read_attachment
from subagents.engine import Context
from subagents.inputs.diffs.given import given_fields
from subagents.inputs.diffs.report import DiffReport
from subagents.inputs.diffs.source import DiffRequest
from subagents.inputs.material import from_text
from subagents.inputs.memos import keep_memo, recall_memo

OPTIONS = {
    "repo": "A repository; leave out if there is only one",
    "changes": "A branch, commit, range a..b or pull request; leave out for what is uncommitted",
    "private": "Show it only to you",
}
# More than a thorough run reads. Buttons that would need a larger text again are left off.
_MAX_KEPT_TEXT = 4_000_000


async def given(
    context: Context,
    repo: str | None,
    changes: str | None,
    text: str | None,
    file: discord.Attachment | None,
) -> dict[str, Any]:
    """A request's fields from the command's options."""
    fields: dict[str, Any] = {"repo": query_of(context, repo), "changes": changes}
    pieces = [from_text(DiffRequest.name, text)] if text else []
    pieces += [await read_attachment(file)] if file else []
    return fields | given_fields(pieces) if pieces else fields


async def remember(
    context: Context, request: DiffRequest, report: DiffReport
) -> dict[str, Any] | None:
    """A small value from which `recall` makes the request again."""
    if len(request.text or "") > _MAX_KEPT_TEXT:
        return None
    changes = request.repo_and_changes[1] or report.branch
    text = await keep_memo(context, {"text": request.text}) if request.text else None
    pinned = {"repo": report.repo, "changes": changes, "text": text, "thorough": False}
    # A kept text is redacted, so its secrets would not be found a second time.
    warnings = report.warnings if text else ()
    return {"fields": asdict(request) | pinned, "warnings": warnings}


async def recall(context: Context, kept: dict[str, Any]) -> dict[str, Any]:
    """The request's fields. The repository must be one that this caller may see."""
    fields: dict[str, Any] = dict(kept["fields"])
    if fields["repo"]:
        find_by_key(context, key_of(fields["repo"]))
    if fields["text"]:
        fields["text"] = (await recall_memo(context, fields["text"]))["text"]
    return fields


def notes_on(report: DiffReport, kept: dict[str, Any] | None) -> list[str]:
    """Lines of markup: secrets, then what was and was not read."""
    warnings = dict.fromkeys([*report.warnings, *(kept["warnings"] if kept else ())])
    alarms = [f"🚨 **Secret:** {plain(warning, 350)}" for warning in warnings]
    return alarms + reading_notes(report.read, report.unread)
