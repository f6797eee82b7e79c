"""Each errand as a tool. An errand leaves out, by itself, the files that a path rule guards."""

import json
from collections.abc import Sequence
from copy import copy
from dataclasses import field, fields, make_dataclass, replace
from functools import cache
from typing import Any, Literal, get_type_hints

from subagents.admin.policy import model_choices
from subagents.base.serial import to_json
from subagents.engine import Context
from subagents.errands import Errand, all_errands
from subagents.runner.prices import tariff_of
from subagents.settings.model_names import parse_model
from subagents.settings.models import is_local
from subagents.settings.schema import Settings
from subagents.tools.tool import Tool

_LONGEST_RESULT = 40_000


def errand_tools(settings: Settings) -> list[Tool[Any]]:
    models = settings.allowed_models or _priced_models(settings)
    return [errand_tool(errand, models) for errand in all_errands().values()]


def _priced_models(settings: Settings) -> tuple[str, ...]:
    """The configured models whose cost a budget can count, if there is a choice."""
    models = [parse_model(name) for name in model_choices(settings)]
    hosted = (model for model in models if not is_local(settings, model))
    return tuple(model.short for model in hosted if models[1:] and tariff_of(model))


def _chosen_model(context: Context, errand: str, wanted: str | None) -> str | None:
    """Unless the operator has listed models for agents, a server's own choice stands."""
    settings = context.settings
    is_set_by_server = context.models.get(errand) != settings.models.get(errand)
    if wanted and is_set_by_server and not settings.allowed_models:
        context.span.notice(f"{errand} ran on the model that this server set for it.")
        return None
    return wanted


@cache
def errand_tool(errand: Errand[Any, Any], models: tuple[str, ...]) -> Tool[Any]:
    types = get_type_hints(errand.request, include_extras=True)
    shown = [item for item in fields(errand.request) if item.metadata.get("tool", True)]
    arguments: list[tuple[str, Any, Any]] = [(it.name, types[it.name], copy(it)) for it in shown]
    if models:
        about = {"description": "Leave out unless asked for, or the default fell short."}
        choice: Any = Literal[models]
        arguments.append(("model", choice | None, field(default=None, metadata=about)))

    async def run(context: Context, given: Any) -> str:
        request = errand.request(**{item.name: getattr(given, item.name) for item in shown})
        # The caller's own model is not the errand's.
        model = _chosen_model(context, errand.name, getattr(given, "model", None))
        context = replace(context, model=model)
        # A branch, a range or a pull request is the forge's, not this conversation's.
        names_one = getattr(given, "changes", None) or getattr(given, "revision", None)
        if context.workbench and not names_one:
            context = replace(context, scope=await context.workbench.in_sight(context.scope))
        outcome = await errand.run(context, request)
        return as_result(context, to_json(outcome.result), outcome.notices)

    return Tool(
        name=errand.tool_name,
        description=errand.description,
        arguments=make_dataclass(errand.request.__name__, arguments, kw_only=True),
        function=run,
        effect=errand.effect,
    )


def as_result(context: Context, answer: dict[str, Any], notices: Sequence[str]) -> str:
    """The answer as JSON, with its lists cut until it is short enough for an agent to read."""
    # Once it is JSON, a secret's quotes and line breaks are escaped and not recognised.
    answer = context.redact.deep(answer | {"notices": list(notices) or None})
    for most in (1000, 50, 20, 8):
        text = json.dumps(_compact(answer, most), ensure_ascii=False, separators=(",", ":"))
        if len(text) <= _LONGEST_RESULT:
            break
    return text


def _compact(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {key: _compact(item, most) for key, item in value.items() if item not in (None, "")}
    if not isinstance(value, list):
        return value
    rest = [f"{len(value) - most} more left out; ask more narrowly"] if value[most:] else []
    return [*(_compact(item, most) for item in value[:most]), *rest]
