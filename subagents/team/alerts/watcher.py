"""Comparing how things are with what a channel was last told."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Protocol

from sqlalchemy.orm import Session

from subagents.engine import Engine
from subagents.store.base import now
from subagents.store.subscriptions import AlertRow, SubscriptionRow, alerts_of
from subagents.team.alerts.subscriptions import Subscription

# A claim this old belongs to a process that died before it could post.
_ABANDONED = timedelta(minutes=2)
# The key of a row that only says that its repository has been looked at.
_SEEN = "seen"


@dataclass(frozen=True)
class Alert:
    repo: str
    # The same for as long as it is the same news.
    key: str
    # JSON, and all that its message needs. Once it is over, `ended` says how.
    facts: dict[str, Any]
    # Noted and not posted, so that it is no news if the channel asks for its kind later.
    is_quiet: bool = False
    # Never worth a message of its own.
    is_minor: bool = False

    @property
    def kind(self) -> str:
        return str(self.facts.get("kind", "conflict"))

    @property
    def ended(self) -> str | None:
        return self.facts.get("ended")


@dataclass(frozen=True)
class CurrentAlerts:
    """All that holds in one repository now."""

    repo: str
    alerts: Sequence[Alert]
    # How an alert that is not among those ended; None while that cannot be told.
    ending: Callable[[Alert], str | None]


class Audience(Protocol):
    async def post(self, alerts: Sequence[Alert]) -> str:
        """Post one message, and give its id."""

    async def revise(self, message_id: str, alerts: Sequence[Alert]) -> None: ...


@dataclass(frozen=True)
class AlertWatcher:
    engine: Engine
    subscription: Subscription
    audience: Audience
    # This many new alerts may have a message each. More are a burst, and share one.
    most_messages: int = 1

    async def narrow_to(self, repos: Collection[str]) -> list[Alert]:
        """Gives what still holds. What happens elsewhere from now on is the past, if it returns."""
        database = self.engine.database
        rows = await database.read(lambda session: alerts_of(session, self.subscription.id))
        alerts = [Alert(row.repo, row.key, row.facts) for row in rows]
        gone = [one for one in alerts if one.key == _SEEN and one.repo not in repos]
        if gone:
            await self._record(gone, None)
        return [one for one in alerts if one.key != _SEEN and not one.ended]

    async def tell(self, sightings: Sequence[CurrentAlerts]) -> None:
        rows = await self.engine.database.read(lambda it: alerts_of(it, self.subscription.id))
        told = {(row.repo, row.key) for row in rows if row.message_id is not None}
        current: dict[tuple[str, str], Alert] = {}
        for sighting in sightings:
            alerts = list(sighting.alerts)
            if self.subscription.options.get("skips_past") and (sighting.repo, _SEEN) not in told:
                seen = Alert(sighting.repo, _SEEN, {})
                alerts = [replace(one, is_quiet=True) for one in (seen, *alerts)]
            current |= {(one.repo, one.key): one for one in alerts}
        await self._revise(rows, current, {one.repo: one.ending for one in sightings})
        await self._announce([one for place, one in current.items() if place not in told])

    async def _revise(
        self,
        rows: Sequence[AlertRow],
        current: dict[tuple[str, str], Alert],
        endings: dict[str, Callable[[Alert], str | None]],
    ) -> None:
        messages: dict[str, list[Alert]] = defaultdict(list)
        changed = set()
        for row in rows:
            alert = Alert(row.repo, row.key, row.facts)
            message_id = row.message_id or ""
            latest = current.get((row.repo, row.key))
            if latest:
                alert = self._redacted(latest) if message_id else alert
            elif row.repo in endings and row.key != _SEEN and not alert.ended:
                ended = self.engine.redact(endings[row.repo](alert) or "")
                alert = replace(alert, facts=row.facts | {"ended": ended}) if ended else alert
            if message_id or alert.ended:
                messages[message_id].append(alert)
            if alert.facts != row.facts:
                changed.add(message_id)
        for message_id in changed:
            if message_id:
                await self.audience.revise(message_id, messages[message_id])
            await self._record(messages[message_id], message_id)

    async def _announce(self, alerts: Sequence[Alert]) -> None:
        if not alerts:
            return
        safe = [self._redacted(alert) for alert in alerts]
        claimed = await self.engine.database.write(lambda session: self._claim(session, safe))
        major, minor = ([one for one in claimed if one.is_minor == it] for it in (False, True))
        unsent = [[one] for one in major] if len(major) <= self.most_messages else [major]
        unsent += [minor] if minor else []
        try:
            while unsent:
                message_id = await self.audience.post(unsent[0])
                await self._record(unsent.pop(0), message_id)
        except Exception:
            await self._record([alert for message in unsent for alert in message], None)
            raise

    def _claim(self, session: Session, alerts: Sequence[Alert]) -> list[Alert]:
        """Record them before they are posted, so that no other process posts them too."""
        if session.get(SubscriptionRow, self.subscription.id) is None:
            return []
        taken = {
            (row.repo, row.key)
            for row in alerts_of(session, self.subscription.id)
            if row.message_id is not None or row.claimed_at > now() - _ABANDONED
        }
        free = [alert for alert in alerts if (alert.repo, alert.key) not in taken]
        for alert in free:
            session.merge(self._row(alert, "" if alert.is_quiet else None))
        return [alert for alert in free if not alert.is_quiet]

    async def _record(self, alerts: Sequence[Alert], message_id: str | None) -> None:
        """What a message now says. With none, or once all in it has ended, it is forgotten."""
        is_live = message_id is not None and not all(alert.ended for alert in alerts)

        def change(session: Session) -> None:
            for alert in alerts:
                row = session.get(AlertRow, (self.subscription.id, alert.repo, alert.key))
                if row:
                    session.delete(row)
                    session.flush()
                    if is_live:
                        # An ended one gives up its key, under which the same may happen again.
                        key = (
                            f"{alert.key.partition(' ')[0]} {message_id}"
                            if alert.ended
                            else alert.key
                        )
                        session.merge(self._row(replace(alert, key=key), message_id))

        await self.engine.database.write(change)

    def _row(self, alert: Alert, message_id: str | None) -> AlertRow:
        return AlertRow(
            subscription_id=self.subscription.id,
            repo=alert.repo,
            key=alert.key,
            facts=alert.facts,
            message_id=message_id,
            claimed_at=now(),
        )

    def _redacted(self, alert: Alert) -> Alert:
        return replace(alert, facts=self.engine.redact.deep(alert.facts))
