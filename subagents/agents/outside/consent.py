"""What an outside agent may do: whether it starts and writes, and the answers to its asks."""

import difflib
import json
import os
from collections.abc import Collection
from pathlib import Path

from subagents.admin.asking import admin_agrees
from subagents.agents.outside.updates import EDITING_KINDS, ReportedCall
from subagents.base.errors import Denied
from subagents.base.text import listed
from subagents.engine import Context
from subagents.permissions import Action, Permissions
from subagents.permissions.rules import EDITING_TOOLS
from subagents.tools.execution import authorize

# The agent has a shell of its own, so the rules judge it as a command that could be anything.
_ANY_COMMAND = Action("bash", command="$ANY_COMMAND")
_READING_KINDS = ("read", "search", "think")
_TERMS = """\
Without asking again, it may edit files and run commands {place}.
It stays in the sandbox: it has no key and no network, and path rules hold. It cannot post or push.
Undo takes its edits back."""
_COMMAND_RULES = "\nIt may run a command before Gofer can hold it to these rules: {}."
_LONGEST_LIST = 300


async def require_sandbox(context: Context) -> None:
    """Raise Denied unless the agent can be confined, and its caller may read files."""
    cause = await context.engine.sandbox.cause()
    if cause:
        raise Denied(f"An outside agent runs only in Gofer's sandbox. {cause}")
    decision = context.permissions.decide(Action("read_file", "reads"))
    if decision.answer == "deny":
        raise Denied(f"Denied: it reads files by itself, and {decision.reason}.")


def why_read_only(permissions: Permissions) -> str | None:
    """Return why the agent may not write, as it follows "because", or None if it may."""
    decision = permissions.decide(_ANY_COMMAND)
    if decision.answer == "deny":
        return decision.reason
    if not any(map(permissions.offers, EDITING_TOOLS)):
        return "no tool that edits files is allowed here"
    return None


async def approve_start(
    context: Context, name: str, own: Collection[str], *, in_place: bool
) -> None:
    """Get the one approval for all that the agent does in the sandbox, or raise Denied.

    `own` names the repositories that it gets a checkout of. `in_place` says that it sees others.
    """
    places = []
    if own:
        places.append(f"Gofer's own checkout of {listed(own, _LONGEST_LIST)}")
    if in_place:
        places.append("the workspace's own files")
    place = " and ".join(places)
    terms = _TERMS.format(place=f"in {place}")
    rules = context.permissions.command_guards
    if rules:
        terms += _COMMAND_RULES.format(listed(sorted(map(str, rules)), _LONGEST_LIST))
    await authorize(context, _ANY_COMMAND, f"Start {name} in {place}", terms)


async def approve_fork(context: Context, name: str) -> None:
    """Raise Denied unless an admin lets the agent load a fork's code, which can call models."""
    question = f"start {name} on a fork's code"
    detail = "The fork's hooks and settings for that agent can run commands, and spend the budget."
    if not await admin_agrees(context, "task", question, detail):
        raise Denied("Denied: an outside agent gets a fork's code only if an admin agrees.")


async def approve_call(context: Context, call: ReportedCall, root: Path) -> None:
    """Answer an agent's ask as the same call of Gofer's own agent would be, or raise Denied.

    `root` is where the agent finds the workspace.
    """
    if call.is_of_gofer:
        return
    arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
    detail = call.title if call.arguments is None else arguments
    paths = [os.path.relpath(root / path, root) for path in call.paths]
    if call.command:
        action = Action("bash", command=call.command)
        await authorize(context, action, f"Run {call.command}", call.command, "command")
    elif call.kind in EDITING_KINDS and len(paths) == 1:
        diff = _diff_of(call, paths[0])
        action = Action("edit_file", path=paths[0])
        await authorize(
            context, action, f"Edit {paths[0]}", diff or detail, "diff" if diff else "call"
        )
    elif call.kind in _READING_KINDS:
        action = Action("read_file", "reads", path=paths[0] if paths else None)
        await authorize(context, action, call.title, detail)
    else:
        await authorize(context, _ANY_COMMAND, call.title or call.kind, detail)


def require_allowed_command(permissions: Permissions, call: ReportedCall) -> None:
    """Raise Denied if the agent, without asking, runs a command that a rule forbids."""
    rule = permissions.rule_against(call.command) if call.command else None
    if rule and not call.is_denied:
        raise Denied(f"It ran a command that the rule {rule} forbids, so Gofer stopped it.")


def _diff_of(call: ReportedCall, path: str) -> str:
    """Return the change that a call would make, if the agent has described it."""
    lines: list[str] = []
    for part in call.content:
        if part.type == "diff":
            old = (part.old_text or "").splitlines()
            new = part.new_text.splitlines()
            lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm="")
    return "\n".join(lines)
