"""Settings of budgets and retention."""

from dataclasses import dataclass
from typing import Annotated

from subagents.settings.values import Positive


@dataclass(frozen=True, kw_only=True)
class OperationSettings:
    # Dollars for each server, and for each user within one.
    daily_budget: float = 5.0
    monthly_budget: float = 50.0
    user_daily_budget: float = 2.0
    user_monthly_budget: float = 20.0
    # Dollars per million tokens that budgets count for a model with no published price.
    assumed_price: float = 5.0
    runs_per_minute: Annotated[int, Positive] = 30

    retention_days: Annotated[float, Positive] = 90.0
