"""A budget's caps, and how much of each is spent."""

from dataclasses import dataclass
from typing import Literal

# Sums of dollars are rounded to this many decimals, so that an error of floating point does not
# put them over a cap.
_COST_DECIMALS = 9


def money(usd: float) -> str:
    """Format dollars with two decimals, or with four for a small amount that needs them."""
    needs_more_decimals = 0 < usd < 0.1 and usd != round(usd, 2)
    return f"${usd:.4f}" if needs_more_decimals else f"${usd:,.2f}"


@dataclass(frozen=True)
class Cap:
    """The most dollars that may be spent in a day or a month, by a server or by one user."""

    # The field of the settings that it stands for, such as `user_daily_budget`.
    setting: str
    usd: float
    # Whether the server chose it, below what the operator allows.
    lowered: bool = False
    # Whether the cap came with a job, from the process in which the job began.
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
    """A server, or a user within one, whose spending is counted against `caps`."""

    key: str
    caps: tuple[Cap, ...]
    guild_id: str | None = None
    user_id: str | None = None


@dataclass(frozen=True)
class BudgetBalance:
    """The dollars that are spent and reserved in the current period of one cap."""

    cap: Cap
    spent: float
    # The dollars reserved by requests that are under way.
    held: float

    def fits(self, usd: float, share: float) -> bool:
        """Tell whether the reservations, with `usd` more, fit in `share` of what is left."""
        needed = (self.held + usd) / share
        return round(self.spent + needed, _COST_DECIMALS) <= self.cap.usd

    def could_fit(self, usd: float) -> bool:
        """Tell whether `usd` may fit once the requests under way have been settled."""
        return round(self.spent + usd, _COST_DECIMALS) <= self.cap.usd
