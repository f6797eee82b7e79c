"""Settings of budgets and retention."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class OperationSettings:
    pass
