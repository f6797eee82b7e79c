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
from subagents.core.limits import Limit, NoRoomForReply, PlannedCall
from subagents.settings.schema import Settings
from subagents.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.admin.spending import Reservation

BUDGETS = ("daily_budget", "monthly_budget", "user_daily_budget", "user_monthly_budget")
WARN_AT = 0.8
_GRACE_SECONDS = 30
_POLL_SECONDS = 0.2
# A reservation lasts as long as the model's time limit, but that counts only up to this.
_LONGEST_TIMEOUT_SECONDS = 1e6
# GOFER_ASSUMED_PRICE is in dollars for this many tokens.
_TOKENS_PER_PRICE = 1e6


class Budget:
    """A limit that reserves the most a request can cost, and afterwards counts what it did cost.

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
        # What was spent at the latest reservation, plus what this budget's calls have cost since.
        self._spent: dict[Cap, float] = {}
        self._accounts = _accounts_of(caller, self.caps)

    async def balances(self) -> list[BudgetBalance]:
        """Read how much of each cap is spent and reserved."""
        database = await self._database.load()
        from subagents.admin.spending import balances

        return await database.read(lambda session: balances(session, self._accounts))

    def ceilings(self) -> dict[str, float]:
        """Return the operator's caps in dollars, by the name of their setting.

        A lower cap that a server has set is left out, because the process that gets these caps
        reads the server's current settings for itself.
        """
        return {
            cap.setting: getattr(self._settings, cap.setting) if cap.lowered else cap.usd
            for cap in self.caps
        }

    def under(self, ceilings: Mapping[str, float]) -> Budget:
        """Return a copy of this budget in which no cap is above `ceilings`."""
        caps = {cap.setting: cap for cap in self.caps}
        for setting, usd in ceilings.items():
            if setting not in caps or usd < caps[setting].usd:
                caps[setting] = Cap(setting, usd, inherited=True)
        return Budget(self._settings, self._database, self._caller, caps.values(), self._rate)

    def without_rate(self) -> Budget:
        return Budget(self._settings, self._database, self._caller, self.caps)

    @asynccontextmanager
    async def hold(self, call: PlannedCall) -> AsyncIterator[None]:
        """Reserve the most that `call` can cost, or raise LimitError. Charge it on leaving."""
        database = await self._database.load()
        from subagents.admin.spending import Reservation

        max_cost = call.max_cost_usd
        if max_cost is None:
            max_cost = self._assumed_cost(
                call, call.estimated_input_tokens + call.max_output_tokens
            )
        timeout = min(self._settings.model_timeout, _LONGEST_TIMEOUT_SECONDS)
        lasts = timedelta(seconds=timeout + _GRACE_SECONDS)
        reservation = Reservation(os.urandom(8).hex(), self._accounts, max_cost, lasts)
        renewing = asyncio.create_task(self._keep_renewing(database, reservation))
        try:
            if self.caps or self._rate:
                await self._reserve(database, reservation, call)
            yield
        finally:
            renewing.cancel()
            await self._settle(database, reservation, call)

    async def _keep_renewing(self, database: Database, reservation: Reservation) -> None:
        """Extend a reservation again and again until this task is cancelled.

        A reservation is short, so that one left by a killed process soon expires. A reply may
        stream for longer than that.
        """
        from subagents.admin.spending import renew

        while True:
            await asyncio.sleep(reservation.lasts.total_seconds() / 2)
            with suppress(GoferError):
                await database.write(lambda session: renew(session, reservation))

    async def _reserve(
        self, database: Database, reservation: Reservation, call: PlannedCall
    ) -> None:
        """Make the reservation, waiting while other requests hold the room that it needs.

        Raise LimitError if a cap is spent, the rate limit is reached or the database is down.
        """
        from subagents.admin.spending import reserve

        def admit_and_reserve(session: Session) -> list[BudgetBalance]:
            if self._rate:
                self._rate.admit(session, call.span.root)
            return reserve(session, reservation, call.usable_share)

        while True:
            try:
                balances = await finish_even_if_cancelled(database.write(admit_and_reserve))
            except LimitError:
                raise
            except GoferError as error:
                raise LimitError(f"The limits could not be checked. {error}") from error
            self._spent = {balance.cap: balance.spent for balance in balances}
            if all(balance.fits(reservation.usd, call.usable_share) for balance in balances):
                return
            if call.can_shrink:
                raise NoRoomForReply
            exhausted = [balance for balance in balances if not balance.could_fit(reservation.usd)]
            if exhausted:
                # The message names the cap that takes the longest to reset.
                exhausted.sort(key=lambda balance: balance.cap.period == "monthly")
                raise LimitError(self._refusal_message(exhausted[-1], reservation.usd, call))
            # Requests mostly cost far less than they reserve, so room is likely to come.
            await asyncio.sleep(_POLL_SECONDS)

    async def _settle(
        self, database: Database, reservation: Reservation, call: PlannedCall
    ) -> None:
        """Replace the reservation by what the call cost, and warn of caps that are nearly spent."""
        from subagents.admin.spending import settle

        cost = self._cost_to_charge(call, reservation)
        if cost:
            for cap in self._spent:
                self._spent[cap] += cost
                if self._spent[cap] >= WARN_AT * cap.usd:
                    call.span.notice(f"{cap} is over {WARN_AT:.0%} spent.")
        try:
            await finish_even_if_cancelled(
                database.write(lambda session: settle(session, reservation, cost))
            )
        except GoferError as error:  # The answer is paid for, so it is not thrown away.
            call.span.notice(f"This call was not recorded. {error}")

    def _cost_to_charge(self, call: PlannedCall, reservation: Reservation) -> float:
        """Return the call's real cost, or else its tokens' assumed cost, or else its maximum."""
        if call.used.cost_usd is not None:
            return call.used.cost_usd
        if call.used.tokens:
            return self._assumed_cost(call, call.used.tokens)
        if self.caps and reservation.usd:
            call.span.notice(f"{call.model} reported no tokens, so budgets count its maximum.")
        return reservation.usd

    def _assumed_cost(self, call: PlannedCall, tokens: int) -> float:
        """Price `tokens` at GOFER_ASSUMED_PRICE, with a notice if that is only the default."""
        note = self._assumed_price_notice(call)
        if note:
            call.span.notice(note)
        return tokens * self._settings.assumed_price / _TOKENS_PER_PRICE

    def _assumed_price_notice(self, call: PlannedCall) -> str:
        """Return the notice that a model's price is assumed, or "" if none is needed."""
        settings = self._settings
        has_known_price = call.max_cost_usd is not None
        is_price_set_by_operator = "assumed_price" in settings.given
        if has_known_price or not self.caps or is_price_set_by_operator:
            return ""
        return (
            f"{call.model} has no known price, so budgets count {money(settings.assumed_price)} "
            "per million tokens. Set GOFER_ASSUMED_PRICE to the real one (0 if it is free)."
        )

    def _refusal_message(self, balance: BudgetBalance, needed: float, call: PlannedCall) -> str:
        """Explain that a cap has less than `needed` dollars left, and how to raise it."""
        cap = balance.cap
        usd_left = max(cap.usd - balance.spent, 0)
        reset = "at 00:00 UTC" if cap.period == "daily" else "on the 1st (UTC)"
        setting = "/settings budget" if cap.lowered else f"GOFER_{cap.setting.upper()}"
        fix = f"{setting} raises it for a new run." if cap.inherited else f"{setting} raises it."
        return (
            f"{cap} has {money(usd_left)} left, and this request could cost {money(needed)}. "
            f"It resets {reset}; {fix} {self._assumed_price_notice(call)}"
        ).strip()


def _accounts_of(caller: Caller, caps: tuple[Cap, ...]) -> tuple[Account, Account]:
    """Return the shared account of the caller's server, and the caller's own within it."""
    if caller.guild_id:
        place = caller.guild_id
    elif caller.channel_id:
        place = "direct"
    else:
        place = "terminal"
    shared_caps = tuple(cap for cap in caps if not cap.is_personal)
    personal_caps = tuple(cap for cap in caps if cap.is_personal)
    return (
        Account(place, shared_caps),
        Account(f"{place}/{caller.user_id}", personal_caps, caller.guild_id, caller.user_id),
    )


def without_rate(limits: Iterable[Limit]) -> tuple[Limit, ...]:
    """Return `limits` with no rate limit, for the parts of a job that was counted as one run."""
    return tuple(limit.without_rate() if isinstance(limit, Budget) else limit for limit in limits)


def caps_of(limits: Iterable[Limit]) -> dict[str, float]:
    """Return the caps of the budget among `limits` as JSON, to send with a job to a worker.

    The result is empty if `limits` has no budget.
    """
    return next((limit.ceilings() for limit in limits if isinstance(limit, Budget)), {})


def under_caps(limits: Iterable[Limit], caps: Mapping[str, float]) -> tuple[Limit, ...]:
    """Return `limits` with no cap above `caps`, which `caps_of` gave where the job began."""
    return tuple(limit.under(caps) if isinstance(limit, Budget) else limit for limit in limits)


class RateLimit:
    """A user's limit of runs a minute. A turn with five subagents and retries is one run."""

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
        seconds_to_wait = admit(session, run.id, caller.guild_id, caller.user_id, self._allowed)
        if seconds_to_wait is not None:
            raise LimitError(
                f"You have reached the limit of {count(self._allowed, 'run')} a minute "
                f"(GOFER_RUNS_PER_MINUTE). Try again in {max(math.ceil(seconds_to_wait), 1)} s."
            )
        self._admitted.add(run)
