"""Comparing how things are with what a channel was last told, and telling it the difference."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from subagents.engine import Engine
from subagents.jobs.front_end import MessageAddress
from subagents.jobs.job import JobKind
from subagents.jobs.records import JobRecord
from subagents.jobs.runner import ONE_OFF, job_runner, new_job_id
from subagents.store.subscriptions import AlertRow, SubscriptionRow, alerts_of
from subagents.team.alerts.subscriptions import Subscription

# The key of a row that only says that its repository has been looked at.
_FIRST_LOOK_KEY = "seen"
# The message id of an alert that is noted, and has no message.
_NO_MESSAGE = ""


@dataclass(frozen=True)
class Alert:
    """One piece of news about a repository."""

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
    """All the alerts that hold in one repository now."""

    repo: str
    alerts: Sequence[Alert]
    # Says how an alert that is not among those has ended, or None while that cannot be told.
    ending: Callable[[Alert], str | None]


@dataclass(frozen=True)
class AlertMessage:
    """The alerts that share one message, for a front end to render."""

    subscription: Subscription
    alerts: Sequence[Alert]


@dataclass(frozen=True)
class AlertWatcher:
    """Posts each new alert of one subscription once, and edits its message as it changes."""

    engine: Engine
    subscription: Subscription
    # This many new alerts may have a message each. More are a burst, and share one.
    most_messages: int = 1

    async def narrow_to(self, repos: Collection[str]) -> list[Alert]:
        """Stop watching any other repository, and return the alerts that still hold.

        A repository outside `repos` loses the mark of its first look. If it is watched again, what
        happened in it meanwhile is noted and not posted.
        """
        alerts = [_alert_in(row) for row in await self._rows()]
        unwatched = [
            alert for alert in alerts if alert.key == _FIRST_LOOK_KEY and alert.repo not in repos
        ]
        if unwatched:
            await self.engine.database.write(partial(self._forget, alerts=unwatched))
        return [alert for alert in alerts if alert.key != _FIRST_LOOK_KEY and not alert.ended]

    async def tell(self, repositories: Sequence[CurrentAlerts]) -> None:
        """Bring the channel up to date with the alerts of these repositories."""
        rows = await self._rows()
        known = {(row.repo, row.key) for row in rows}
        current: dict[tuple[str, str], Alert] = {}
        for repository in repositories:
            alerts = list(repository.alerts)
            is_first_look = (repository.repo, _FIRST_LOOK_KEY) not in known
            if is_first_look and self.subscription.options.get("skips_past"):
                alerts.append(Alert(repository.repo, _FIRST_LOOK_KEY, {}))
                alerts = [replace(alert, is_quiet=True) for alert in alerts]
            for alert in alerts:
                current[alert.repo, alert.key] = alert
        endings = {repository.repo: repository.ending for repository in repositories}
        await self._update_messages(rows, current, endings)
        await self._announce([alert for key, alert in current.items() if key not in known])

    async def _update_messages(
        self,
        rows: Sequence[AlertRow],
        current: dict[tuple[str, str], Alert],
        endings: dict[str, Callable[[Alert], str | None]],
    ) -> None:
        """Edit each message that has an alert which has changed or ended.

        `current` has the alerts that hold now, by repository and key. `endings` has, by repository,
        the function that says how any other alert has ended.
        """
        alerts_by_message: dict[str, list[Alert]] = defaultdict(list)
        changed_messages = set()
        for row in rows:
            if row.message_id is None:
                continue  # The alert's message is still in the outbox. A later round updates it.
            alert = self._as_it_is_now(row, current.get((row.repo, row.key)), endings.get(row.repo))
            # Quiet alerts share the id `_NO_MESSAGE`. Only ended ones are listed, for deletion.
            if row.message_id or alert.ended:
                alerts_by_message[row.message_id].append(alert)
            if alert.facts != row.facts:
                changed_messages.add(row.message_id)
        for message_id in changed_messages:
            alerts = alerts_by_message[message_id]
            if message_id:
                await self._edit(message_id, alerts)
            await self.engine.database.write(
                partial(self._store_message, message_id=message_id, alerts=alerts)
            )

    def _as_it_is_now(
        self, row: AlertRow, latest: Alert | None, ending: Callable[[Alert], str | None] | None
    ) -> Alert:
        """Return a stored alert with its `latest` facts or, if it no longer holds, as ended.

        `latest` is None if the alert no longer holds, and `ending` is None if its repository was
        not looked at. An alert that has no message keeps its stored facts while it holds.
        """
        alert = _alert_in(row)
        if latest:
            return self._redacted(latest) if row.message_id else alert
        if ending is None or row.key == _FIRST_LOOK_KEY or alert.ended:
            return alert
        ending_text = ending(alert)
        if not ending_text:
            return alert
        return replace(alert, facts=row.facts | {"ended": self.engine.redact(ending_text)})

    async def _edit(self, message_id: str, alerts: Sequence[Alert]) -> None:
        """Edit a message. One that is deleted, or whose thread is archived, stays as it is."""
        recipient = job_runner(self.engine).front_end.recipient(self.subscription.place)
        [post] = await recipient.render(AlertMessage(self.subscription, alerts))
        await recipient.edit(MessageAddress(None, message_id), post)

    async def _announce(self, new_alerts: Sequence[Alert]) -> None:
        """Note the quiet alerts, and put the others in the outbox."""
        alerts = [self._redacted(alert) for alert in new_alerts]
        quiet = [alert for alert in alerts if alert.is_quiet]
        if quiet:
            await self.engine.database.write(partial(self._note_quietly, alerts=quiet))
        for message in self._group([alert for alert in alerts if not alert.is_quiet]):
            await job_runner(self.engine).send(
                new_job_id(),
                self.subscription.caller,
                self.subscription.place,
                AlertMessage(self.subscription, message),
                kind=ALERT,
                request={
                    "subscription": self.subscription.id,
                    "alerts": [[alert.repo, alert.key] for alert in message],
                },
                only_if=partial(self._claim, alerts=message),
            )

    def _group(self, alerts: Sequence[Alert]) -> list[list[Alert]]:
        """Divide new alerts among messages. The minor ones always share one."""
        major = [alert for alert in alerts if not alert.is_minor]
        minor = [alert for alert in alerts if alert.is_minor]
        is_burst = len(major) > self.most_messages
        messages = [major] if is_burst else [[alert] for alert in major]
        if minor:
            messages.append(minor)
        return messages

    def _claim(self, session: Session, alerts: Sequence[Alert]) -> bool:
        """Store alerts as being in the outbox, and return whether they are to be sent.

        They are not if the subscription has ended, or another process has stored one of them.
        """
        if session.get(SubscriptionRow, self.subscription.id) is None:
            return False
        if any(self._row_of(session, alert) for alert in alerts):
            return False
        session.add_all(self._new_row(alert, None) for alert in alerts)
        return True

    def _note_quietly(self, session: Session, alerts: Sequence[Alert]) -> None:
        """Store alerts as known, without a message for them."""
        if session.get(SubscriptionRow, self.subscription.id) is None:
            return
        known = {(row.repo, row.key) for row in alerts_of(session, self.subscription.id)}
        unknown = [alert for alert in alerts if (alert.repo, alert.key) not in known]
        session.add_all(self._new_row(alert, _NO_MESSAGE) for alert in unknown)

    def _store_message(self, session: Session, message_id: str, alerts: Sequence[Alert]) -> None:
        """Store what a message now says. Once all of its alerts have ended, it is forgotten."""
        stored = [alert for alert in alerts if self._row_of(session, alert)]
        self._forget(session, stored)
        if all(alert.ended for alert in alerts):
            return
        for alert in stored:
            key = alert.key
            if alert.ended:
                # An ended alert gives up its key, under which the same may happen again.
                key = f"{key.partition(' ')[0]} {message_id}"
            session.merge(self._new_row(replace(alert, key=key), message_id))

    def _forget(self, session: Session, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            row = self._row_of(session, alert)
            if row:
                session.delete(row)
        session.flush()

    async def _rows(self) -> list[AlertRow]:
        return await self.engine.database.read(
            lambda session: alerts_of(session, self.subscription.id)
        )

    def _row_of(self, session: Session, alert: Alert) -> AlertRow | None:
        return session.get(AlertRow, (self.subscription.id, alert.repo, alert.key))

    def _new_row(self, alert: Alert, message_id: str | None) -> AlertRow:
        return AlertRow(
            subscription_id=self.subscription.id,
            repo=alert.repo,
            key=alert.key,
            facts=alert.facts,
            message_id=message_id,
        )

    def _redacted(self, alert: Alert) -> Alert:
        return replace(alert, facts=self.engine.redact.deep(alert.facts))


def _alert_in(row: AlertRow) -> Alert:
    return Alert(row.repo, row.key, row.facts)


def _record_delivery(session: Session, job: JobRecord) -> None:
    """Give the alerts their message's id. Those that the channel refused are announced again."""
    subscription = session.get(SubscriptionRow, job.request["subscription"])
    if subscription is None:
        return
    # The news of a conversation's pull request is stored even if the channel refused it, because
    # the conversation's checkout expires on that news.
    is_told_once = subscription.kind == "pull"
    if job.report.is_channel_deleted and not is_told_once:
        session.delete(subscription)
        return
    for repo, key in job.request["alerts"]:
        row = session.get(AlertRow, (subscription.id, repo, key))
        if row is None:
            continue
        if job.report.posted:
            row.message_id = job.report.posted[0].id
        elif is_told_once:
            row.message_id = _NO_MESSAGE
        else:
            session.delete(row)


# An alert's job is stored with its result, so it has no work of its own.
ALERT = JobKind("alert", ONE_OFF.work, on_done=_record_delivery)
