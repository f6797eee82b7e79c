"""Choosing the alerts that a channel gets."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from subagents.base.text import listed
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context
from subagents.forges.lookups import no_forge_error
from subagents.settings.models import choose_models
from subagents.team.alerts.conflicts import tell_conflicts
from subagents.team.alerts.forge import FAILURES_ONLY, ForgeRound, WatchEvent
from subagents.team.alerts.pushes import take_first_look
from subagents.team.alerts.rounds import forge_round_lock
from subagents.team.alerts.subscriptions import (
    SubscriptionKind,
    subscribe,
    subscription_of,
    unsubscribe,
)
from subagents.testing.consent import require_testing

_KINDS: tuple[SubscriptionKind, ...] = (
    "watch",
    "radar",
    "breaks",
    "auto_review",
    "auto_prove",
    "mentions",
)
_AUTOMATIC: tuple[SubscriptionKind, ...] = ("auto_review", "auto_prove")
# The event that a kind of subscription stands for, where that has another name.
_SINGLE_EVENTS = {"radar": "conflicts", "breaks": "tests"}
_MOST_FORGE_WARNINGS = 3
_LONGEST_NAME_LIST = 200


@dataclass(frozen=True)
class WatchedEvents:
    """Events that a channel hears of."""

    events: list[str]
    # None for every repository that the channel sees.
    repos: list[str] | None


async def watched_events(context: Context) -> list[WatchedEvents]:
    """Return what the caller's channel hears of, which is empty if its alerts are off."""
    watched = []
    for kind in _KINDS:
        subscription = await subscription_of(context, kind)
        if subscription is None:
            continue
        events = (
            subscription.options["events"] if kind == "watch" else [_SINGLE_EVENTS.get(kind, kind)]
        )
        if events:
            watched.append(WatchedEvents(events, subscription.options["repos"]))
    return watched


async def start_watching(
    context: Context, query: str | None, choices: Mapping[str, bool | None], now: datetime
) -> list[str]:
    """Change the channel's alerts, and return warnings about any that cannot work yet.

    `choices` turns each event on or off, or with None leaves it as it is. `query` names the
    repositories: `*` is all of them, and None leaves them as they are.
    """
    if choices["tests"]:
        await require_testing(context, "radar")
    if choices["auto_prove"]:
        await require_testing(context, "prove")
    if choices["auto_review"]:
        choose_models(context.settings, "subagent", None)  # This raises if there is no key.
    before = await subscription_of(context, "watch")
    is_watching = bool(await watched_events(context))
    has_chosen = any(choice is not None for choice in choices.values())
    # These events are on unless `choices` turns them off. A channel that watches nothing and
    # chooses nothing starts again from the default.
    usual_events = FAILURES_ONLY
    if before and (is_watching or has_chosen):
        usual_events = before.options["events"]

    options: dict[str, Any] = {"skips_past": True}
    if query == "*":
        options["repos"] = None
    elif before and not query:
        options["repos"] = before.options["repos"]

    events = []
    for event in get_args(WatchEvent):
        if choices[event] or (choices[event] is None and event in usual_events):
            events.append(event)
    await subscribe(context, "watch", query, now, events=events, **options)
    await _change_subscription(context, "radar", choices["conflicts"], query, now, options)
    # Nobody can have known of a break, so those that are there already are news.
    await _change_subscription(
        context, "breaks", choices["tests"], query, now, options | {"skips_past": False}
    )
    for kind in _AUTOMATIC:
        await _change_subscription(context, kind, choices[kind], query, now, options)
    answers_mentions = choices["mentions"]
    if answers_mentions is None and not is_watching and await _may_write_to_any(context):
        answers_mentions = True
    await _change_subscription(context, "mentions", answers_mentions, query, now, options)
    return [*await _note_present_state(context), *await _warn_of_untested(context)]


async def _may_write_to_any(context: Context) -> bool:
    """Return whether Gofer may write to the forge of a repository that the channel watches."""
    watch = await subscription_of(context, "watch")
    repositories = (await watch.context(context.engine)).scope.repositories if watch else ()
    return any(settings_of(context.settings, repository).write for repository in repositories)


async def stop_watching(context: Context) -> None:
    for kind in _KINDS:
        await unsubscribe(context.database, kind, context.caller.channel_id)


async def _change_subscription(
    context: Context,
    kind: SubscriptionKind,
    is_wanted: bool | None,
    query: str | None,
    now: datetime,
    options: dict[str, Any],
) -> None:
    """Turn a subscription on or off, as `is_wanted` says.

    With None it stays as it is, except that one which is on takes the repositories of a `query`.
    """
    if is_wanted is False:
        await unsubscribe(context.database, kind, context.caller.channel_id)
    elif is_wanted or (query and await subscription_of(context, kind)):
        await subscribe(context, kind, query, now, **options)


async def _note_present_state(context: Context) -> list[str]:
    """Take a first look, so that all that follows is news. Return why a forge cannot be read."""
    engine = context.engine
    radar = await subscription_of(context, "radar")
    if radar:
        await tell_conflicts(engine, radar)
    watch = await subscription_of(context, "watch")
    if watch is None:
        return []
    async with forge_round_lock(engine):
        errors = await ForgeRound(engine).tell(watch)
    automatic = list(filter(None, [await subscription_of(context, kind) for kind in _AUTOMATIC]))
    for subscription in automatic:
        await take_first_look(engine, subscription)
    has_forge = bool(errors)  # Every repository on a forge has an entry, if only None.
    if (watch.options["events"] or automatic) and not has_forge:
        return [str(no_forge_error("These repositories are"))]
    warnings = [f"Cannot read {name} yet: {error}" for name, error in errors.items() if error]
    return warnings[:_MOST_FORGE_WARNINGS]


async def _warn_of_untested(context: Context) -> list[str]:
    """Return a warning if the channel has tests run where no test command is set."""
    testing = await subscription_of(context, "breaks") or await subscription_of(
        context, "auto_prove"
    )
    if testing is None:
        return []
    repositories = (await testing.context(context.engine)).scope.repositories
    untested = [
        repository.name
        for repository in repositories
        if not settings_of(context.settings, repository).test
    ]
    if not untested:
        return []
    return [f"Not tested, for want of a test command: {listed(untested, _LONGEST_NAME_LIST)}."]
