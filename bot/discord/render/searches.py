"""`/bisect` and `/radar test: True`: their progress and their verdicts."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, button_or_menu, short_repository_key
from bot.discord.render.cards import linked
from bot.discord.render.progress import duration
from bot.discord.render.test_runs import failure_markup, why_flaky_controls
from bot.phrases import bisect, breaks
from bot.phrases import radar as radar_phrases
from subagents.base.text import count
from subagents.core.events import SearchAdvanced
from subagents.core.outcome import Outcome
from subagents.forges.pages import reference_at
from subagents.testing.bisect.report import BisectReport, Culprit
from subagents.testing.breaks.report import TestedRadar

_ICONS = {"culprit": "🔴", "flaky": "🎲", "not_reproduced": "⚪", "inconclusive": "⚠️"}
_MOST_NOTES = 6
_MOST_BRANCHES_LISTED = 5


def progress_reply(title: str, latest: SearchAdvanced | None) -> Reply:
    """Return the status of a running search, with its `latest` step if it has taken one."""
    if latest is None:
        return Reply(f"🔎 {title}")
    done = f"{count(latest.runs, 'test run')} done · {duration(latest.span.root.seconds)}"
    return Reply(f"🔎 {title}\n{plain(latest.doing, 200)}\n-# {done}")


def find_commit_controls(red: dict[tuple[str, str], str]) -> list[discord.ui.Item[Any]]:
    """Return a button, or a menu, that starts a search from a commit whose checks fail.

    `red` holds the label for each such commit, by the repository's name and the commit's id.
    """
    choices = {
        f"{short_repository_key(repo)}:{sha}": (name, sha[:7]) for (repo, sha), name in red.items()
    }
    return button_or_menu("Find the commit", "Find the commit that broke…", "bisect", choices)


def bisect_replies(
    outcome: Outcome[BisectReport], controls: Sequence[discord.ui.Item[Any]]
) -> list[Reply]:
    """Return a bisect's verdict, with the culprit and the failing lines if it has them."""
    report = outcome.result
    lines = [f"{_ICONS[report.verdict]} **{plain(bisect.headline(report), 200)}**"]
    if report.culprit:
        commit = report.commit if report.other_culprits else None
        lines.append(_culprit_line(report.culprit, commit))
    lines += (
        plain(sentence, 400)
        for sentence in (report.reason, bisect.what_is_left(report))
        if sentence
    )
    lines += failure_markup(report.ending, report.output, report.failed_tests)
    for other in report.other_culprits:
        lines += [_culprit_line(other.culprit, other.commit), plain(other.reason, 400)]
        lines += failure_markup("", "", other.failed_tests)
    lines += (plain(sentence, 400) for sentence in bisect.other_failures(report))
    if report.verdict == "flaky":
        controls = why_flaky_controls((report.repo, test) for test in report.tests)
    notes = [f"-# It took {bisect.effort(report.runs)}.", *small_print(outcome)]
    return answer_replies("\n".join(lines), notes, controls=controls)


def _culprit_line(culprit: Culprit, commit: str | None) -> str:
    """Return a culprit's subject, pull request and author, after its `commit` if that is given."""
    facts = [f"`{commit[:7]}`"] if commit else []
    # The angle brackets keep Discord from previewing the links.
    facts.append(linked(plain(culprit.subject, 150), culprit.url and f"<{culprit.url}>"))
    if culprit.pull:
        reference = reference_at(culprit.pull_url, culprit.pull)
        facts.append(linked(reference, culprit.pull_url and f"<{culprit.pull_url}>"))
    return " · ".join([*facts, plain(culprit.author, 60)])


def tested_replies(outcome: Outcome[TestedRadar]) -> list[Reply]:
    """Return the merges that break the tests, and what could not be tested."""
    report = outcome.result
    sections = [f"**{breaks.headline(report)}**"]
    for breakage in report.breaks:
        title = f"💥 {plain(breaks.of_break(breakage), 400)}"
        cause = failure_markup(breakage.ending, breakage.output, breakage.failed_tests)
        sections.append("\n".join([title, *cause]))
    for halt in report.halts:
        title = f"⚠️ {plain(breaks.of_halt(halt), 400)}"
        cause = failure_markup(halt.ending, halt.output, halt.failed_tests)
        sections.append("\n".join([title, *cause]))

    gaps = [
        *breaks.gaps(report, _MOST_BRANCHES_LISTED),
        *map(radar_phrases.unchecked, report.unchecked),
    ]
    if len(gaps) > _MOST_NOTES:
        gaps = [*gaps[:_MOST_NOTES], f"And {len(gaps) - _MOST_NOTES} more gaps."]
    if gaps:
        sections.append("\n".join(f"👀 {plain(gap, 300)}" for gap in gaps))

    notes = []
    if report.conflicts:
        notes.append(f"-# {radar_phrases.headline(report)}: see /radar.")
    notes += [f"-# {breaks.coverage(report)}", *small_print(outcome)]
    flaky = [
        (halt.repo, each.id) for halt in report.halts if halt.is_flaky for each in halt.failed_tests
    ]
    return answer_replies("\n\n".join(sections), notes, controls=why_flaky_controls(flaky))
