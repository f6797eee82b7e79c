"""Settings of the agents' tools and of who may use them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from subagents.settings.values import Positive

Profile = Literal["open", "standard", "locked"]


def _check_rule(text: str) -> None:
    from subagents.permissions.rules import parse_rule

    parse_rule(text).check_tool()


def _check_tool(text: str) -> None:
    _check_rule(text)
    if "(" in text:
        raise ValueError(f"takes names of tools only; put {text} under allow, ask or deny")


def _check_model(text: str) -> None:
    from subagents.errors import UsageError
    from subagents.runner.models import parse_model

    try:
        parse_model(text)
    except UsageError:
        raise ValueError(f"must say who serves {text}, as in openai:{text}") from None


Rules = tuple[Annotated[str, _check_rule], ...]
ToolNames = tuple[Annotated[str, _check_tool], ...]


@dataclass(frozen=True, kw_only=True)
class ToolSettings:
    profile: Profile = "standard"
    allow: Rules = ()
    ask: Rules = ()
    deny: Rules = ()
    # With none named, every tool is allowed.
    allowed_tools: ToolNames = ()
    denied_tools: ToolNames = ()
    # The models that an agent may choose for an errand.
    allowed_models: tuple[Annotated[str, _check_model], ...] = ()
    approval_timeout: Annotated[float, Positive] = 300.0

    shell_timeout: Annotated[float, Positive] = 120.0
    sandbox_network: bool = False
    # Further folders that the shell may read, such as a toolchain's.
    sandbox_paths: tuple[Path, ...] = ()
