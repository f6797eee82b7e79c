"""What a person is asked before a tool acts, and what they answered."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from subagents.core.caller import Caller


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A question to a person about whether one tool call may go ahead."""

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
    # After this many seconds the approver is cancelled and the call denied.
    timeout: float
    admins_only: bool = False


@dataclass(frozen=True)
class Verdict:
    """How an approval request ended. The outcome `nobody` means that there was no one to ask."""

    outcome: Literal["allowed", "denied", "timed_out", "nobody", "stopped"]
    # Who decided, where a person did.
    by: Caller | None = None

    @property
    def allowed(self) -> bool:
        return self.outcome == "allowed"


Approver = Callable[[ApprovalRequest], Awaitable[Verdict]]
