"""A channel's alerts. One message holds one, or a whole burst."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import discord

from bot.discord.messages.markup import code_block, plain, size, timestamp
from bot.discord.messages.reply import Reply, button_or_menu, short_repository_key
from bot.discord.render.cards import AMBER, GREEN, RED, linked
from bot.discord.render.mirror_card import why_red_controls
from bot.discord.render.pulls import PullChoice, review_controls
from bot.discord.render.radar import ConflictChoice, explain_controls
from bot.discord.render.searches import find_commit_controls
from bot.discord.render.test_runs import why_flaky_controls
from bot.phrases import short_list
from subagents.base.text import count, shorten
from subagents.forges.pages import reference_at
from subagents.inputs.logs import failing_lines
from subagents.secrets.redaction import Redactor
from subagents.team.alerts.conflicts import NO_LONGER_FOLLOWED
from subagents.team.alerts.pings import LinkedMembers
from subagents.team.alerts.watcher import Alert

# Each `_MAX_` is a number of characters.
_MAX_NAME = 70
_MAX_TEXT = 100
_MAX_DETAIL = 200
_MAX_OUTPUT = 1500
_MAX_DESCRIPTION_SIZE = 3700
_MOST_PINGS = 50
_MOST_TESTS = 3
# A message has five rows, and a menu fills one.
_MOST_CONTROLS = 5
_FAILURES = ("red", "failed", "conflict", "crowded", "break")
_HEADINGS = {
    "failed": "🔴 Checks failed on",
    "asked": "👀 Review asked for",
    "overdue": "⏰ Still waiting for a review:",
    "sent_back": "✋ Changes requested on",
    "ready": "✅ Ready to merge:",
}


def alerts_reply(alerts: Sequence[Alert], members: LinkedMembers) -> Reply:
    """Return one message for a burst of alerts, which pings those who have to act."""
    ordered = sorted(alerts, key=_gravest_first)
    open_alerts = [alert for alert in ordered if not alert.ended]
    embed = discord.Embed(description=_description(ordered, members), colour=_colour(alerts))
    to_act = dict.fromkeys(
        user_id for alert in open_alerts for user_id in members.members_to_act(alert)
    )
    pings = [user_id for user_id in to_act if user_id not in members.muted][:_MOST_PINGS]
    content = ""
    if pings:
        # A phone's notification shows the content and not the embed.
        mentions = " ".join(f"<@{user_id}>" for user_id in pings)
        content = f"{mentions} {_notification_text(open_alerts)}"
    return Reply(content, embeds=[embed], controls=_controls(open_alerts), pings=pings)


def _gravest_first(alert: Alert) -> tuple[bool, bool, str, str]:
    """Return a sort key that puts red branches first, then other failures, then the rest."""
    return alert.kind != "red", alert.kind not in _FAILURES, alert.repo, alert.key


def _colour(alerts: Sequence[Alert]) -> int:
    open_alerts = [alert for alert in alerts if not alert.ended]
    if any(alert.kind in _FAILURES and not alert.facts.get("is_flaky") for alert in open_alerts):
        return RED
    may_still_conflict = any(
        alert.kind == "crowded" or alert.ended == NO_LONGER_FOLLOWED for alert in alerts
    )
    return AMBER if open_alerts or may_still_conflict else GREEN


def _description(alerts: Sequence[Alert], members: LinkedMembers) -> str:
    """Return as many entries as fit an embed, and name the command that shows the rest."""
    entries = _entries(alerts, members)
    shown = list(entries)
    while size("\n".join(shown)) > _MAX_DESCRIPTION_SIZE:
        shown.pop()
    omitted_count = len(entries) - len(shown)
    if omitted_count:
        commands = {"conflict": "/radar", "crowded": "/radar", "break": "/radar test: True"}
        command = commands.get(alerts[0].kind, "/prs")
        shown.append(f"And {omitted_count:,} more: see {command}.")
    return "\n".join(shown)


def _controls(open_alerts: Sequence[Alert]) -> list[discord.ui.Item[Any]]:
    """Return the buttons and menus that look into red commits, pull requests and conflicts."""
    red_commits = {}
    reruns = {}
    flaky_tests = []
    pulls = []
    conflicts = []
    for alert in open_alerts:
        facts = alert.facts
        if facts.get("is_flaky"):
            flaky_tests += [(alert.repo, test) for test in facts["tests"]]
            if facts["can_rerun"]:
                value = f"{short_repository_key(alert.repo)}:{facts['sha']}"
                reruns[value] = (_subject(alert), facts["sha"][:7])
        elif "sha" in facts:  # Only an alert about failed checks names a commit.
            red_commits[alert.repo, facts["sha"]] = _subject(alert)
        if alert.kind in ("asked", "overdue"):
            pulls.append(PullChoice(alert.repo, facts["number"], facts["title"], facts["url"]))
        if alert.kind == "conflict":
            conflicts.append(
                ConflictChoice(alert.repo, alert.key, facts["names"], facts["conflicts"])
            )
    controls = [
        *button_or_menu("Re-run", "Run again the checks of…", "rerun", reruns),
        *why_red_controls(red_commits),
        *find_commit_controls(red_commits),
        *review_controls(pulls),
        *explain_controls(conflicts),
        *why_flaky_controls(flaky_tests),
    ]
    return controls[:_MOST_CONTROLS]


def _entries(alerts: Sequence[Alert], members: LinkedMembers) -> list[str]:
    """Return the markup of each alert. A burst of conflicts with bots gets one line in all."""
    first = alerts[0]
    are_bot_conflicts = first.kind == "conflict" and first.facts.get("with_bot")
    if not are_bot_conflicts:
        return [_entry(alert, members, is_alone=len(alerts) == 1) for alert in alerts]
    where = f"with bots' branches in {plain(first.repo, _MAX_NAME)}"
    open_count = sum(not alert.ended for alert in alerts)
    if open_count:
        return [f"🤖 {count(open_count, 'new conflict')} {where}: see /radar."]
    if any(alert.ended == NO_LONGER_FOLLOWED for alert in alerts):
        return [f"☑️ No longer followed: the conflicts {where}. See /radar."]
    return [f"✅ Cleared: the conflicts {where}."]


def _entry(alert: Alert, members: LinkedMembers, *, is_alone: bool) -> str:
    """Return one alert's markup. An alert that is alone in its message gets more detail."""
    if alert.facts.get("is_flaky"):
        return _flaky_entry(alert)
    match alert.kind:
        case "conflict":
            return _conflict_entry(alert, is_alone=is_alone)
        case "crowded":
            return _crowded_file_entry(alert)
        case "break":
            return _break_entry(alert, members, is_alone=is_alone)
        case "halt":
            return _halt_entry(alert)
        case "red":
            return "\n".join([_red_branch_entry(alert, members), *_test_lines(alert)])
    return "\n".join([_pull_entry(alert, members), *_test_lines(alert)])


def _test_lines(alert: Alert) -> list[str]:
    """Return the tests that fail in an open alert's logs, with the first one's assertion."""
    facts = alert.facts
    if alert.ended or not facts.get("tests"):
        return []
    lines = [shorten(test, _MAX_TEXT + _MAX_NAME) for test in facts["tests"][:_MOST_TESTS]]
    unnamed_count = facts["test_count"] - len(lines)
    if unnamed_count:
        lines.append(f"and {unnamed_count:,} more")
    if facts["assertion"]:
        lines.insert(1, f"  {facts['assertion']}")
    return [code_block("\n".join(lines))]


def _flaky_entry(alert: Alert) -> str:
    """Describe checks in which only flaky tests have failed, which is nobody's fault."""
    name = linked(f"**{plain(_subject(alert), _MAX_TEXT)}**", alert.facts["url"])
    if alert.ended:
        icon = "✅" if "green" in alert.ended or "pass" in alert.ended else "☑️"
        return f"{icon} {name}: {alert.ended}\n-# Flaky tests had failed"
    headline = f"🎲 {name} is red, but only tests that are known to be flaky failed"
    return "\n".join([headline, *_test_lines(alert), "-# Nobody is pinged"])


def _conflict_entry(alert: Alert, *, is_alone: bool) -> str:
    """Describe two branches that git cannot merge, or say that the conflict is cleared."""
    facts = alert.facts
    sides = " and ".join(f"**{plain(name, _MAX_NAME)}**" for name in facts["names"])
    pair = f"{plain(alert.repo, _MAX_NAME)}: {sides}"
    files = plain(short_list(facts["conflicts"]), _MAX_DETAIL)
    if alert.ended:
        status = "☑️ No longer followed" if alert.ended == NO_LONGER_FOLLOWED else "✅ Cleared"
        lines = [f"{status} in {pair}", plain(alert.ended, _MAX_DETAIL), f"-# It was in {files}"]
        return "\n".join(lines if is_alone else lines[:1])
    lines = [f"🔴 Conflict in {pair}", f"Git cannot merge: {files}"]
    if is_alone:
        mergeable = plain(short_list(facts.get("mergeable", ())), _MAX_DETAIL)
        if mergeable:
            lines.append(f"Both touch: {mergeable}")
        described = zip(facts["names"], facts.get("sides", ()), strict=False)
        about_sides = " · ".join(f"{name}: {about}" for name, about in described)
        lines.append(f"-# {plain(about_sides, _MAX_DETAIL)}")
    return "\n".join(lines)


def _crowded_file_entry(alert: Alert) -> str:
    """Describe the conflicts in a file that many branches change, or say that fewer do now."""
    file = f"{plain(alert.repo, _MAX_NAME)}: **{plain(alert.facts['path'], _MAX_TEXT)}**"
    if alert.ended:
        return f"☑️ No longer crowded in {file}\n-# {plain(alert.ended, _MAX_DETAIL)}"
    return f"🔴 Conflicts in {file}\n{plain(alert.facts['reason'], _MAX_DETAIL)}"


def _break_entry(alert: Alert, members: LinkedMembers, *, is_alone: bool) -> str:
    """Describe two branches that each pass the tests alone and fail them together."""
    facts = alert.facts
    repo = plain(alert.repo, _MAX_NAME)
    sides = " and ".join(f"**{plain(name, _MAX_NAME)}**" for name in facts["names"])
    if alert.ended:
        return f"✅ Cleared in {repo}: {sides}\n-# {plain(alert.ended, _MAX_DETAIL)}"
    people = []
    for name, email in facts["authors"]:
        user_id = members.links.user_of(name, email)
        person = f"<@{user_id}>" if user_id else plain(name, _MAX_NAME)
        if person not in people:
            people.append(person)
    lines = [
        f"💥 {sides} break {repo} together",
        f"Each passes alone, and git merges them cleanly · {' and '.join(people)}",
    ]
    if is_alone:
        lines.append(code_block(_cause(facts["lines"])))
    return "\n".join(lines)


def _halt_entry(alert: Alert) -> str:
    """Say that a repository's branches could not be tested, or that they can be again."""
    facts = alert.facts
    repo = plain(alert.repo, _MAX_NAME)
    if alert.ended:
        return f"✅ The branches of {repo} are being tested again."
    text = f"⚠️ The branches of {repo} could not be tested. {plain(facts['reason'], _MAX_DETAIL)}"
    if facts["lines"]:
        text += "\n" + code_block(_cause(facts["lines"]))
    return text


def _red_branch_entry(alert: Alert, members: LinkedMembers) -> str:
    """Describe a default branch whose checks fail, and since which commit."""
    facts = alert.facts
    name = f"**{plain(_subject(alert), _MAX_TEXT)}**"
    commit = linked(f"`{facts['first'][:7]}`", facts["url"])
    details = [f"failed: {plain(short_list(facts['failing']), _MAX_TEXT)}"]
    # `first` is the first red commit, and `green` the last green one, if any was found.
    is_culprit_known = "suspects" not in facts
    if is_culprit_known:
        since = f" since {commit} {plain(facts['title'], _MAX_TEXT)}"
        details.insert(0, _responsible_person(alert, members))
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


def _pull_entry(alert: Alert, members: LinkedMembers) -> str:
    """Describe a pull request that waits for someone, or say that it no longer does."""
    facts = alert.facts
    name = f"**{plain(_subject(alert), _MAX_TEXT)}**"
    pull = f"{linked(name, facts['url'])} {plain(facts['title'], _MAX_TEXT)}"
    if alert.ended:
        return f"☑️ Cleared: {pull}\n-# {alert.ended.capitalize()}"
    details = [_responsible_person(alert, members)]
    if "failing" in facts:
        details.append(f"failed: {plain(short_list(facts['failing']), _MAX_TEXT)}")
    if "by" in facts:
        details.append(f"by {plain(facts['by'], _MAX_NAME)}")
    elif alert.kind == "overdue":
        details.append("nobody is asked")
    if "since" in facts:
        details.append(f"since {timestamp(datetime.fromisoformat(facts['since']))}")
    if "doubt" in facts:
        details.append(plain(facts["doubt"], _MAX_TEXT))
    return f"{_heading(alert)} {pull}\n-# {' · '.join(details)}"


def _responsible_person(alert: Alert, members: LinkedMembers) -> str:
    """Mention the member who has to act, or else name the account or author."""
    user_id = members.whose_move(alert)
    if user_id:
        return f"<@{user_id}>"
    # `author` is a name and an email address.
    return plain(alert.facts["account"] or alert.facts["author"][0], _MAX_NAME)


def _heading(alert: Alert) -> str:
    # `doubt` is the reason why an approved pull request may not be ready to merge.
    if alert.kind == "ready" and "doubt" in alert.facts:
        return "👍 Approved:"
    return _HEADINGS[alert.kind]


def _notification_text(open_alerts: Sequence[Alert]) -> str:
    """Return the few words of markup that follow the pings."""
    if len(open_alerts) != 1:
        return count(len(open_alerts), "alert")
    alert = open_alerts[0]
    if alert.kind in _HEADINGS:
        text = f"{_heading(alert)} {_subject(alert)}"
    elif alert.kind == "red":
        text = f"🔴 {_subject(alert)} is red"
    else:
        text = f"🔴 {_subject(alert)}"
    return plain(text, 2 * _MAX_TEXT)


def _subject(alert: Alert) -> str:
    """Name what an alert is about: `api#12`, `api main` or `A conflict in api`."""
    if alert.kind in ("conflict", "crowded"):
        return f"A conflict in {alert.repo}"
    if alert.kind == "break":
        return f"Branches of {alert.repo} fail the tests together"
    if alert.kind == "halt":
        return f"The branches of {alert.repo} could not be tested"
    number = alert.facts.get("number")
    if number:
        return alert.repo + reference_at(alert.facts.get("url"), number)
    return f"{alert.repo} {alert.facts['branch']}"


def _cause(output: str) -> str:
    """Return the lines of a failed test run that tell most, as far as they fit in an alert."""
    return failing_lines(output, Redactor(), _MAX_OUTPUT, most_characters=_MAX_OUTPUT)
