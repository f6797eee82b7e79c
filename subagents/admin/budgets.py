"""Budgets and the rate limit. They are kept in the database, so they hold across processes."""

from __future__ import annotations

import asyncio
import math
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING
from weakref import WeakSet

from subagents.admin.caps import Account, BudgetBalance, Cap, money
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GoferError, LimitError
from subagents.base.text import count
from subagents.core.caller import Caller
from subagents.core.events import Span
from subagents.core.limits import Call, Limit
from subagents.settings.schema import Settings
from subagents.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.admin.spending import Reservation

BUDGETS = ("daily_budget", "monthly_budget", "user_daily_budget", "user_monthly_budget")
WARN_AT = 0.8
_GRACE_SECONDS = 30
_POLL_SECONDS = 0.2


class Budget:
    """Reserves the most that a request can cost, and afterwards counts what it did cost.

    The rate limit is checked in the same transaction as the reservation.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        caller: Caller,
        caps: Iterable[Cap],
        rate: RateLimit | None = None,
    ) -> None:
        self._settings = settings
        self._database = database
        self._caller = caller
        self.caps = tuple(caps)
        self._rate = rate
        # As of the latest reservation, plus what this budget's calls have cost since.
        self._spent: dict[Cap, float] = {}
        place = caller.guild_id or ("direct" if caller.channel_id else "terminal")
        own = tuple(cap for cap in self.caps if cap.is_personal)
        self._accounts = (
            Account(place, tuple(cap for cap in self.caps if cap not in own)),
            Account(f"{place}/{caller.user_id}", own, caller.guild_id, caller.user_id),
        )

    async def standings(self) -> list[BudgetBalance]:
        database = await self._database.load()
        from subagents.admin.spending import standings

        return await database.read(lambda session: standings(session, self._accounts))

    def ceilings(self) -> dict[str, float]:
        """The operator's caps. Every process reads a server's lower ones as they are by then."""
        return {
            cap.setting: getattr(self._settings, cap.setting) if cap.lowered else cap.usd
            for cap in self.caps
        }

    def under(self, ceilings: Mapping[str, float]) -> Budget:
        caps = {cap.setting: cap for cap in self.caps}
        for setting, usd in ceilings.items():
            if setting not in caps or usd < caps[setting].usd:
                caps[setting] = Cap(setting, usd, inherited=True)
        return Budget(self._settings, self._database, self._caller, caps.values(), self._rate)

    def without_rate(self) -> Budget:
        return Budget(self._settings, self._database, self._caller, self.caps)

    @asynccontextmanager
    async def hold(self, call: Call) -> AsyncIterator[None]:
        database = await self._database.load()
        from subagents.admin.spending import Reservation

        most = call.max_cost_usd
        if most is None:
            most = self._assume(call, call.estimated_input_tokens + call.max_output_tokens)
        lasts = timedelta(seconds=min(self._settings.model_timeout, 1e6) + _GRACE_SECONDS)
        reservation = Reservation(os.urandom(8).hex(), self._accounts, most, lasts)
        renewing = asyncio.create_task(self._renew(database, reservation))
        try:
            if self.caps or self._rate:
                await self._reserve(database, reservation, call)
            yield
        finally:
            renewing.cancel()
            await self._settle(database, reservation, call)

    async def _renew(self, database: Database, reservation: Reservation) -> None:
        """A reply may stream for longer than a killed process's reservation should last."""
        from subagents.admin.spending import renew

        while True:
            await asyncio.sleep(reservation.lasts.total_seconds() / 2)
            with suppress(GoferError):
                await database.write(lambda session: renew(session, reservation))

    async def _reserve(self, database: Database, reservation: Reservation, call: Call) -> None:
        from subagents.admin.spending import reserve

        def check(session: Session) -> list[BudgetBalance]:
            if self._rate:
                self._rate.admit(session, call.span.root)
            return reserve(session, reservation)

        while True:
            try:
                standings = await finish_even_if_cancelled(database.write(check))
            except LimitError:
                raise
            except GoferError as error:
                raise LimitError(f"The limits could not be checked. {error}") from error
            self._spent = {standing.cap: standing.spent for standing in standings}
            full = [one for one in standings if not one.fits(reservation.usd)]
            if not full:
                return
            # Last comes the cap that is the longest in resetting.
            full.sort(key=lambda standing: standing.cap.period == "monthly")
            spent = [one for one in full if not one.could_fit(reservation.usd)]
            if spent:
                raise LimitError(self._refusal(spent[-1], reservation.usd, call))
            # Requests mostly cost far less than they reserve, so room is likely to come.
            await asyncio.sleep(_POLL_SECONDS)

    async def _settle(self, database: Database, reservation: Reservation, call: Call) -> None:
        from subagents.admin.spending import settle

        cost = call.used.cost_usd
        if cost is None:
            cost = self._assume(call, call.used.tokens) if call.used.tokens else reservation.usd
            if self.caps and not call.used.tokens and cost:
                call.span.notice(f"{call.model} reported no tokens, so budgets count its maximum.")
        for cap in self._spent if cost else ():
            self._spent[cap] += cost
            if self._spent[cap] >= WARN_AT * cap.usd:
                call.span.notice(f"{cap} is over {WARN_AT:.0%} spent.")
        try:
            await finish_even_if_cancelled(
                database.write(lambda session: settle(session, reservation, cost))
            )
        except GoferError as error:  # The answer is paid for, so it is not thrown away.
            call.span.notice(f"This call was not recorded. {error}")

    def _assume(self, call: Call, tokens: int) -> float:
        note = self._assumption(call)
        if note:
            call.span.notice(note)
        return tokens * self._settings.assumed_price / 1e6

    def _assumption(self, call: Call) -> str:
        settings = self._settings
        if call.max_cost_usd is not None or not self.caps or "assumed_price" in settings.given:
            return ""
        return (
            f"{call.model} has no known price, so budgets count {money(settings.assumed_price)} "
            "per million tokens. Set GOFER_ASSUMED_PRICE to the real one (0 if it is free)."
        )

    def _refusal(self, standing: BudgetBalance, needed: float, call: Call) -> str:
        cap = standing.cap
        reset = "at 00:00 UTC" if cap.period == "daily" else "on the 1st (UTC)"
        how = "/settings budget" if cap.lowered else f"GOFER_{cap.setting.upper()}"
        fix = f"{how} raises it{' for a new run' if cap.inherited else ''}."
        return (
            f"{cap} has {money(max(cap.usd - standing.spent, 0))} left, and this request could "
            f"cost {money(needed)}. It resets {reset}; {fix} {self._assumption(call)}"
        ).strip()


def without_rate(limits: Iterable[Limit]) -> tuple[Limit, ...]:
    """The limits for the parts of a job that was already counted as one run."""
    return tuple(limit.without_rate() if isinstance(limit, Budget) else limit for limit in limits)


def caps_of(limits: Iterable[Limit]) -> dict[str, float]:
    """The budgets among `limits` as JSON, to go with a job to another process."""
    return next((limit.ceilings() for limit in limits if isinstance(limit, Budget)), {})


def under_caps(limits: Iterable[Limit], caps: Mapping[str, float]) -> tuple[Limit, ...]:
    """`limits`, with no budget above what `caps_of` gave where the job began."""
    return tuple(limit.under(caps) if isinstance(limit, Budget) else limit for limit in limits)


class RateLimit:
    """Counts runs, not requests: a turn with five subagents and their retries is one."""

    def __init__(self, caller: Caller, runs_per_minute: int) -> None:
        self._caller = caller
        self._allowed = runs_per_minute
        self._admitted: WeakSet[Span] = WeakSet()

    def admit(self, session: Session, run: Span) -> None:
        """Count `run` if it is new, or raise LimitError. Call it within a write."""
        from subagents.admin.spending import admit

        if run in self._admitted:
            return
        caller = self._caller
        wait = admit(session, run.id, caller.guild_id, caller.user_id, self._allowed)
        if wait is not None:
            raise LimitError(
                f"You have reached the limit of {count(self._allowed, 'run')} a minute "
                f"(GOFER_RUNS_PER_MINUTE). Try again in {max(math.ceil(wait), 1)} s."
            )
        self._admitted.add(run)
