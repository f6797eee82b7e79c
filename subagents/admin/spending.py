"""The database side of budgets and the rate limit. Each function runs within a transaction."""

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
    """Dollars set aside in `accounts` for one request. It expires after `lasts` unless renewed."""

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
_ADD_START = insert(StartRow)
_DROP_OLD_STARTS = delete(StartRow).where(StartRow.created_at <= bindparam("since"))
_COUNT_STARTS = select(
    func.count(), func.min(StartRow.created_at), func.count().filter(StartRow.id == bindparam("id"))
).where(
    StartRow.guild_id.is_not_distinct_from(bindparam("guild_id")),
    StartRow.user_id == bindparam("user_id"),
)


def balances(session: Session, accounts: Sequence[Account]) -> list[BudgetBalance]:
    """Return what is spent and reserved of each cap of `accounts`."""
    moment = now()
    first_days = {"daily": moment.date(), "monthly": moment.date().replace(day=1)}
    keys = {"accounts": [account.key for account in accounts]}
    connection = session.connection()
    spendings = connection.execute(_SPENT, keys | {"since": first_days["monthly"]}).all()
    reservations = connection.execute(_HELD, keys | {"now": moment}).all()
    cap_balances = []
    for account in accounts:
        held = sum(usd for key, usd in reservations if key == account.key)
        for cap in account.caps:
            since = first_days[cap.period]
            spent = sum(usd for key, day, usd in spendings if key == account.key and day >= since)
            cap_balances.append(BudgetBalance(cap, spent=spent, held=held))
    return cap_balances


def reserve(session: Session, reservation: Reservation, share: float) -> list[BudgetBalance]:
    """Make the reservation if it fits in `share` of what each cap has left.

    Return the balances from before.
    """
    before = balances(session, reservation.accounts)
    if all(balance.fits(reservation.usd, share) for balance in before):
        common_columns = {
            "id": reservation.id,
            "usd": reservation.usd,
            "expires_at": now() + reservation.lasts,
        }
        rows = [common_columns | _account_columns(account) for account in reservation.accounts]
        session.connection().execute(_RESERVE, rows)
    return before


def renew(session: Session, reservation: Reservation) -> None:
    """Restart the time after which `reservation` expires."""
    rows = update(ReservationRow).filter_by(id=reservation.id)
    session.execute(rows.values(expires_at=now() + reservation.lasts))


def settle(session: Session, reservation: Reservation, cost: float) -> None:
    """Release the reservation, and any that have expired, and charge `cost` to its accounts."""
    today = now().date()
    connection = session.connection()
    connection.execute(_RELEASE, {"id": reservation.id, "now": now()})
    if not cost:
        return
    for account in reservation.accounts:
        charged = connection.execute(_CHARGE, {"key": account.key, "today": today, "cost": cost})
        if not charged.rowcount:
            # The account's first charge of the day also clears away earlier months.
            connection.execute(delete(SpendingRow).where(SpendingRow.day < today.replace(day=1)))
            row = _account_columns(account) | {"day": today, "usd": cost}
            connection.execute(insert(SpendingRow), row)


def admit(
    session: Session, run_id: str, guild_id: str | None, user_id: str, allowed: int
) -> float | None:
    """Count a run towards its user's limit of `allowed` runs a minute.

    Return None if the run may go ahead, or else the seconds until the user may start another.
    """
    since = now() - MINUTE
    start = {"id": run_id, "guild_id": guild_id, "user_id": user_id}
    session.connection().execute(_DROP_OLD_STARTS, {"since": since})
    start_count, oldest_start, is_counted = session.connection().execute(_COUNT_STARTS, start).one()
    if is_counted:
        return None
    if start_count >= allowed:
        return (oldest_start - since).total_seconds()
    session.connection().execute(_ADD_START, start)
    return None


def _account_columns(account: Account) -> dict[str, str | None]:
    return {"account": account.key, "guild_id": account.guild_id, "user_id": account.user_id}
