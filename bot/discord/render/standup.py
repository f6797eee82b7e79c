"""The stand-up: one message, with everything in a file when that is too little room."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import discord

from bot.discord.messages.markup import label, plain, size
from bot.discord.messages.reply import Reply
from bot.discord.render.radar import AMBER, GREEN, RED
from bot.phrases import footer, some
from bot.phrases import radar as phrases
from subagents.base.text import count
from subagents.core.outcome import Outcome
from subagents.radar.groups import OverlapGroup, grouped
from subagents.radar.results import Overlap
from subagents.team.standup.facts import Facts, Landed, Person, Underway
from subagents.team.standup.report import Standup

T = TypeVar("T")

# Under an embed's 4,096, since redaction on the way out can lengthen the text a little.
_ROOM = 3900
_NAME = 60
_TEXT = 100
_MAX_LINK = 300
# Every list is cut by the same share, so that more work keeps more lines.
_SHARES = (*(0.8**step for step in range(1, 25)), 0)
_LEAST_ENTRIES = 3


def standup_reply(outcome: Outcome[Standup]) -> Reply:
    facts = outcome.result.facts
    headline = outcome.result.headline
    top = [f"**Stand-up** since <t:{int(facts.since.timestamp())}:f>"]
    top += [plain(headline, 300)] if headline else []
    top.append(facts.totals if facts.repos else "Nothing could be read.")
    notes = [_bots(facts)] if facts.bots else []
    notes += [f"⚠️ {plain(phrases.unchecked(one), 200)}" for one in facts.unchecked]
    ending = notes[:4] + ([plain(" ".join(outcome.notices), 300)] if outcome.notices else [])
    whole = [_person(facts, person, share=1) for person in facts.people]
    room = _ROOM - size("\n".join(top + ending)) - 100
    shown = whole
    for share in _SHARES:
        if size("\n\n".join(shown)) > room:
            shown = [_person(facts, person, share) for person in facts.people]
    while size("\n\n".join(shown)) > room:
        shown.pop()
    is_cut = shown != whole or len(notes) > 4
    files = {"standup.md": "\n\n".join(["\n".join(top[1:]), *whole, *notes]).replace("\n", "  \n")}
    if is_cut:
        ending.append("The whole stand-up is in the file.")
    embed = discord.Embed(
        description="\n\n".join(filter(None, ["\n".join(top), *shown, "\n".join(ending)])),
        colour=RED if facts.conflicts else AMBER if facts.gaps or facts.unchecked else GREEN,
    )
    embed.set_footer(text=label(footer(outcome.usage, outcome.seconds), 200))
    return Reply(embeds=[embed], files=files if is_cut else {})


def _person(facts: Facts, person: Person, share: float) -> str:
    def where(repo: str) -> str:
        return f" · {plain(repo, _NAME)}" if len(facts.repos) > 1 else ""

    def cut(items: Sequence[T], show: Callable[[T], str], noun: str = "") -> list[str]:
        """With a `noun` they are entries of their own, of which a few always stay."""
        least = _LEAST_ENTRIES if noun and share else 1
        lines = [show(item) for item in items[: max(least, math.ceil(len(items) * share))]]
        rest = len(items) - len(lines)
        if rest:
            lines[-1] += f"\n-# and {rest:,} more {noun}" if noun else f" (+{rest:,} more)"
        return lines

    def listed(title: str, items: Sequence[T], show: Callable[[T], str]) -> str:
        return "\n- ".join([title, *cut(items, show)])

    def subject(text: str) -> str:
        return plain(text, _TEXT)

    def commit(one: Landed) -> str:
        sha = _link(f"`{one.commit.sha[:7]}`", one.url)
        return f"{sha} {subject(one.commit.subject)}{where(one.repo)}"

    def squash(one: Landed) -> str:
        title = f"✅ Landed {count(len(one.squashed), 'commit')} as {commit(one)}"
        return listed(title, one.squashed, subject)

    def underway(one: Underway) -> str:
        branch = _link(plain(one.line.branch or "a detached HEAD", _NAME), one.url)
        title = f"🔧 Working on {branch} · {one.summary}"
        if len(one.subjects) == 1:
            return f"{title}: {subject(one.subjects[0])}{where(one.repo)}"
        return listed(title + where(one.repo), one.subjects, subject)

    def conflict(one: Overlap) -> str:
        sides = f"{plain(one.a, _NAME)} and {plain(one.b, _NAME)}"
        return f"🔴 Conflict: {sides} in {plain(some(one.conflicts, 2), _TEXT)}{where(one.repo)}"

    def with_bots(group: OverlapGroup) -> str:
        bots = plain(phrases.bots_branches(group, 2), 150)
        return f"🔴 Conflict: {plain(group.line.name, _NAME)} and {bots}{where(group.repo)}"

    lines = [f"**{plain(person.name, _NAME)}**"]
    singles = [one for one in person.landed if len(one.squashed) <= 1]
    if len(singles) > 1:
        lines.append(listed(f"✅ Landed {count(len(singles), 'commit')}", singles, commit))
    elif singles:
        lines.append(f"✅ Landed {commit(singles[0])}")
    lines += cut([one for one in person.landed if len(one.squashed) > 1], squash, "landed")
    lines += cut(sorted(person.underway, key=_latest_first), underway, "in progress")
    lines += cut([one for one in person.conflicts if not one.bots], conflict, "in conflict")
    lines += cut(grouped(one for one in person.conflicts if one.bots), with_bots, "with bots")
    return "\n".join(lines)


def _latest_first(one: Underway) -> float:
    return -one.line.updated.timestamp()


def _bots(facts: Facts) -> str:
    names = plain(some([bot.name for bot in facts.bots]), 150)
    landed = count(sum(bot.commits_landed for bot in facts.bots), "commit")
    underway = sum(len(bot.underway) for bot in facts.bots)
    return f"🤖 Bots ({names}): {landed} landed, {underway:,} in progress"


def _link(markup: str, url: str | None) -> str:
    return f"[{markup}]({url})" if url and len(url) <= _MAX_LINK else markup
