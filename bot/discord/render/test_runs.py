"""Test runs: the verdict of `/test`, and the cause of any failed run."""

from collections.abc import Iterable, Sequence
from textwrap import indent
from typing import Any

import discord

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply, button_or_menu, short_repository_key
from bot.phrases.test_runs import ending, headline, output_to_show
from subagents.base.text import shorten
from subagents.core.outcome import Outcome
from subagents.core.test_run import TestFailure, TestRun
from subagents.inputs.logs import failing_lines
from subagents.secrets.redaction import Redactor
from subagents.testing.history import short_test_key
from subagents.testing.report import TestReport

_ICONS = {"failed": "❌", "not run": "⚪", "passed": "✅"}
_MOST_FAILURES = 3
_LONGEST_TITLE = 200
_LONGEST_MESSAGE = 240
_LONGEST_OUTPUT = 900
_LONGEST_ENDING = 700


def verdict_replies(outcome: Outcome[TestReport]) -> list[Reply]:
    """Return how the tests ended, with the cause if they or the lint did not pass."""
    report = outcome.result
    run = report.run
    lines = [f"{icon_of(run)} **{plain(headline(report), 300)}**"]
    lines += failure_markup(ending(run), output_to_show(run), run.failures_new_first, run)
    if run.lint:
        lines.append(f"{icon_of(run.lint)} **Lint {run.lint.status}**")
        lines += failure_markup(run.lint.detail, output_to_show(run.lint))
    flaky = [(report.repo, failure.id) for failure in run.failures if failure.is_flaky]
    return answer_replies(
        "\n".join(lines), small_print(outcome), controls=why_flaky_controls(flaky)
    )


def icon_of(run: TestRun) -> str:
    return "⚠️" if run.fails_only_as_base_does else _ICONS[run.status]


def failure_markup(
    ending: str, output: str, failures: Sequence[TestFailure] = (), run: TestRun | None = None
) -> list[str]:
    """Return a run's failed tests, or else its failing lines, and its `ending` in small print."""
    lines = []
    for failure in failures[:_MOST_FAILURES]:
        lines.append(shorten(run.title_of(failure) if run else failure.id, _LONGEST_TITLE))
        lines.append(indent(shorten(failure.message, _LONGEST_MESSAGE), "  "))
    if len(failures) > _MOST_FAILURES:
        lines.append(f"and {len(failures) - _MOST_FAILURES:,} more")
    if not any(failure.message for failure in failures):
        lines.append(failing_lines(output, Redactor(), most_characters=_LONGEST_OUTPUT))
    cause = "\n".join(filter(None, lines))
    markup = [code_block(cause)] if cause else []
    if ending:
        markup.append(f"-# {plain(ending, _LONGEST_ENDING)}")
    return markup


def why_flaky_controls(tests: Iterable[tuple[str, str]]) -> list[discord.ui.Item[Any]]:
    """Return a button, or a menu, that examines a test. Each is a repository's name and an ID."""
    choices = {
        f"{short_repository_key(repo)}:{short_test_key(test)}": (test.rpartition("::")[2], repo)
        for repo, test in tests
    }
    return button_or_menu("Why flaky?", "Why is it flaky?", "flaky", choices)
