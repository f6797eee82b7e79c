"""`/radar`, and the explanation of a conflict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import discord

from bot.discord.messages.markup import label, plain, size
from bot.discord.messages.prose import prose
from bot.discord.messages.reply import Reply, button, button_or_menu, short_repository_key
from bot.discord.render.cards import AMBER, GREEN, GREY, RED
from bot.phrases import footer, short_list
from bot.phrases import radar as phrases
from subagents.core.outcome import Outcome
from subagents.radar.explanation import ConflictExplanation
from subagents.radar.groups import OverlapGroup, group_overlaps
from subagents.radar.results import Overlap, WorkLine

if TYPE_CHECKING:
    from subagents.radar.report import RadarReport

# Each `_MAX_` is a number of characters.
_MAX_NAME = 70
_MAX_FILE_LIST = 200
_MAX_NOTE = 200
_MOST_LINES = 25
_MOST_NOTES = 3
_MOST_PEOPLE_LISTED = 5
# What an embed's description has left beside the notes.
_MAX_LIST_SIZE = 2200


class ConflictChoice(NamedTuple):
    """A conflict that an Explain button or menu offers."""

    repo: str
    pair_key: str
    sides: Sequence[str]
    files: Sequence[str]


def radar_reply(outcome: Outcome[RadarReport], selection: str) -> Reply:
    """Return the radar's conflicts. `selection` lets a button find the same repositories again."""
    report = outcome.result
    unchecked = [f"⚠️ {plain(phrases.unchecked(item), _MAX_NOTE)}" for item in report.unchecked]
    unseen = [
        f"👀 {plain(line, _MAX_NOTE)}" for line in phrases.unseen(report, _MOST_PEOPLE_LISTED)
    ]
    notes = [*unchecked[:_MOST_NOTES], *unseen[:_MOST_NOTES]]
    if report.unseen:
        notes.append("-# `gofer share` shows the radar what is on your machine.")
    if outcome.notices:
        notes.append(plain(" ".join(outcome.notices), 300))
    reply = _overlap_list_reply(
        outcome,
        phrases.headline(report),
        report.listed_conflicts,
        _report_colour(report),
        notes,
        has_more=max(len(unchecked), len(unseen)) > _MOST_NOTES,
    )
    controls = explain_controls(_conflict_choices(report))
    if report.clean:
        controls.append(button("Clean overlaps", "radar-overlaps", selection))
    return replace(reply, controls=controls)


def _report_colour(report: RadarReport) -> int:
    if any(conflict.concerns_people for conflict in report.conflicts):
        return RED
    if report.conflicts or report.unchecked:
        return AMBER
    return GREEN if report.complete else GREY


def overlaps_reply(outcome: Outcome[RadarReport]) -> Reply:
    """Return the pairs that touch the same files and that git can still merge."""
    report = outcome.result
    notes = ["-# Both sides touch these files, and git can merge them."] if report.clean else []
    return _overlap_list_reply(outcome, phrases.clean_overlaps(report), report.clean, AMBER, notes)


def explanation_markup(explanation: ConflictExplanation) -> str:
    """Return the model's explanation of a conflict, and which side should be merged first."""
    overlap = explanation.overlap
    if explanation.first:
        order = f"Merge {plain(explanation.first.name, _MAX_NAME)} first."
    else:
        order = f"{plain(overlap.a, _MAX_NAME)} has to catch up with {plain(overlap.b, _MAX_NAME)}."
    advice = f"**{order}** {prose(explanation.reason)}"
    return f"{_conflict_title(overlap)}\n{prose(explanation.text)}\n\n{advice}"


def _conflict_title(overlap: Overlap) -> str:
    sides = f"**{plain(overlap.a, _MAX_NAME)}** and **{plain(overlap.b, _MAX_NAME)}**"
    return f"🔴 Conflict in {plain(overlap.repo, _MAX_NAME)}: {sides}"


def _overlap_list_reply(
    outcome: Outcome[RadarReport],
    headline: str,
    overlaps: Sequence[Overlap],
    colour: int,
    notes: Sequence[str],
    *,
    has_more: bool = False,
) -> Reply:
    """Return an embed with as many overlaps as fit.

    The whole report is attached if some do not fit, or if `has_more` says that notes were cut.
    """
    report = outcome.result
    with_repo = len(report.repos) > 1
    all_lines = (
        line for group in group_overlaps(overlaps) for line in _group_lines(group, with_repo)
    )
    # One line beyond the limit is taken, to learn whether there are more.
    lines = list(islice(all_lines, _MOST_LINES + 1))
    while _must_drop_last(lines):
        lines.pop()
        has_more = True
    sections = [f"**{headline}**", "\n".join(lines).strip()]
    files = {}
    if has_more:
        sections.append("The whole list is in the file.")
        files["radar.txt"] = "\n".join(phrases.whole_report(report, with_clean=True))
    sections.append("\n".join(notes))
    embed = discord.Embed(description="\n\n".join(filter(None, sections)), colour=colour)
    small_print = (phrases.coverage(report), footer(outcome.usage, outcome.seconds))
    embed.set_footer(text="\n".join(label(line, 200) for line in small_print if line))
    return Reply(embeds=[embed], files=files)


def _must_drop_last(lines: list[str]) -> bool:
    """Return whether a list is too long, or ends in a heading with nothing under it."""
    if len(lines) > _MOST_LINES or size("".join(lines)) > _MAX_LIST_SIZE:
        return True
    # Only a heading starts with a blank line.
    return bool(lines) and lines[-1].startswith("\n")


def _group_lines(group: OverlapGroup, with_repo: bool) -> Iterator[str]:
    """Yield a heading for a branch or snapshot, then a line for each that it overlaps."""

    def named(line: WorkLine) -> str:
        return f"**{plain(line.name, _MAX_NAME)}** ({plain(line.about, _MAX_NAME)})"

    icon = "🔴" if group.are_conflicts else "🟡"
    where = f" in {plain(group.repo, _MAX_NAME)}" if with_repo else ""
    yield f"\n{icon} {phrases.kind_of(group)} with {named(group.line)}{where}"
    for other, files in group.people.items():
        yield f"- {named(other)}: {plain(short_list(files), _MAX_FILE_LIST)}"
    if group.bots:
        yield f"- 🤖 {plain(phrases.bots_branches(group), _MAX_FILE_LIST)}"


def _conflict_choices(report: RadarReport) -> list[ConflictChoice]:
    """Return the conflicts to offer for explaining: those among people, then those with a bot."""
    conflicts = [conflict for conflict in report.listed_conflicts if not conflict.is_among_bots]
    conflicts.sort(key=lambda conflict: conflict.bots)  # `bots` counts the sides that are a bot's.
    return [
        ConflictChoice(conflict.repo, conflict.key, (conflict.a, conflict.b), conflict.conflicts)
        for conflict in conflicts
    ]


def explain_controls(conflicts: Iterable[ConflictChoice]) -> list[discord.ui.Item[Any]]:
    """Return an Explain button for one conflict, or a menu for several."""
    choices = {}
    for conflict in conflicts:
        title = " and ".join(conflict.sides)
        description = f"{conflict.repo}: {short_list(conflict.files)}"
        choices[f"{short_repository_key(conflict.repo)}:{conflict.pair_key}"] = (title, description)
    return button_or_menu("Explain", "Explain a conflict", "radar-explain", choices)
