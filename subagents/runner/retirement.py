"""Notices of models that their provider is retiring, from pydantic-ai's tables."""

import re
from dataclasses import dataclass
from typing import get_args

from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelDeprecation

from subagents.settings import Settings, models
from subagents.settings.model_names import ModelName


@dataclass(frozen=True)
class Retirement:
    """The news that a model is deprecated or retired, and what to do about it."""

    cause: str
    fix: str
    # This is False for a default model, which Gofer replaces by itself.
    needs_action: bool

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


def retirement_of(name: ModelName, client: Model, settings: Settings) -> Retirement | None:
    """Return the notice of a model's retirement, or None if none is planned."""
    notice = deprecation_of(name, client)
    if not notice:
        return None
    cause = f"{name.name} is deprecated."
    day = notice.retirement_date
    if day:
        verb = "was" if day <= models.today() else "will be"
        cause = f"{name.name} {verb} retired on {day}."
    successor = notice.replacement or "another model"
    if name.name in models.SUCCESSORS and not models.is_named(settings, name):
        return Retirement(cause, f"The default then becomes {successor}.", needs_action=False)
    return Retirement(cause, f"Choose {successor}.", needs_action=True)


def deprecation_of(name: ModelName, client: Model) -> ModelDeprecation | None:
    """Look up a model's deprecation in pydantic-ai's tables.

    The tables list only OpenAI's dated snapshots, so an alias is looked up by its newest one.
    """
    notice = client.profile.get("deprecation")
    if notice or name.provider != "openai" or not client.provider:
        return notice
    from openai.types import ChatModel

    dated = re.compile(rf"{re.escape(name.name)}-\d{{4}}-\d\d-\d\d")
    newest = max(filter(dated.fullmatch, get_args(ChatModel)), default=name.name)
    return (client.provider.model_profile(newest) or {}).get("deprecation")
