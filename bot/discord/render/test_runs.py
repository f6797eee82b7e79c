"""Test runs: the verdict of `/test`, and the cause of any failed run."""

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply
from bot.phrases.test_runs import headline, output_to_show
from subagents.core.outcome import Outcome
from subagents.inputs.logs import failing_lines
from subagents.secrets.redaction import Redactor
from subagents.testing.report import TestReport

TEST_ICONS = {"failed": "❌", "not run": "⚪", "passed": "✅"}
_LONGEST_OUTPUT = 900
_LONGEST_ENDING = 700


def verdict_replies(outcome: Outcome[TestReport]) -> list[Reply]:
    """Return how the tests ended, with the cause if they or the lint did not pass."""
    run = outcome.result.run
    lines = [f"{TEST_ICONS[run.status]} **{plain(headline(outcome.result), 200)}**"]
    lines += failure_markup(run.detail, output_to_show(run))
    if run.lint:
        lines.append(f"{TEST_ICONS[run.lint.status]} **Lint {run.lint.status}**")
        lines += failure_markup(run.lint.detail, output_to_show(run.lint))
    return answer_replies("\n".join(lines), small_print(outcome))


def failure_markup(ending: str, output: str) -> list[str]:
    """Return the failing lines of a test run as code, and its `ending` in small print."""
    markup = []
    failing = failing_lines(output, Redactor(), most_characters=_LONGEST_OUTPUT)
    if failing:
        markup.append(code_block(failing))
    if ending:
        markup.append(f"-# {plain(ending, _LONGEST_ENDING)}")
    return markup
