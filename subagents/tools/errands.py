"""The tools that run errands, one for each.

An errand itself leaves out the files that a path rule guards.
"""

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
from subagents.forges.pages import pull_page
from subagents.runner.prices import price_per_token
from subagents.settings.model_names import parse_model
from subagents.settings.models import is_local
from subagents.settings.schema import Settings
from subagents.tools.tool import Tool

_LONGEST_RESULT = 40_000
# A result's lists are cut to each of these lengths in turn, until the result is short enough.
_LIST_LENGTHS = (1000, 50, 20, 8)


def errand_tools(settings: Settings) -> list[Tool[Any]]:
    """Return a tool for each errand, with the models that an agent may choose for it."""
    models = settings.allowed_models or _priced_models(settings)
    return [errand_tool(errand, models) for errand in all_errands().values()]


def _priced_models(settings: Settings) -> tuple[str, ...]:
    """Return the configured models whose cost a budget can count.

    The result is empty if fewer than two models are configured, since there is nothing to choose.
    """
    models = [parse_model(name) for name in model_choices(settings)]
    if len(models) < 2:
        return ()
    hosted = [model for model in models if not is_local(settings, model)]
    return tuple(model.short for model in hosted if price_per_token(model))


def _chosen_model(context: Context, errand: str, wanted: str | None) -> str | None:
    """Return the model that an agent wants for an errand, or None if it may not choose.

    Unless the operator has listed models for agents, a Discord server's own choice stands.
    """
    settings = context.settings
    is_set_by_server = context.models.get(errand) != settings.models.get(errand)
    if wanted and is_set_by_server and not settings.allowed_models:
        context.span.notice(f"{errand} ran on the model that this server set for it.")
        return None
    return wanted


@cache
def errand_tool(errand: Errand[Any, Any], models: tuple[str, ...]) -> Tool[Any]:
    """Return the tool for an errand, whose arguments are the fields of the errand's request.

    Unless `models` is empty, the tool also has a `model` argument that takes one of them.
    """
    types = get_type_hints(errand.request, include_extras=True)
    offered = [item for item in fields(errand.request) if item.metadata.get("tool", True)]
    arguments: list[tuple[str, Any, Any]] = [
        (item.name, types[item.name], copy(item)) for item in offered
    ]
    if models:
        metadata = {"description": "Leave out unless asked for, or the default fell short."}
        choice: Any = Literal[models]
        arguments.append(("model", choice | None, field(default=None, metadata=metadata)))

    async def run(context: Context, call: Any) -> str:
        """Run the errand with a tool call's arguments, and return its result as JSON."""
        request = errand.request(**{item.name: getattr(call, item.name) for item in offered})
        # The model that the calling agent runs on does not apply to the errand.
        model = _chosen_model(context, errand.name, getattr(call, "model", None))
        context = replace(context, model=model)
        # A branch, a range or a pull request is read from the forge, not from this conversation.
        names_revision = getattr(call, "changes", None) or getattr(call, "revision", None)
        names_pull_request = pull_page(getattr(call, "text", None))
        if context.workbench and not (names_revision or names_pull_request):
            context = replace(
                context, scope=await context.workbench.scope_with_checkouts(context.scope)
            )
        outcome = await errand.run(context, request)
        return json_result(context, to_json(outcome.result), outcome.notices)

    return Tool(
        name=errand.tool_name,
        description=errand.description,
        arguments=make_dataclass(errand.request.__name__, arguments, kw_only=True),
        function=run,
        effect=errand.effect,
    )


def json_result(context: Context, answer: dict[str, Any], notices: Sequence[str]) -> str:
    """Return an answer as redacted JSON, with its lists cut until an agent can read it all."""
    # Redaction comes first: in JSON, a secret's quotes and line breaks would be escaped.
    answer = context.redact.deep(answer | {"notices": list(notices) or None})
    for longest_list in _LIST_LENGTHS:
        text = json.dumps(_compact(answer, longest_list), ensure_ascii=False, separators=(",", ":"))
        if len(text) <= _LONGEST_RESULT:
            break
    return text


def _compact(value: Any, longest_list: int) -> Any:
    """Return a JSON value without its empty fields, and with each list cut to `longest_list`."""
    if isinstance(value, dict):
        filled = {key: item for key, item in value.items() if item not in (None, "")}
        return {key: _compact(item, longest_list) for key, item in filled.items()}
    if not isinstance(value, list):
        return value
    items = [_compact(item, longest_list) for item in value[:longest_list]]
    if len(value) > longest_list:
        items.append(f"{len(value) - longest_list} more left out; ask more narrowly")
    return items
