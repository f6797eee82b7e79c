"""`/bisect` and `/radar test: True`: their progress and their verdicts."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply, button_or_menu, short_repository_key
from bot.discord.render.cards import linked
from bot.discord.render.progress import duration
from bot.phrases import bisect, breaks
from bot.phrases import radar as radar_phrases
from subagents.base.text import count, shorten
from subagents.core.events import SearchAdvanced
from subagents.core.outcome import Outcome
from subagents.inputs.logs import failing_lines
from subagents.secrets.redaction import Redactor
from subagents.testing.bisect.report import BisectReport
from subagents.testing.breaks.report import TestedRadar

_ICONS = {"culprit": "🔴", "flaky": "🎲", "not_reproduced": "⚪", "inconclusive": "⚠️"}
_MOST_NOTES = 6
_LONGEST_LINES = 900


def progress_reply(title: str, latest: SearchAdvanced | None) -> Reply:
    if latest is None:
        return Reply(f"🔎 {title}")
    done = f"{count(latest.runs, 'test run')} done · {duration(latest.span.root.seconds)}"
    return Reply(f"🔎 {title}\n{plain(latest.doing, 200)}\n-# {done}")


def find_commit_controls(red: dict[tuple[str, str], str]) -> list[discord.ui.Item[Any]]:
    """`red` has a name for each repository and commit."""
    choices = {
        f"{short_repository_key(repo)}:{sha}": (name, sha[:7]) for (repo, sha), name in red.items()
    }
    return button_or_menu("Find the commit", "Find the commit that broke…", "bisect", choices)


def bisect_replies(
    outcome: Outcome[BisectReport], controls: Sequence[discord.ui.Item[Any]]
) -> list[Reply]:
    report = outcome.result
    lines = [f"{_ICONS[report.verdict]} **{plain(bisect.headline(report), 200)}**"]
    culprit = report.culprit
    if culprit:
        facts = [linked(plain(culprit.subject, 150), culprit.url and f"<{culprit.url}>")]
        if culprit.pull:
            facts.append(linked(f"#{culprit.pull}", culprit.pull_url and f"<{culprit.pull_url}>"))
        lines.append(" · ".join([*facts, plain(culprit.author, 60)]))
    lines += (plain(it, 400) for it in (report.reason, bisect.what_is_left(report)) if it)
    lines += _failure(report.ending, report.output)
    notes = [f"-# It took {bisect.effort(report.runs)}.", *small_print(outcome)]
    return answer_replies("\n".join(lines), notes, controls=controls)


def tested_replies(outcome: Outcome[TestedRadar]) -> list[Reply]:
    report = outcome.result
    found = [
        (f"💥 {plain(breaks.of_break(it), 400)}", it.ending, it.output) for it in report.breaks
    ]
    found += [(f"⚠️ {plain(breaks.of_halt(it), 400)}", it.ending, it.output) for it in report.halts]
    gaps = [*breaks.gaps(report, 5), *map(radar_phrases.unchecked, report.unchecked)]
    gaps[_MOST_NOTES:] = [f"And {len(gaps) - _MOST_NOTES} more gaps."] * (len(gaps) > _MOST_NOTES)
    sections = [
        f"**{breaks.headline(report)}**",
        *("\n".join([title, *_failure(*said)]) for title, *said in found),
        "\n".join(f"👀 {plain(gap, 300)}" for gap in gaps),
    ]
    conflicts = [f"-# {radar_phrases.headline(report)}: see /radar."] * bool(report.conflicts)
    notes = [*conflicts, f"-# {breaks.coverage(report)}", *small_print(outcome)]
    return answer_replies("\n\n".join(filter(None, sections)), notes)


def _failure(ending: str, output: str) -> list[str]:
    lines = shorten(failing_lines(output, Redactor()), _LONGEST_LINES)
    return [code_block(lines)] * bool(lines) + [f"-# {plain(ending, 300)}"] * bool(ending)
