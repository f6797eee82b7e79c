"""Changes to a server's settings, checked against the operator's and put in the audit log.

Whether the caller may do so is for the front end to check. A value of None removes the rule.
Each `set_` function returns the change in words.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from subagents.admin.audit import audit_row
from subagents.admin.caps import money
from subagents.admin.policy import model_choices, operators_permissions
from subagents.admin.rules import MODEL, SERVER
from subagents.base.errors import UsageError
from subagents.base.fuzzy import nearest
from subagents.base.text import shorten
from subagents.core.context import BaseContext
from subagents.permissions import PROFILES, Profile
from subagents.permissions.chain import Effect
from subagents.permissions.rules import parse_rule
from subagents.settings import Settings
from subagents.settings.model_names import parse_model
from subagents.settings.tool_names import check_tool_name, errand_names
from subagents.store.rules import RuleRow, replace_rule

_OTHER_TASKS = ("chat", "subagent", "explore", "plan", "build", "general", "pick_repository")


async def set_profile(context: BaseContext, target: str, profile: Profile | None) -> str:
    """Set the profile of a server, channel or role, up to the one that the operator allows."""
    ceiling = context.settings.profile
    is_too_generous = profile and PROFILES.index(profile) < PROFILES.index(ceiling)
    if is_too_generous:
        raise UsageError(
            f"Whoever runs the bot allows at most the {ceiling} profile. "
            "Ask them to change GOFER_PROFILE."
        )
    return await _save_rule(context, target, "profile", profile)


async def set_tools(
    context: BaseContext, target: str, text: str, effects: Mapping[str, Effect]
) -> str:
    """Set the tools that a server, channel or role may use.

    `text` is names or globs, or one of `all`, `none` and `default`. `effects` has each built-in
    tool's effect.
    """
    names = list(dict.fromkeys(re.findall(r"[^\s,\"']+", text.lower())))
    if not names or "(" in text:
        raise UsageError("Name tools, as in read_file, grep. Or write all, none or default.")
    special: dict[str, list[str] | None] = {"all": ["*"], "none": [], "default": None}
    if len(names) == 1 and names[0] in special:
        return await _save_rule(context, target, "tools", special[names[0]])
    tools = [_check_tool(name, context.settings, effects) for name in names]
    return await _save_rule(context, target, "tools", tools)


async def set_approvers(context: BaseContext, approvers: str | None) -> str:
    """Set who answers approval requests: `admins`, `role:ID`, or with None whoever asked."""
    return await _save_rule(context, SERVER, "approvers", approvers)


async def set_model(context: BaseContext, task: str, model: str | None) -> str:
    """Set the model that the server uses for `task`, from those that the operator allows."""
    task = task.strip().lower()
    tasks = task_choices(context.settings)
    if task not in tasks:
        nearest_task = nearest(task, tasks)[0]
        raise UsageError(
            f"There is no task called {shorten(task, 40)}. Did you mean {nearest_task}?"
        )
    if model is not None:
        model = _check_model(model, context.settings)
    return await _save_rule(context, SERVER, f"{MODEL}{task}", model)


async def set_budget(context: BaseContext, setting: str, usd: float | None) -> str:
    """Set the server's cap for the budget `setting`, up to the operator's."""
    if usd is not None:
        if not math.isfinite(usd) or usd < 0:
            raise UsageError("A budget is a number of dollars, 0 or more.")
        ceiling = getattr(context.settings, setting)
        if usd > ceiling:
            raise UsageError(
                f"Whoever runs the bot allows at most {money(ceiling)}. "
                f"Ask them to raise GOFER_{setting.upper()}."
            )
    return await _save_rule(context, SERVER, setting, usd)


def task_choices(settings: Settings) -> list[str]:
    """Return the names of the errands and agent types for which a model can be chosen."""
    return list(dict.fromkeys([*errand_names(), *_OTHER_TASKS, *settings.models]))


def describe(value: Any) -> str:
    """Return a rule's value in words."""
    if value is None:
        return "default"
    if value == ["*"]:
        return "all"
    if value == []:
        return "none"
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, int | float):
        return money(value)
    return str(value)


def _check_model(typed: str, settings: Settings) -> str:
    """Return the full name of the model that was typed. Raise UsageError if it is not allowed."""
    choices = model_choices(settings)
    for choice in choices:
        if parse_model(choice).name.lower() == typed.strip().lower():
            return choice
    full_name = str(parse_model(typed))
    if full_name not in choices:
        raise UsageError(
            f"That model is not allowed here (allowed: {', '.join(choices) or 'none'}). "
            "Ask whoever runs the bot to add it to GOFER_ALLOWED_MODELS and set its key."
        )
    return full_name


def _check_tool(name: str, settings: Settings, effects: Mapping[str, Effect]) -> str:
    """Return Gofer's name for a tool. Raise UsageError if it is unknown or not allowed."""
    ceiling = operators_permissions(settings)
    try:
        rule = parse_rule(name)
        check_tool_name(rule.tool, settings.mcp)
    except ValueError as problem:
        raise UsageError(f"That list {problem}.") from None
    if rule.tool in effects and not ceiling.offers(rule.tool, effects[rule.tool]):
        raise UsageError(f"Whoever runs the bot does not allow {rule.tool}. Leave it out.")
    return rule.tool


async def _save_rule(context: BaseContext, target: str, name: str, value: Any) -> str:
    """Store a rule and its audit entry in one transaction, and return the change in words.

    `target` is `server`, `channel:ID` or `role:ID`. A `value` of None removes the rule.
    """
    caller = context.caller
    if caller.guild_id is None:
        raise UsageError("Settings belong to a server. Run this in one.")
    row = RuleRow(
        guild_id=caller.guild_id, user_id=caller.user_id, target=target, name=name, value=value
    )

    def change(session: Session) -> str:
        label = name.replace(MODEL, "model of ") if ":" in name else name.replace("_", " ")
        old_value = replace_rule(session, row)
        detail = f"{label}: {describe(old_value)} → {describe(value)}"
        action = "reset" if value is None else "set"
        session.add(audit_row(context, action, detail, target))
        return detail

    return await context.database.write(change)
