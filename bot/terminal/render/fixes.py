"""What `gofer evaluate --fixes` prints."""

from collections import Counter

from bot.phrases import dollars
from bot.terminal.console.output import print_note
from subagents.admin.caps import money
from subagents.base.text import count, one_line
from subagents.conversations.fixes.attempt import FixAttempt, FixVerdict
from subagents.conversations.fixes.evaluation import FixEvaluation, FixPlan
from subagents.testing.fixing_commits import CheckedCommit

_VERDICTS: dict[FixVerdict, str] = {
    "fixed": "Fixed",
    "not_fixed": "Not fixed",
    "over_budget": "Stopped by a budget",
    "provider_failed": "Not judged, as the provider failed",
    "setup_failed": "Not judged, as the set-up failed",
}


class FixProgress:
    """Prints the progress of an evaluation to standard error."""

    def planned(self, plan: FixPlan) -> None:
        commits = count(plan.commits, "commit")
        if plan.assumed_price is None:
            print_note(
                f"This costs at most {money(plan.dollars)}: {money(plan.dollars_each)} a commit "
                f"(--dollars) for up to {commits}, with {plan.model}."
            )
        else:
            print_note(
                f"The price of {plan.model} is unknown, and so is the cost of up to {commits}. "
                f"Each may use {money(plan.dollars_each)} (--dollars), counted at "
                f"{money(plan.assumed_price)} per million tokens (GOFER_ASSUMED_PRICE)."
            )
        print_note("Checking the commits' tests first, which costs nothing. Ctrl-C stops.")

    def checked(self, commit: CheckedCommit) -> None:
        finding = f"Skipped. {commit.reason}" if commit.reason else "Its tests can judge a fix."
        _print_about(commit.sha, commit.subject, [finding])

    def attempted(self, attempt: FixAttempt) -> None:
        usage = attempt.usage
        spent = f"{count(usage.model_calls, 'model call')}, {dollars(usage.cost_usd)}"
        if attempt.trace_id:
            spent += f"; gofer trace {attempt.trace_id}"
        verdict = f"{_VERDICTS[attempt.verdict]}. {attempt.reason}"
        _print_about(attempt.sha, attempt.subject, [verdict, *attempt.notices, spent])


def _print_about(sha: str, subject: str, lines: list[str]) -> None:
    print_note(f"{sha[:7]} {one_line(subject)}")
    for line in lines:
        print_note(f"        {one_line(line)}")


def fix_evaluation_lines(result: FixEvaluation) -> list[str]:
    """Return the lines of the report. A verdict that no attempt got has no line."""
    usage = result.usage
    commits = count(result.commits, "commit")
    lines = [f"{result.model} fixed {result.fixed} of {commits} of {result.repo}"]
    totals = Counter(attempt.verdict for attempt in result.attempts)
    for verdict, label in _VERDICTS.items():
        if verdict != "fixed" and totals[verdict]:
            lines.append(f"{label}: {totals[verdict]}")
    return [
        *lines,
        f"Other commits skipped: {len(result.skipped)}",
        f"Model calls: {usage.model_calls}",
        f"Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out",
        f"Cost: {dollars(usage.cost_usd)}",
    ]
