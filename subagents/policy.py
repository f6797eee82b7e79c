"""What the operator allows a caller: permissions, spending and models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from subagents.permissions import Permissions

if TYPE_CHECKING:
    from subagents.context import Caller
    from subagents.engine import Engine
    from subagents.usage import Limit


@dataclass(frozen=True)
class Policy:
    permissions: Permissions
    limits: tuple[Limit, ...]
    # The preferred model by task.
    models: Mapping[str, str]


async def policy_for(engine: Engine, caller: Caller) -> Policy:
    settings = engine.settings
    return Policy(Permissions(settings.profile), limits=(), models=settings.models)
