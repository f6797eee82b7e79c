"""Reserving, spending and counting runs. Each function is a part of one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import BindParameter, bindparam, delete, func, insert, select, update
from sqlalchemy.orm import Session

from subagents.admin.caps import Account, BudgetBalance
from subagents.store.base import now
from subagents.store.spending import ReservationRow, SpendingRow, StartRow

MINUTE = timedelta(minutes=1)


@dataclass(frozen=True)
class Reservation:
    id: str
    accounts: Sequence[Account]
    usd: float
    lasts: timedelta


_ACCOUNTS: BindParameter[list[str]] = bindparam("accounts", expanding=True)
_SPENT = select(SpendingRow.account, SpendingRow.day, SpendingRow.usd).where(
    SpendingRow.account.in_(_ACCOUNTS), SpendingRow.day >= bindparam("since")
)
_HELD = select(ReservationRow.account, ReservationRow.usd).where(
    ReservationRow.account.in_(_ACCOUNTS), ReservationRow.expires_at > bindparam("now")
)
_RELEASE = delete(ReservationRow).where(
    (ReservationRow.id == bindparam("id")) | (ReservationRow.expires_at <= bindparam("now"))
)
_CHARGE = (
    update(SpendingRow)
    .where(SpendingRow.account == bindparam("key"), SpendingRow.day == bindparam("today"))
    .values(usd=SpendingRow.usd + bindparam("cost"))
)
_RESERVE = insert(ReservationRow)
_START = insert(StartRow)
_DROP_OLD_STARTS = delete(StartRow).where(StartRow.created_at <= bindparam("since"))
_STARTS = select(
    func.count(), func.min(StartRow.created_at), func.count().filter(StartRow.id == bindparam("id"))
).where(
    StartRow.guild_id.is_not_distinct_from(bindparam("guild_id")),
    StartRow.user_id == bindparam("user_id"),
)


def standings(session: Session, accounts: Sequence[Account]) -> list[BudgetBalance]:
    """How each cap of `accounts` stands."""
    moment = now()
    starts = {"daily": moment.date(), "monthly": moment.date().replace(day=1)}
    keys = {"accounts": [account.key for account in accounts]}
    spent = session.connection().execute(_SPENT, keys | {"since": starts["monthly"]}).all()
    held = session.connection().execute(_HELD, keys | {"now": moment}).all()
    return [
        BudgetBalance(
            cap,
            spent=sum(
                usd for key, day, usd in spent if key == one.key and day >= starts[cap.period]
            ),
            held=sum(usd for key, usd in held if key == one.key),
        )
        for one in accounts
        for cap in one.caps
    ]


def reserve(session: Session, wanted: Reservation) -> list[BudgetBalance]:
    """Make the reservation if every cap has room for it. Gives how the caps stood before."""
    before = standings(session, wanted.accounts)
    if all(standing.fits(wanted.usd) for standing in before):
        shared = {"id": wanted.id, "usd": wanted.usd, "expires_at": now() + wanted.lasts}
        rows = [shared | _identity(account) for account in wanted.accounts]
        session.connection().execute(_RESERVE, rows)
    return before


def renew(session: Session, reservation: Reservation) -> None:
    rows = update(ReservationRow).filter_by(id=reservation.id)
    session.execute(rows.values(expires_at=now() + reservation.lasts))


def settle(session: Session, reservation: Reservation, cost: float) -> None:
    """Put `cost` in the reservation's place."""
    today = now().date()
    session.connection().execute(_RELEASE, {"id": reservation.id, "now": now()})
    for account in reservation.accounts if cost else ():
        charged = session.connection().execute(
            _CHARGE, {"key": account.key, "today": today, "cost": cost}
        )
        if not charged.rowcount:
            session.connection().execute(
                delete(SpendingRow).where(SpendingRow.day < today.replace(day=1))
            )
            session.connection().execute(
                insert(SpendingRow), _identity(account) | {"day": today, "usd": cost}
            )


def admit(
    session: Session, run_id: str, guild_id: str | None, user_id: str, allowed: int
) -> float | None:
    """Count a run, or give the seconds until its user may start another."""
    since = now() - MINUTE
    start = {"id": run_id, "guild_id": guild_id, "user_id": user_id}
    session.connection().execute(_DROP_OLD_STARTS, {"since": since})
    started, first, is_counted = session.connection().execute(_STARTS, start).one()
    if is_counted:
        return None
    if started >= allowed:
        return (first - since).total_seconds()
    session.connection().execute(_START, start)
    return None


def _identity(account: Account) -> dict[str, str | None]:
    return {"account": account.key, "guild_id": account.guild_id, "user_id": account.user_id}
