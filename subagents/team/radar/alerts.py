"""Telling a channel of each conflict once, and of its end."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Protocol

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from subagents.secrets.redaction import Redactor
from subagents.store.base import now
from subagents.store.database import Database
from subagents.store.subscriptions import AlertRow, SubscriptionRow, alerts_of
from subagents.team.radar.results import Cleared, Overlap
from subagents.team.radar.scanner import Scan

# More new conflicts than this at once, as after a reformatting, are only counted.
# So are those with a bot's branch.
MOST_MESSAGES = 5
# A claim this old belongs to a process that died before it could post.
_ABANDONED = timedelta(minutes=2)


class Audience(Protocol):
    async def warn(self, overlap: Overlap) -> str:
        """Post a message, and give its id."""

    async def warn_of_more(self, overlaps: Sequence[Overlap]) -> None: ...

    async def revise(self, message_id: str, news: Overlap | Cleared) -> None: ...


class Alerts:
    """One channel's alerts for one repository."""

    def __init__(
        self, database: Database, redact: Redactor, subscription_id: str, repo: str
    ) -> None:
        self._database, self._redact = database, redact
        self._place = {"subscription_id": subscription_id, "repo": repo}
        self._subscription_id, self._repo = subscription_id, repo

    async def bring_up_to_date(self, scan: Scan, audience: Audience) -> None:
        database = self._database
        rows = await database.read(
            lambda session: alerts_of(session, self._subscription_id, self._repo)
        )
        current = {overlap.key: overlap for overlap in scan.findings.conflicts}
        for row in rows:
            await self._revise(row, current.get(row.pair), scan, audience)
        told = {row.pair for row in rows if row.message_id is not None}
        new = [one for key, one in current.items() if key not in told and one.concerns_people]
        if not new:
            return
        claimed = await database.write(lambda session: self._claim(session, new))
        unsent = [overlap.key for overlap in claimed]
        try:
            for overlap in [one for one in claimed if not one.bots][:MOST_MESSAGES]:
                message_id = await audience.warn(overlap)
                unsent.remove(overlap.key)
                await self._set([overlap.key], message_id=message_id)
            if unsent:
                await audience.warn_of_more([one for one in claimed if one.key in unsent])
                await self._set(unsent, message_id="")
        except Exception:
            await self._drop(unsent)
            raise

    async def _revise(
        self, row: AlertRow, overlap: Overlap | None, scan: Scan, audience: Audience
    ) -> None:
        if overlap:
            if row.message_id and row.facts != (facts := self._facts(overlap)):
                await audience.revise(row.message_id, overlap)
                await self._set([row.pair], facts=facts)
            return
        names, refs = row.facts["names"], row.facts["refs"]
        if any(self._redact(one.ref or "") in refs for one in scan.findings.unchecked):
            return
        if row.message_id:
            lines = (scan.work.default, *scan.work.lines)
            live = {self._redact(line.ref) for line in lines if line}
            gone = [name for name, ref in zip(names, refs, strict=True) if ref not in live]
            await audience.revise(
                row.message_id, Cleared(row.repo, names, row.facts["conflicts"], gone)
            )
        await self._drop([row.pair])

    def _claim(self, session: Session, overlaps: Sequence[Overlap]) -> list[Overlap]:
        """Record them before they are posted, so that no other process posts them too."""
        if session.get(SubscriptionRow, self._subscription_id) is None:
            return []
        taken = {
            row.pair
            for row in alerts_of(session, self._subscription_id, self._repo)
            if row.message_id is not None or row.claimed_at > now() - _ABANDONED
        }
        free = [overlap for overlap in overlaps if overlap.key not in taken]
        for one in free:
            session.merge(
                AlertRow(**self._place, pair=one.key, facts=self._facts(one), claimed_at=now())
            )
        return free

    def _facts(self, overlap: Overlap) -> Any:
        refs = [side.ref for side in overlap.sides]
        facts = {"names": [overlap.a, overlap.b], "refs": refs, "conflicts": overlap.conflicts}
        return self._redact.deep(facts)

    async def _set(self, pairs: Sequence[str], **values: Any) -> None:
        change = update(AlertRow).filter_by(**self._place).where(AlertRow.pair.in_(pairs))
        await self._database.write(lambda session: session.execute(change.values(values)))

    async def _drop(self, pairs: Sequence[str]) -> None:
        change = delete(AlertRow).filter_by(**self._place).where(AlertRow.pair.in_(pairs))
        await self._database.write(lambda session: session.execute(change))
