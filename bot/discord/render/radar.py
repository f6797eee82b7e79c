"""`/radar`, and the explanation of a conflict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import discord

from bot.discord.messages.markup import label, plain, size
from bot.discord.messages.prose import prose
from bot.discord.messages.reply import Reply, button, button_or_menu, key_of
from bot.phrases import footer, some
from bot.phrases import radar as phrases
from subagents.core.outcome import Outcome
from subagents.radar.explanation import ConflictExplanation
from subagents.radar.groups import OverlapGroup, grouped
from subagents.radar.results import Line, Overlap

if TYPE_CHECKING:
    from subagents.radar.report import RadarReport

RED = 0xDA373C
AMBER = 0xF0A020
GREEN = 0x23A55A
GREY = 0x80848E
_NAME = 70
_FILES = 200
_NOTE = 200
_MOST_LINES = 25
_MOST_NOTES = 3
# What an embed's description has left beside the notes.
_LIST_ROOM = 2200


def radar_reply(outcome: Outcome[RadarReport], selection: str) -> Reply:
    """`selection` lets the button for clean overlaps find the same repositories again."""
    report = outcome.result
    unchecked = [f"⚠️ {plain(phrases.unchecked(one), _NOTE)}" for one in report.unchecked]
    unseen = [f"👀 {plain(line, _NOTE)}" for line in phrases.unseen(report, 5)]
    notes = [*unchecked[:_MOST_NOTES], *unseen[:_MOST_NOTES]]
    if report.unseen:
        notes.append("-# `gofer share` shows the radar what is on your machine.")
    if outcome.notices:
        notes.append(plain(" ".join(outcome.notices), 300))
    if any(one.concerns_people for one in report.conflicts):
        colour = RED
    else:
        colour = AMBER if report.conflicts or unchecked else GREEN if report.complete else GREY
    has_more = max(len(unchecked), len(unseen)) > _MOST_NOTES
    reply = _listing(outcome, phrases.headline(report), report.conflicts, colour, notes, has_more)
    controls = _explain_controls([one for one in report.conflicts if not one.is_among_bots])
    if report.clean:
        controls.append(button("Clean overlaps", "radar-overlaps", selection))
    return replace(reply, controls=controls)


def overlaps_reply(outcome: Outcome[RadarReport]) -> Reply:
    report = outcome.result
    notes = ["-# Both sides touch these files, and git can merge them."] if report.clean else []
    return _listing(outcome, phrases.clean_overlaps(report), report.clean, AMBER, notes)


def explanation_markup(explanation: ConflictExplanation) -> str:
    overlap = explanation.overlap
    first = explanation.first
    order = (
        f"**Merge {plain(first.name, _NAME)} first.**"
        if first
        else f"**{plain(overlap.a, _NAME)} has to catch up with {plain(overlap.b, _NAME)}.**"
    )
    return f"{_title(overlap)}\n{prose(explanation.text)}\n\n{order} {prose(explanation.reason)}"


def _title(overlap: Overlap) -> str:
    sides = f"**{plain(overlap.a, _NAME)}** and **{plain(overlap.b, _NAME)}**"
    return f"🔴 Conflict in {plain(overlap.repo, _NAME)}: {sides}"


def _listing(
    outcome: Outcome[RadarReport],
    headline: str,
    overlaps: Sequence[Overlap],
    colour: int,
    notes: Sequence[str],
    has_more: bool = False,
) -> Reply:
    report = outcome.result
    every = (line for group in grouped(overlaps) for line in _lines(group, len(report.repos) > 1))
    lines = list(islice(every, _MOST_LINES + 1))
    # A heading, which starts with a gap, is not left without the lines under it.
    while (
        len(lines) > _MOST_LINES
        or size("".join(lines)) > _LIST_ROOM
        or (lines and lines[-1][0] == "\n")
    ):
        lines.pop()
        has_more = True
    ending = ["The whole list is in the file."] if has_more else []
    sections = [f"**{headline}**", "\n".join(lines).strip(), *ending, "\n".join(notes)]
    embed = discord.Embed(description="\n\n".join(filter(None, sections)), colour=colour)
    small = (phrases.coverage(report), footer(outcome.usage, outcome.seconds))
    embed.set_footer(text="\n".join(label(line, 200) for line in small if line))
    if not has_more:
        return Reply(embeds=[embed])
    whole = "\n".join(phrases.whole_report(report, with_clean=True))
    return Reply(embeds=[embed], files={"radar.txt": whole})


def _lines(group: OverlapGroup, names_repo: bool) -> Iterator[str]:
    def named(line: Line) -> str:
        return f"**{plain(line.name, _NAME)}** ({plain(line.about, _NAME)})"

    icon = "🔴" if group.are_conflicts else "🟡"
    where = f" in {plain(group.repo, _NAME)}" if names_repo else ""
    yield f"\n{icon} {phrases.kind_of(group)} with {named(group.line)}{where}"
    for other, files in group.people.items():
        yield f"- {named(other)}: {plain(some(files), _FILES)}"
    if group.bots:
        yield f"- 🤖 {plain(phrases.bots_branches(group), _FILES)}"


def _explain_controls(conflicts: Sequence[Overlap]) -> list[discord.ui.Item[Any]]:
    first = sorted(conflicts, key=lambda one: one.bots)
    return explain_controls((one.repo, one.key, (one.a, one.b), one.conflicts) for one in first)


def explain_controls(
    conflicts: Iterable[tuple[str, str, Sequence[str], Sequence[str]]],
) -> list[discord.ui.Item[Any]]:
    """Each is a repository, the pair's key, its two names, and the files."""
    choices = {
        f"{key_of(repo)}:{key}": (" and ".join(names), f"{repo}: {some(files)}")
        for repo, key, names, files in conflicts
    }
    return button_or_menu("Explain", "Explain a conflict", "radar-explain", choices)
