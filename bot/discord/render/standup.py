"""The stand-up: one message, with everything in a file when that is too little room."""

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
from subagents.team.radar.results import Overlap
from subagents.team.standup.facts import Facts, Landed, Person, Underway
from subagents.team.standup.report import Standup

T = TypeVar("T")

# Under an embed's 4,096, since redaction on the way out can lengthen the text a little.
_ROOM = 3900
_NAME, _TEXT, _MAX_LINK = 60, 100, 300


def standup_reply(outcome: Outcome[Standup]) -> Reply:
    facts, headline = outcome.result.facts, outcome.result.headline
    top = [f"**Stand-up** since <t:{int(facts.since.timestamp())}:f>"]
    top += [plain(headline, 300)] if headline else []
    top.append(facts.totals if facts.repos else "Nothing could be read.")
    notes = [_bots(facts)] if facts.bots else []
    notes += [f"⚠️ {plain(phrases.unchecked(one), 200)}" for one in facts.unchecked]
    ending = notes[:4] + ([plain(" ".join(outcome.notices), 300)] if outcome.notices else [])
    whole = [_person(facts, person, most=None) for person in facts.people]
    room = _ROOM - size("\n".join(top + ending)) - 100
    for most in (5, 3, 1):
        shown = [_person(facts, person, most) for person in facts.people]
        if size("\n\n".join(shown)) <= room:
            break
    while size("\n\n".join(shown)) > room:
        shown.pop()
    is_cut = shown != whole or len(notes) > 4
    files = {"standup.md": "\n\n".join(["\n".join(top[1:]), *whole, *notes]).replace("\n", "  \n")}
    if is_cut:
        ending.append("The whole stand-up is in the file.")
    embed = discord.Embed(
        description="\n\n".join(filter(None, ["\n".join(top), *shown, "\n".join(ending)])),
        colour=RED if facts.conflicts else AMBER if facts.unchecked else GREEN,
    )
    embed.set_footer(text=label(footer(outcome.usage, outcome.seconds), 200))
    return Reply(embeds=[embed], files=files if is_cut else {})


def _person(facts: Facts, person: Person, most: int | None) -> str:
    def where(repo: str) -> str:
        return f" · {plain(repo, _NAME)}" if len(facts.repos) > 1 else ""

    def landed(one: Landed) -> str:
        sha = _link(f"`{one.commit.sha[:7]}`", one.url)
        return f"{sha} {plain(one.commit.subject, _TEXT)}{where(one.repo)}"

    def underway(one: Underway) -> str:
        branch = _link(plain(one.line.branch or "a detached HEAD", _NAME), one.url)
        return f"{branch} · {plain(one.summary, _TEXT)}{where(one.repo)}"

    def conflict(one: Overlap) -> str:
        sides = f"{plain(one.a, _NAME)} and {plain(one.b, _NAME)}"
        return f"{sides} in {plain(some(one.conflicts, 2), _TEXT)}{where(one.repo)}"

    def section(title: str, items: Sequence[T], show: Callable[[T], str]) -> list[str]:
        lines = [f"{title} {show(item)}" for item in items[:most]]
        if len(lines) < len(items):
            lines[-1] += f" (+{len(items) - len(lines):,} more)"
        return lines

    return "\n".join(
        [
            f"**{plain(person.name, _NAME)}**",
            *section("✅ Landed", person.landed, landed),
            *section("🔧 Working on", person.underway, underway),
            *section("🔴 Conflict:", person.conflicts, conflict),
        ]
    )


def _bots(facts: Facts) -> str:
    names = plain(some([bot.name for bot in facts.bots]), 150)
    landed = count(sum(len(bot.landed) for bot in facts.bots), "commit")
    underway = sum(len(bot.underway) for bot in facts.bots)
    return f"🤖 Bots ({names}): {landed} landed, {underway:,} in progress"


def _link(markup: str, url: str | None) -> str:
    return f"[{markup}]({url})" if url and len(url) <= _MAX_LINK else markup
