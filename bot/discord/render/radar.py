"""`/radar`, a channel's alerts, and the explanation of a conflict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import discord

from bot.discord.messages.markup import MAX_CHOICES, label, plain, size
from bot.discord.messages.prose import prose
from bot.discord.messages.reply import Reply, action_id, button, key_of
from bot.phrases import footer, some
from bot.phrases import radar as phrases
from subagents.base.text import count
from subagents.core.outcome import Outcome
from subagents.team.radar.explanation import ConflictExplanation
from subagents.team.radar.results import Cleared, Overlap

if TYPE_CHECKING:
    from subagents.team.radar.report import RadarReport

RED, AMBER, GREEN = 0xDA373C, 0xF0A020, 0x23A55A
_NAME, _FILES, _NOTE = 70, 200, 200
_MOST_SHOWN, _MOST_CLEAN, _MOST_NOTES = 10, 5, 3
# What an embed's description has left beside the notes.
_LIST_ROOM = 2400


def radar_reply(outcome: Outcome[RadarReport]) -> Reply:
    report = outcome.result
    conflicts = report.conflicts
    wanted = report.overlaps[: min(_MOST_SHOWN, len(conflicts) + _MOST_CLEAN)]
    entries = [_entry(overlap, names_repo=len(report.repos) > 1) for overlap in wanted]
    while sum(map(size, entries)) > _LIST_ROOM:
        entries.pop()
    unchecked = [f"⚠️ {plain(phrases.unchecked(one), _NOTE)}" for one in report.unchecked]
    unseen = [f"👀 {plain(line, _NOTE)}" for line in phrases.unseen(report, 5)]
    notes = [*unchecked[:_MOST_NOTES], *unseen[:_MOST_NOTES]]
    if report.unseen:
        notes.append("-# `gofer share` shows the radar what is on your machine.")
    if outcome.notices:
        notes.append(plain(" ".join(outcome.notices), 300))
    is_cut = len(entries) < len(report.overlaps) or max(len(unchecked), len(unseen)) > _MOST_NOTES
    if is_cut:
        entries.append("The whole list is in the file.")
    sections = [f"**{phrases.headline(report)}**", *entries, "\n".join(notes)]
    colour = RED if conflicts else AMBER if report.unchecked else GREEN
    embed = discord.Embed(description="\n\n".join(filter(None, sections)), colour=colour)
    small = (phrases.coverage(report), footer(outcome.usage, outcome.seconds))
    return Reply(
        embeds=[embed.set_footer(text="\n".join(label(line, 200) for line in small))],
        controls=_explain_controls(conflicts),
        files={"radar.txt": "\n".join(phrases.whole_report(report))} if is_cut else {},
    )


def alert(overlap: Overlap) -> Reply:
    embed = discord.Embed(description=_entry(overlap, names_repo=True), colour=RED)
    return Reply(embeds=[embed], controls=_explain_controls([overlap]))


def cleared_alert(cleared: Cleared) -> Reply:
    one, other = (plain(name, _NAME) for name in cleared.names)
    gone = " and ".join(plain(name, _NAME) for name in cleared.gone)
    lines = [
        f"✅ Cleared in {plain(cleared.repo, _NAME)}: **{one}** and **{other}**",
        f"No longer in progress: {gone}." if gone else "They no longer conflict.",
        f"-# It was in {plain(some(cleared.conflicts), _FILES)}",
    ]
    return Reply(embeds=[discord.Embed(description="\n".join(lines), colour=GREEN)])


def more_alerts(repo: str, number: int) -> Reply:
    return Reply(f"🔴 {count(number, 'more new conflict')} in {plain(repo, _NAME)}: see /radar.")


def explanation_markup(explanation: ConflictExplanation) -> str:
    overlap, first = explanation.overlap, explanation.first
    order = (
        f"**Merge {plain(first.name, _NAME)} first.**"
        if first
        else f"**{plain(overlap.a, _NAME)} has to catch up with {plain(overlap.b, _NAME)}.**"
    )
    return (
        f"{_title(overlap, True)}\n{prose(explanation.text)}\n\n{order} {prose(explanation.reason)}"
    )


def _title(overlap: Overlap, names_repo: bool) -> str:
    word = "🔴 Conflict" if overlap.conflicts else "🟡 Overlap"
    where = f" in {plain(overlap.repo, _NAME)}" if names_repo else ""
    return f"{word}{where}: **{plain(overlap.a, _NAME)}** and **{plain(overlap.b, _NAME)}**"


def _entry(overlap: Overlap, *, names_repo: bool) -> str:
    lines = [_title(overlap, names_repo)]
    lines += (f"{kind}: {plain(some(paths), _FILES)}" for kind, paths in phrases.paths(overlap))
    sides = (f"{side.name}: {phrases.about(side)}" for side in overlap.sides)
    return "\n".join([*lines, f"-# {plain(' · '.join(sides), _NOTE)}"])


def _explain_controls(conflicts: Sequence[Overlap]) -> list[discord.ui.Item[Any]]:
    handles = {f"{key_of(one.repo)}:{one.key}": one for one in conflicts[:MAX_CHOICES]}
    if len(handles) <= 1:
        return [button("Explain", "radar-explain", handle) for handle in handles]
    options = [
        discord.SelectOption(
            label=label(f"{one.a} and {one.b}"),
            description=label(f"{one.repo}: {some(one.conflicts)}"),
            value=handle,
        )
        for handle, one in handles.items()
    ]
    custom_id = action_id("radar-explain")
    return [
        discord.ui.Select(custom_id=custom_id, placeholder="Explain a conflict", options=options)
    ]
