"""Stops a review at its budget, which a retry or a dearer fallback model could exceed."""

from subagents.admin.caps import money
from subagents.admin.cost_limit import CostLimit
from subagents.base.errors import LimitError
from subagents.core.limits import PlannedCall


class ReviewCostLimit(CostLimit):
    """A limit on the dollars that one review spends.

    The first call always goes ahead, so that a dear model still reads one part.
    """

    def _has_room_for(self, cost: float, share: float) -> bool:
        is_first_call = not (self._reserved or self._spent)
        return is_first_call or super()._has_room_for(cost, share)

    def _most_cost(self, call: PlannedCall) -> float:
        return call.max_cost_usd or 0

    def _cost(self, call: PlannedCall) -> float:
        return call.used.cost_usd or 0

    def _refuse(self, most_cost: float) -> LimitError:
        return LimitError(
            f"The review stopped so as not to exceed its budget of {money(self._dollars)}. "
            "Raise GOFER_REVIEW_BUDGET to let it read more."
        )
