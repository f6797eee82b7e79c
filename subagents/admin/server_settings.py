"""Changing a server's settings: checked against the operator's, and logged in the same step.

Whether the caller may do so is for the front end to check. A value of None removes the rule.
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
    ceiling = context.settings.profile
    if profile and PROFILES.index(profile) < PROFILES.index(ceiling):
        raise UsageError(
            f"Whoever runs the bot allows at most the {ceiling} profile. "
            "Ask them to change GOFER_PROFILE."
        )
    return await _change(context, target, "profile", profile)


async def set_tools(
    context: BaseContext, target: str, text: str, effects: Mapping[str, Effect]
) -> str:
    """`text` is names or globs, or one of `all`, `none` and `default`. `effects` are by tool."""
    names = list(dict.fromkeys(re.findall(r"[^\s,\"']+", text.lower())))
    if not names or "(" in text:
        raise UsageError("Name tools, as in read_file, grep. Or write all, none or default.")
    special: dict[str, list[str] | None] = {"all": ["*"], "none": [], "default": None}
    if len(names) == 1 and names[0] in special:
        return await _change(context, target, "tools", special[names[0]])
    return await _change(
        context, target, "tools", [_tool(name, context.settings, effects) for name in names]
    )


async def set_approvers(context: BaseContext, approvers: str | None) -> str:
    """`admins` or `role:ID`. With neither, whoever started a run answers its requests."""
    return await _change(context, SERVER, "approvers", approvers)


async def set_model(context: BaseContext, task: str, model: str | None) -> str:
    task = task.strip().lower()
    tasks = task_choices(context.settings)
    if task not in tasks:
        meant = nearest(task, tasks)[0]
        raise UsageError(f"There is no task called {shorten(task, 40)}. Did you mean {meant}?")
    if model is not None:
        choices = model_choices(context.settings)
        named = (one for one in choices if parse_model(one).name.lower() == model.strip().lower())
        wanted = next(named, None) or str(parse_model(model))
        if wanted not in choices:
            raise UsageError(
                f"That model is not allowed here (allowed: {', '.join(choices) or 'none'}). "
                "Ask whoever runs the bot to add it to GOFER_ALLOWED_MODELS and set its key."
            )
        model = wanted
    return await _change(context, SERVER, f"{MODEL}{task}", model)


async def set_budget(context: BaseContext, setting: str, usd: float | None) -> str:
    if usd is not None and (not math.isfinite(usd) or usd < 0):
        raise UsageError("A budget is a number of dollars, 0 or more.")
    if usd is not None and usd > (ceiling := getattr(context.settings, setting)):
        raise UsageError(
            f"Whoever runs the bot allows at most {money(ceiling)}. "
            f"Ask them to raise GOFER_{setting.upper()}."
        )
    return await _change(context, SERVER, setting, usd)


def task_choices(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*errand_names(), *_OTHER_TASKS, *settings.models]))


def describe(value: Any) -> str:
    """A rule's value in words."""
    if isinstance(value, list):
        return "all" if value == ["*"] else ", ".join(value) or "none"
    if isinstance(value, int | float):
        return money(value)
    return "default" if value is None else str(value)


def _tool(name: str, settings: Settings, effects: Mapping[str, Effect]) -> str:
    ceiling = operators_permissions(settings)
    try:
        rule = parse_rule(name)
        check_tool_name(rule.tool, settings.mcp)
    except ValueError as problem:
        raise UsageError(f"That list {problem}.") from None
    if rule.tool in effects and not ceiling.offers(rule.tool, effects[rule.tool]):
        raise UsageError(f"Whoever runs the bot does not allow {rule.tool}. Leave it out.")
    return rule.tool


async def _change(context: BaseContext, target: str, name: str, value: Any) -> str:
    """Gives the change in words."""
    caller = context.caller
    if caller.guild_id is None:
        raise UsageError("Settings belong to a server. Run this in one.")
    row = RuleRow(
        guild_id=caller.guild_id, user_id=caller.user_id, target=target, name=name, value=value
    )

    def change(session: Session) -> str:
        label = name.replace(MODEL, "model of ") if ":" in name else name.replace("_", " ")
        detail = f"{label}: {describe(replace_rule(session, row))} → {describe(value)}"
        session.add(audit_row(context, "reset" if value is None else "set", detail, target))
        return detail

    return await context.database.write(change)
