"""The answers to what an outside agent asks, which are those that Gofer's own agent would get."""

import json
import os
from pathlib import Path

from acp import schema

from subagents.agents.outside.consent import ANY_COMMAND
from subagents.agents.outside.protocol.updates import EDITING_KINDS, ReportedCall
from subagents.base.errors import Denied
from subagents.engine import Context
from subagents.git.text_diff import diff_texts
from subagents.permissions import Action, Permissions
from subagents.tools.execution import authorize

_READING_KINDS = ("read", "search", "think")
# An answer for good would keep the agent from asking the next time, so it comes second.
_YES = ("allow_once", "allow_always")
_NO = ("reject_once", "reject_always")


async def answer_ask(
    context: Context, call: ReportedCall, options: list[schema.PermissionOption], root: Path
) -> schema.AllowedOutcome | schema.DeniedOutcome:
    """Return the option that the rules choose, or a person. The agent's workspace is at `root`."""
    try:
        await _authorize_call(context, call, root)
    except Denied:
        call.is_denied = True
    for kind in _NO if call.is_denied else _YES:
        for option in options:
            if option.kind == kind:
                return schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
    return schema.DeniedOutcome(outcome="cancelled")


async def _authorize_call(context: Context, call: ReportedCall, root: Path) -> None:
    """Return once the call may go ahead, or raise Denied."""
    if call.is_of_gofer:
        return
    arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
    detail = call.title if call.arguments is None else arguments
    paths = [os.path.relpath(root / path, root) for path in call.paths]
    if call.command:
        action = Action("bash", command=call.command)
        await authorize(context, action, f"Run {call.command}", call.command, "command")
    elif call.kind in EDITING_KINDS and len(paths) == 1:
        diff = await _diff_of(context, call, paths[0])
        action = Action("edit_file", path=paths[0])
        await authorize(
            context, action, f"Edit {paths[0]}", diff or detail, "diff" if diff else "call"
        )
    elif call.kind in _READING_KINDS:
        action = Action("read_file", "reads", path=paths[0] if paths else None)
        await authorize(context, action, call.title, detail)
    else:
        await authorize(context, ANY_COMMAND, call.title or call.kind, detail)


def require_allowed_command(permissions: Permissions, call: ReportedCall) -> None:
    """Raise Denied if the agent, without asking, runs a command that a rule forbids."""
    rule = permissions.rule_against(call.command) if call.command else None
    if rule and not call.is_denied:
        raise Denied(f"It ran a command that the rule {rule} forbids, so Gofer stopped it.")


async def _diff_of(context: Context, call: ReportedCall, path: str) -> str:
    """Return the change that a call would make, if the agent has described it."""
    diff = ""
    for part in call.content:
        if part.type == "diff":
            # The texts may be only a part of the file, so a missing last newline means nothing.
            old = part.old_text and part.old_text.removesuffix("\n") + "\n"
            new = part.new_text and part.new_text.removesuffix("\n") + "\n"
            diff += await diff_texts(old, new, path, timeout=context.settings.git_timeout)
    return diff
