"""What a caller is allowed: the operator's settings, narrowed by their server's."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from subagents.admin.budgets import BUDGETS, Budget, RateLimit
from subagents.admin.caps import Cap
from subagents.admin.rules import ServerRules, load_rules
from subagents.base.errors import UsageError
from subagents.core.caller import Caller
from subagents.core.limits import Limit
from subagents.permissions import Permissions
from subagents.permissions.chain import parse_rules
from subagents.settings import Settings
from subagents.settings.model_names import parse_model
from subagents.settings.models import choose_models, providers
from subagents.store.database import Database


@dataclass(frozen=True)
class Policy:
    """The permissions, limits and models that hold for one caller."""

    permissions: Permissions
    limits: tuple[Limit, ...]
    # The preferred model by errand or agent type.
    models: Mapping[str, str]


def policy_for(
    settings: Settings, database: Database, caller: Caller, rules: ServerRules
) -> Policy:
    """Combine the operator's settings with a server's rules into the policy for `caller`."""
    permissions = operators_permissions(settings)
    for profile in rules.profiles(caller):
        permissions = permissions.narrowed(profile=profile)
    for tools in rules.tools(caller):
        permissions = permissions.narrowed(tools=tools)

    def applies(setting: str) -> bool:
        # The default limits guard the operator against other people. At a terminal there are no
        # other people, so only a limit that the operator has set applies.
        return not caller.at_terminal or setting in settings.given

    rate = RateLimit(caller, settings.runs_per_minute) if applies("runs_per_minute") else None
    caps = (cap_of(name, settings, rules) for name in BUDGETS if applies(name))
    budget = Budget(settings, database, caller, caps, rate)
    return Policy(permissions, limits=(budget,), models=_preferred_models(settings, rules))


def cap_of(setting: str, settings: Settings, rules: ServerRules) -> Cap:
    """Return the cap for the budget `setting`: the operator's, or the server's if it is lower."""
    ceiling = getattr(settings, setting)
    chosen = rules.of_server(setting)
    if chosen is not None and chosen < ceiling:
        return Cap(setting, chosen, lowered=True)
    return Cap(setting, ceiling)


def model_choices(settings: Settings) -> list[str]:
    """Return the models that a server may pick: those the operator named, and the defaults."""
    usable = providers(settings)
    names = []
    for text in (*settings.allowed_models, *settings.models.values()):
        with suppress(UsageError):
            names.append(parse_model(text))
    for role in ("subagent", "chat"):
        with suppress(UsageError):
            names.append(choose_models(settings, role)[0])
    return list(dict.fromkeys(str(name) for name in names if name.provider in usable))


def _preferred_models(settings: Settings, rules: ServerRules) -> Mapping[str, str]:
    """Return the model for each task: the server's choice if allowed, else the operator's."""
    chosen = rules.models
    if not chosen:
        return settings.models
    allowed = model_choices(settings)
    return settings.models | {task: name for task, name in chosen.items() if name in allowed}


async def may_approve(database: Database, approver: Caller, requester: Caller) -> bool:
    """Tell whether `approver` may allow or deny what `requester`'s run asks to do.

    A server's admins always may. So may the role that the server's `approvers` setting names or,
    without that setting, the requester. Outside a server, only the requester may.
    """
    if approver.guild_id != requester.guild_id:
        return False
    is_own_run = approver.user_id == requester.user_id
    if requester.guild_id is None:
        return is_own_run
    if approver.is_admin:
        return True
    approvers = (await load_rules(database, requester.guild_id)).of_server("approvers")
    if approvers is None:
        return is_own_run
    return approvers in (f"role:{role_id}" for role_id in approver.role_ids)


def operators_permissions(settings: Settings) -> Permissions:
    """Return the permissions that the operator's settings give, which nobody can exceed."""
    return Permissions(
        settings.profile,
        allow=parse_rules(settings.allow),
        ask=parse_rules(settings.ask),
        deny=parse_rules((*settings.deny, *settings.denied_tools)),
        tools=parse_rules(settings.allowed_tools) or None,
    )
