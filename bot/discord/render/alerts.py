"""A channel's alerts. One message holds one, or a whole burst."""

from collections.abc import Sequence
from datetime import datetime

import discord

from bot.discord.messages.markup import code_block, plain, size, timestamp
from bot.discord.messages.reply import Reply, key_of
from bot.discord.render.cards import linked
from bot.discord.render.mirror_card import why_red
from bot.discord.render.pulls import review_controls
from bot.discord.render.radar import AMBER, GREEN, RED, explain_controls
from bot.discord.render.searches import find_commit_controls
from bot.phrases import some
from subagents.base.text import count, shorten
from subagents.team.alerts.pings import Members
from subagents.team.alerts.watcher import Alert

_NAME = 70
_TEXT = 100
_FILES = 200
_LINES = 1500
_ROOM = 3700
_MOST_PINGS = 50
_FAILURES = ("red", "failed", "conflict", "break")
_HEADINGS = {
    "failed": "🔴 Checks failed on",
    "asked": "👀 Review asked for",
    "overdue": "⏰ Still waiting for a review:",
    "sent_back": "✋ Changes requested on",
    "ready": "✅ Ready to merge:",
}


def alerts_reply(alerts: Sequence[Alert], members: Members) -> Reply:
    ordered = sorted(
        alerts, key=lambda one: (one.kind != "red", one.kind not in _FAILURES, one.repo, one.key)
    )
    live = [one for one in ordered if not one.ended]
    entries = _entries(ordered, members)
    shown = list(entries)
    while size("\n".join(shown)) > _ROOM:
        shown.pop()
    rest = len(entries) - len(shown)
    if rest:
        command = {"conflict": "/radar", "break": "/radar test: True"}.get(ordered[0].kind, "/prs")
        shown.append(f"And {rest:,} more: see {command}.")
    colour = RED if any(one.kind in _FAILURES for one in live) else AMBER if live else GREEN
    movers = dict.fromkeys(user_id for one in live for user_id in members.movers(one))
    pings = [user_id for user_id in movers if user_id not in members.muted][:_MOST_PINGS]
    # A phone's notification shows the content and not the embed.
    gist = plain(_gist(live[0]), 2 * _TEXT) if len(live) == 1 else count(len(live), "alert")
    controls = [
        *why_red(
            {
                f"{key_of(one.repo)}:{one.facts['sha']}": _name(one)
                for one in live
                if "sha" in one.facts
            }
        ),
        *find_commit_controls(
            {(one.repo, one.facts["sha"]): _name(one) for one in live if "sha" in one.facts}
        ),
        *review_controls(
            (one.repo, one.facts["number"], one.facts["title"])
            for one in live
            if one.kind in ("asked", "overdue")
        ),
        *explain_controls(
            (one.repo, one.key, one.facts["names"], one.facts["conflicts"])
            for one in live
            if one.kind == "conflict"
        ),
    ]
    return Reply(
        f"{' '.join(f'<@{user_id}>' for user_id in pings)} {gist}" if pings else "",
        embeds=[discord.Embed(description="\n".join(shown), colour=colour)],
        controls=controls,
        pings=pings,
    )


def _entries(alerts: Sequence[Alert], members: Members) -> list[str]:
    if alerts[0].kind in ("break", "halt"):
        return [
            _of_halt(it) if it.kind == "halt" else _of_break(it, members, is_alone=len(alerts) == 1)
            for it in alerts
        ]
    if alerts[0].kind != "conflict":
        return [
            _of_red(one, members) if one.kind == "red" else _of_pull(one, members) for one in alerts
        ]
    if not alerts[0].facts.get("with_bot"):
        return [_of_conflict(alert, is_alone=len(alerts) == 1) for alert in alerts]
    where = f"with bots' branches in {plain(alerts[0].repo, _NAME)}"
    number = sum(not alert.ended for alert in alerts)
    if number:
        return [f"🤖 {count(number, 'new conflict')} {where}: see /radar."]
    return [f"✅ Cleared: the conflicts {where}."]


def _of_conflict(alert: Alert, *, is_alone: bool) -> str:
    facts = alert.facts
    sides = " and ".join(f"**{plain(name, _NAME)}**" for name in facts["names"])
    pair = f"{plain(alert.repo, _NAME)}: {sides}"
    files = plain(some(facts["conflicts"]), _FILES)
    if alert.ended:
        lines = [f"✅ Cleared in {pair}", plain(alert.ended, _FILES), f"-# It was in {files}"]
        return "\n".join(lines if is_alone else lines[:1])
    lines = [f"🔴 Conflict in {pair}", f"Git cannot merge: {files}"]
    if is_alone:
        others = plain(some(facts.get("mergeable", ())), _FILES)
        about = zip(facts["names"], facts.get("sides", ()), strict=False)
        lines += [f"Both touch: {others}"] if others else []
        lines.append(f"-# {plain(' · '.join(map(': '.join, about)), _FILES)}")
    return "\n".join(lines)


def _of_break(alert: Alert, members: Members, *, is_alone: bool) -> str:
    facts = alert.facts
    repo = plain(alert.repo, _NAME)
    sides = " and ".join(f"**{plain(name, _NAME)}**" for name in facts["names"])
    if alert.ended:
        return f"✅ Cleared in {repo}: {sides}\n-# {plain(alert.ended, _FILES)}"
    people = dict.fromkeys(
        f"<@{user_id}>" if (user_id := members.links.user_of(name, email)) else plain(name, _NAME)
        for name, email in facts["authors"]
    )
    lines = [
        f"💥 {sides} break {repo} together",
        f"Each passes alone, and git merges them cleanly · {' and '.join(people)}",
        *[code_block(shorten(facts["lines"], _LINES))] * is_alone,
    ]
    return "\n".join(lines)


def _of_halt(alert: Alert) -> str:
    facts = alert.facts
    repo = plain(alert.repo, _NAME)
    if alert.ended:
        return f"✅ The branches of {repo} are being tested again."
    lines = [f"⚠️ The branches of {repo} could not be tested. {plain(facts['reason'], _FILES)}"]
    return "\n".join(lines + [code_block(shorten(facts["lines"], _LINES))] * bool(facts["lines"]))


def _of_red(alert: Alert, members: Members) -> str:
    facts = alert.facts
    name = f"**{plain(_name(alert), _TEXT)}**"
    commit = linked(f"`{facts['first'][:7]}`", facts["url"])
    details = [f"failed: {plain(some(facts['failing']), _TEXT)}"]
    if "suspects" not in facts:
        since = f" since {commit} {plain(facts['title'], _TEXT)}"
        details.insert(0, _person(alert, members))
    elif facts["green"]:
        span = linked(f"`{facts['green'][:7]}..{facts['first'][:7]}`", facts["url"])
        since = f" since one of {facts['suspects']} commits, {span}"
    else:
        since = ""
        details.append("no green commit is within reach")
    if alert.ended:
        icon = "✅" if alert.ended.startswith("green") else "☑️"
        return f"{icon} {name} is {alert.ended}\n-# It was red{since}"
    return f"🔴 {name} is red{since}\n-# {' · '.join(details)}"


def _of_pull(alert: Alert, members: Members) -> str:
    facts = alert.facts
    name = f"**{plain(_name(alert), _TEXT)}**"
    pull = f"{linked(name, facts['url'])} {plain(facts['title'], _TEXT)}"
    if alert.ended:
        return f"☑️ Cleared: {pull}\n-# {alert.ended.capitalize()}"
    details = [_person(alert, members)]
    if "failing" in facts:
        details.append(f"failed: {plain(some(facts['failing']), _TEXT)}")
    if "by" in facts:
        details.append(f"by {plain(facts['by'], _NAME)}")
    elif alert.kind == "overdue":
        details.append("nobody is asked")
    if "since" in facts:
        details.append(f"since {timestamp(datetime.fromisoformat(facts['since']))}")
    if "doubt" in facts:
        details.append(plain(facts["doubt"], _TEXT))
    return f"{_heading(alert)} {pull}\n-# {' · '.join(details)}"


def _person(alert: Alert, members: Members) -> str:
    user_id = members.whose_move(alert)
    if user_id:
        return f"<@{user_id}>"
    return plain(alert.facts["account"] or alert.facts["author"][0], _NAME)


def _heading(alert: Alert) -> str:
    if alert.kind == "ready" and "doubt" in alert.facts:
        return "👍 Approved:"
    return _HEADINGS[alert.kind]


def _gist(alert: Alert) -> str:
    if alert.kind in _HEADINGS:
        return f"{_heading(alert)} {_name(alert)}"
    return f"🔴 {_name(alert)}{' is red' * (alert.kind == 'red')}"


def _name(alert: Alert) -> str:
    if alert.kind in ("conflict", "break", "halt"):
        return f"A {alert.kind} in {alert.repo}"
    number = alert.facts.get("number")
    return f"{alert.repo}#{number}" if number else f"{alert.repo} {alert.facts['branch']}"
