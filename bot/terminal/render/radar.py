"""`gofer radar` as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typer import style

from bot.phrases.radar import whole_report

if TYPE_CHECKING:
    from subagents.radar.report import RadarReport

_COLOURS = {"Conflicts": "red", "Overlaps": "yellow"}


def render_radar(report: RadarReport, *, with_clean: bool) -> str:
    """Return the radar's report. `with_clean` also lists the overlaps that merge cleanly."""
    headline, *lines = whole_report(report, with_clean=with_clean)
    if report.clean and not with_clean:
        lines.append("Add --overlaps to list the clean overlaps.")
    return "\n".join([style(headline, bold=True), *map(_colour_first_word, lines)])


def _colour_first_word(line: str) -> str:
    word, space, rest = line.partition(" ")
    return style(word, fg=_COLOURS[word], bold=True) + space + rest if word in _COLOURS else line
