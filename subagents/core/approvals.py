"""What a person is asked before a tool acts, and what they answered."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from subagents.core.caller import Caller


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    tool: str
    kind: Literal["command", "diff", "call"]
    # One line, such as `Edit api/app.py`.
    summary: str
    # The exact command, the whole diff, or the call's arguments. It must be shown uncut.
    detail: str
    # The agent that asks, and the person whose run it is.
    agent: str
    caller: Caller
    # In seconds. After that the approver is cancelled and the call denied.
    timeout: float
    admins_only: bool = False


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["allowed", "denied", "timed_out", "nobody", "stopped"]
    # Who decided, where a person did.
    by: Caller | None = None

    @property
    def allowed(self) -> bool:
        return self.outcome == "allowed"


Approver = Callable[[ApprovalRequest], Awaitable[Verdict]]
