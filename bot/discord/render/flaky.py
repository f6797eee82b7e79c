"""`/flaky`: the verdicts of a search, and the list of the tests that are known to be flaky."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import code_block, plain, timestamp
from bot.discord.messages.reply import Reply, button_or_menu, short_repository_key
from bot.discord.render.test_runs import why_flaky_controls
from bot.phrases.flaky import VERDICTS, headline
from subagents.base.text import count, shorten
from subagents.core.outcome import Outcome
from subagents.testing.flaky.known import KnownFlakyTest
from subagents.testing.flaky.report import FlakyReport

_MOST_VERDICTS = 5
_MOST_LISTED = 8
_LONGEST_ID = 150
_ICONS = {"broken": "❌", "stable": "✅"}


def flaky_replies(
    outcome: Outcome[FlakyReport], controls: Sequence[discord.ui.Item[Any]]
) -> list[Reply]:
    """Return each test's verdict, with its assertion and the command that reproduces it."""
    report = outcome.result
    sections = [f"**{plain(headline(report), 200)}**"]
    for test in report.tests[:_MOST_VERDICTS]:
        icon = _ICONS.get(test.verdict, "🎲")
        lines = [
            f"{icon} {plain(test.id, _LONGEST_ID)} · `{test.verdict}`",
            plain(test.reason, 400),
        ]
        if test.message:
            lines.append(code_block(shorten(test.message, 240)))
        lines.append(code_block(test.command))
        sections.append("\n".join(lines))
    rest = [f"{test.id} {VERDICTS[test.verdict]}" for test in report.tests[_MOST_VERDICTS:]]
    if rest:
        sections.append("\n".join(plain(line, 2 * _LONGEST_ID) for line in rest))
    notes = [f"-# {plain(report.summary, 400)}", *small_print(outcome)]
    return answer_replies("\n\n".join(sections), notes, controls=controls)


def known_flaky_replies(known: Sequence[KnownFlakyTest], huntable: Sequence[str]) -> list[Reply]:
    """Return the flaky tests, the worst first, and offer a hunt in the `huntable` repositories."""
    lines = [
        f"**{count(len(known), 'flaky test')}**" if known else "**No test is known to be flaky**"
    ]
    for test in known[:_MOST_LISTED]:
        record = test.record
        facts = [
            plain(test.repo, 60),
            f"failed {record.failures:,} of {record.failures + record.passes:,}",
        ]
        if record.cause:
            facts.append(VERDICTS[record.cause])
        facts.append(f"last {timestamp(record.failed_at)}")
        lines += [f"🎲 {plain(record.id, _LONGEST_ID)}", f"-# {' · '.join(facts)}"]
    if len(known) > _MOST_LISTED:
        lines.append(f"And {len(known) - _MOST_LISTED:,} more.")
    notes = ["-# This is from Gofer's own runs and the CI logs that it has read."]
    hunts = {short_repository_key(name): (name, "Run its tests in six ways") for name in huntable}
    controls = [
        *why_flaky_controls((test.repo, test.record.id) for test in known),
        *button_or_menu("Hunt for flaky tests", "Hunt for flaky tests in…", "flaky-hunt", hunts),
    ]
    return answer_replies("\n".join(lines), notes, controls=controls)
