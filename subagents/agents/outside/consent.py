"""Whether an outside agent may start, and whether it may write."""

from collections.abc import Collection

from subagents.admin.asking import admin_agrees
from subagents.base.errors import Denied
from subagents.base.text import listed
from subagents.engine import Context
from subagents.permissions import Action, Permissions
from subagents.permissions.rules import EDITING_TOOLS
from subagents.tools.execution import authorize

# The agent has a shell of its own, so the rules judge it as a command that could be anything.
ANY_COMMAND = Action("bash", command="$COMMAND")
_TERMS = """\
Without asking again, it may edit files and run commands {place}.
It stays in the sandbox: it has no key and no network, and path rules hold. It cannot post or push.
Undo takes its edits back."""
_IN_PLACE = "\nWhat a person edits there meanwhile counts as its work."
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
    decision = permissions.decide(ANY_COMMAND)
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
    if in_place:
        terms += _IN_PLACE
    rules = context.permissions.command_guards
    if rules:
        terms += _COMMAND_RULES.format(listed(sorted(map(str, rules)), _LONGEST_LIST))
    await authorize(context, ANY_COMMAND, f"Start {name} in {place}", terms)


async def approve_fork(context: Context, name: str) -> None:
    """Raise Denied unless an admin lets the agent load a fork's code, which can call models."""
    question = f"start {name} on a fork's code"
    detail = "The fork's hooks and settings for that agent can run commands, and spend the budget."
    if not await admin_agrees(context, "task", question, detail):
        raise Denied("Denied: an outside agent gets a fork's code only if an admin agrees.")
