"""An approval request, open or closed."""

from collections.abc import Callable
from datetime import datetime

import discord

from bot.discord.messages.markup import code_block, plain, size, timestamp
from bot.discord.messages.reply import Reply, button
from subagents.base.text import count
from subagents.core.approvals import ApprovalRequest, Verdict

_LONGEST_SHOWN = 1300
_MOST_LINES = 40
_LONGEST_SUMMARY = 250
_LONGEST_NAME = 60
# By the kind of request: the language of its code block, and the name of its file.
_LANGUAGE_AND_FILE_NAME = {
    "command": ("sh", "command.txt"),
    "diff": ("diff", "change.diff"),
    "call": ("", "call.txt"),
}
_ENDINGS = {
    "allowed": "✅ **Allowed**",
    "denied": "⛔ **Denied**",
    "timed_out": "⌛ **Denied**: nobody answered in time",
    "nobody": "⛔ **Denied**: nobody could be asked",
    "stopped": "⏹️ **Withdrawn**: the run was stopped",
}


def approval_reply(
    request: ApprovalRequest,
    public: Callable[[str], str],
    deadline: datetime,
    verdict: Verdict | None,
) -> Reply:
    """Return a request for approval, with Allow and Deny until it has a `verdict`.

    The command or diff is shown whole and exact, since its opening could make the rest look
    harmless. It goes in a file if it is long, or if `public`, the redaction, would change it.
    """
    language, filename = _LANGUAGE_AND_FILE_NAME[request.kind]
    detail = request.detail
    exact = detail.removesuffix("\n")
    body = code_block(exact[:_LONGEST_SHOWN], language)
    line_count = exact.count("\n") + 1
    is_too_long = size(body) > _LONGEST_SHOWN or line_count > _MOST_LINES
    would_be_altered = "```" in detail or public(body) != body
    files = {}
    if is_too_long or would_be_altered:
        length = f"{count(line_count, 'line')}, {len(detail):,} characters"
        body = f"Read all of it in `{filename}`: {length}."
        files = {filename: detail.encode()}
    summary = (
        "Run a command" if request.kind == "command" else plain(request.summary, _LONGEST_SUMMARY)
    )
    is_gofer_itself = request.agent in ("chat", request.tool)
    agent = "Gofer" if is_gofer_itself else plain(request.agent, _LONGEST_NAME)
    asker = f"-# Asked by {agent} for {plain(request.caller.name, _LONGEST_NAME)}"
    content = f"{_heading(verdict)}\n{summary}\n{body}\n{asker}{_expiry(deadline, verdict)}"
    controls = [
        button("Allow", "allow", request.id, style=discord.ButtonStyle.success),
        button("Deny", "deny", request.id, style=discord.ButtonStyle.danger),
    ]
    return Reply(content, controls=() if verdict else controls, files=files)


def sealed_reply(request: ApprovalRequest, deadline: datetime, verdict: Verdict | None) -> Reply:
    """Return a private run's request, of which the channel learns only that it exists."""
    asker = f"-# For a private run of {plain(request.caller.name, _LONGEST_NAME)}"
    controls = () if verdict else [button("Review", "unseal", request.id)]
    return Reply(f"{_heading(verdict)}\n{asker}{_expiry(deadline, verdict)}", controls=controls)


def _heading(verdict: Verdict | None) -> str:
    if verdict is None:
        return "✋ **Approval needed**"
    return _ENDINGS[verdict.outcome] + (
        f" by {plain(verdict.by.name, _LONGEST_NAME)}" if verdict.by else ""
    )


def _expiry(deadline: datetime, verdict: Verdict | None) -> str:
    return "" if verdict else f" · expires {timestamp(deadline)}"
