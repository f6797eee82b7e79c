"""The name of a model together with its provider, and how that is written."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from subagents.base.errors import UsageError
from subagents.base.text import shorten

Provider = Literal["anthropic", "openai"]


@dataclass(frozen=True)
class ModelName:
    """A model's name, and the provider whose API serves it."""

    provider: Provider
    name: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def short(self) -> str:
        """Return the name without its provider, if the provider can be told from the name."""
        with suppress(UsageError):
            if parse_model(self.name) == self:
                return self.name
        return str(self)


def parse_model(text: str) -> ModelName:
    """Parse `provider:name`, or a bare name that shows its provider, or raise UsageError."""
    text = text.strip()
    prefix, _, name = text.partition(":")
    if name and prefix.lower() in ("anthropic", "openai"):
        return ModelName("anthropic" if prefix.lower() == "anthropic" else "openai", name.strip())
    if text.lower().startswith("claude-"):
        return ModelName("anthropic", text.lower())
    if re.match(r"gpt-|o\d", text, re.IGNORECASE):
        return ModelName("openai", text.lower())
    shown = shorten(text, 60)
    raise UsageError(
        f"Cannot tell who serves the model {shown}. Write openai:{shown} or anthropic:{shown}."
    )
