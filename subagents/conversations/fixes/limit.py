"""The limits on what one attempt at a fix may spend."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from subagents.admin.caps import money
from subagents.admin.cost_limit import AssumingCostLimit
from subagents.base.errors import LimitError
from subagents.core.limits import Limit, PlannedCall


class AttemptLimit(AssumingCostLimit):
    """Holds each call to one attempt's dollars and to the caller's `budgets`, and notes a refusal.

    A subagent's refused call is only a tool's result, so the turn's answer would not tell of it.
    """

    def __init__(self, dollars: float, assumed_price: float, budgets: Sequence[Limit]) -> None:
        super().__init__(dollars, assumed_price)
        self._budgets = budgets
        # Why the attempt's own dollars refused a call, and why a budget did.
        self.own_refusal: str | None = None
        self.budget_refusal: str | None = None

    @asynccontextmanager
    async def hold(self, call: PlannedCall) -> AsyncIterator[None]:
        """Reserve room for `call` under this limit and under every budget, or raise LimitError."""
        async with super().hold(call), AsyncExitStack() as reservations:
            try:
                for budget in self._budgets:
                    await reservations.enter_async_context(budget.hold(call))
            except LimitError as error:
                self.budget_refusal = str(error)
                raise
            yield

    def _refuse(self, most_cost: float) -> LimitError:
        self.own_refusal = (
            f"One more request could cost {money(most_cost)}, and pass the "
            f"{money(self._dollars)} that a commit may cost. Raise --dollars."
        )
        return LimitError(self.own_refusal)
