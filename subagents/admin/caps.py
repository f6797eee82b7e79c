"""A budget's caps, and how much of each is spent."""

from dataclasses import dataclass
from typing import Literal


def money(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.1 and usd != round(usd, 2) else f"${usd:,.2f}"


@dataclass(frozen=True)
class Cap:
    # The field of the settings that it stands for, such as `user_daily_budget`.
    setting: str
    usd: float
    # Whether the server chose it, below what the operator allows.
    lowered: bool = False
    # Whether it came with a job, from where that began.
    inherited: bool = False

    @property
    def period(self) -> Literal["daily", "monthly"]:
        return "daily" if "daily" in self.setting else "monthly"

    @property
    def is_personal(self) -> bool:
        return self.setting.startswith("user_")

    def __str__(self) -> str:
        whose = "Your" if self.is_personal else "The shared"
        return f"{whose} {self.period} budget of {money(self.usd)}"


@dataclass(frozen=True)
class Account:
    """A server, or a user within one."""

    key: str
    caps: tuple[Cap, ...]
    guild_id: str | None = None
    user_id: str | None = None


@dataclass(frozen=True)
class BudgetBalance:
    cap: Cap
    spent: float
    # Reserved by requests that are under way.
    held: float

    def fits(self, usd: float) -> bool:
        return round(self.spent + self.held + usd, 9) <= self.cap.usd

    def could_fit(self, usd: float) -> bool:
        """Whether `usd` may fit once the requests under way have been settled."""
        return round(self.spent + usd, 9) <= self.cap.usd
