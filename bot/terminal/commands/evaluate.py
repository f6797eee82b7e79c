"""`gofer evaluate`, which measures the errands and the agent."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from bot.phrases import dollars
from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.output import print_error, print_json, print_note, print_result
from bot.terminal.console.session import JsonFlag, ModelOption, in_context
from subagents.base.errors import GoferError, UsageError
from subagents.base.serial import to_json
from subagents.base.text import count, one_line, percent
from subagents.engine import Context
from subagents.errands.code_review.evaluation import PullCoverage, evaluate_reviews
from subagents.errands.explain.evaluation import LogCase, evaluate_logs
from subagents.errands.file_search.evaluation import SearchReplay, evaluate_search
from subagents.errands.git_commit_msg.evaluation import Replay, evaluate

app = typer.Typer(add_completion=False)

_DOLLARS_PER_FIX = 2.0


class EvaluationOutput(NamedTuple):
    """An evaluation's result, which `--json` prints, and the lines that are printed otherwise."""

    result: Any
    lines: list[str]
    # Why the evaluation failed in part, which makes the exit code 1.
    error: str | None = None


@app.command("evaluate")
def command(
    repo: RepoArgument = None,
    commits: Annotated[int, typer.Option(min=1, max=1000, help="How many to replay.")] = 20,
    fixes: Annotated[
        bool, typer.Option("--fixes", help="Have the agent redo real fixes, judged by their tests.")
    ] = False,
    dollars_each: Annotated[
        float | None,
        typer.Option(
            "--dollars",
            metavar="USD",
            help=f"The most that one fix may cost, if not {_DOLLARS_PER_FIX:g}.",
        ),
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Measure search against plain BM25. Needs no key.")
    ] = False,
    logs: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Measure excerpts of labelled logs against tail. Needs no key."
        ),
    ] = None,
    reviews: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Measure what reviews read of AACR-Bench. Needs no key."
        ),
    ] = None,
    model: ModelOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a model's commit messages (needs commitlint) or fixes, or what the errands read."""
    options = {"--fixes": fixes, "--search": search, "--logs": logs, "--reviews": reviews}
    chosen_options = [option for option, value in options.items() if value]
    if len(chosen_options) > 1:
        raise UsageError(
            f"{' and '.join(chosen_options)} are separate evaluations. Give one of them."
        )
    if model and chosen_options and not fixes:
        raise UsageError(f"{chosen_options[0]} asks no model. Leave out --model.")
    if dollars_each is not None and not fixes:
        raise UsageError("--dollars limits the cost of a fix. Add --fixes, or leave it out.")
    if dollars_each is not None and not 0 < dollars_each < math.inf:
        raise UsageError("--dollars takes an amount above zero, as in --dollars 0.50.")

    async def run_evaluation(context: Context) -> EvaluationOutput:
        if fixes:
            limit = dollars_each or _DOLLARS_PER_FIX
            return await _evaluate_fixes(replace(context, model=model), repo, commits, limit)
        if search:
            return await _evaluate_search(context, repo, commits)
        if logs:
            return await _evaluate_logs(context, _data_folder("--logs", logs, repo))
        if reviews:
            return await _evaluate_reviews(context, _data_folder("--reviews", reviews, repo))
        return await _evaluate_messages(replace(context, model=model), repo, commits)

    output = in_context(run_evaluation)
    if as_json:
        document = to_json(output.result)
        if output.error:
            document["error"] = output.error
        print_json(document)
    else:
        print_result("\n".join(map(one_line, output.lines)))
    if output.error:
        print_error(output.error)
        raise typer.Exit(1)


def _data_folder(option: str, folder: Path, repo: str | None) -> Path:
    """Return the absolute path of the folder given to `option`. A `repo` beside it is refused."""
    if repo:
        raise UsageError(f"{option} reads a folder and no repository. Leave out {repo}.")
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder. Give {option} the folder of a data set.")
    return folder.resolve()


def _count_and_percent(part: int, total: int) -> str:
    return f"{part} of {total} ({percent(part, total)})"


async def _evaluate_messages(context: Context, repo: str | None, commits: int) -> EvaluationOutput:
    """Have the model write recent commits' messages again, and compare them."""

    def print_progress(replay: Replay) -> None:
        gofer = (replay.message or f"(none) {replay.error}").partition("\n")[0]
        broken = f" [breaks {', '.join(replay.broken_rules)}]" if replay.broken_rules else ""
        print_note(f"{replay.sha[:7]} author: {replay.original}\n        gofer:  {gofer}{broken}")

    result = await evaluate(context, named_or_here(context, repo), commits, print_progress)
    if not result.answered:
        raise GoferError(f"No commit got a message. {result.replays[-1].error}")
    usage = result.usage
    total = result.commits
    lines = [
        f"{count(total, 'commit')} of {result.repo}, written again by {usage.model}",
        f"Got a message: {result.answered} of {total}",
        f"Valid under commitlint: {result.valid} of {total} (authors: {result.originals_valid})",
        f"Same type as the author: {result.same_type} of {result.typed} "
        f"(always the commonest type: {result.commonest_type})",
        f"Model calls: {usage.model_calls}",
        f"Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out",
        f"Cost: {dollars(usage.cost_usd)}",
    ]
    return EvaluationOutput(result, lines)


async def _evaluate_fixes(
    context: Context, repo: str | None, commits: int, dollars_each: float
) -> EvaluationOutput:
    """Have the agent make recent fixes again, and judge each by the commit's own tests."""
    from bot.terminal.render.fixes import FixProgress, fix_evaluation_lines
    from subagents.conversations.fixes.evaluation import evaluate_fixes

    name = named_or_here(context, repo)
    result = await evaluate_fixes(context, name, commits, dollars_each, FixProgress())
    return EvaluationOutput(result, fix_evaluation_lines(result), result.error)


async def _evaluate_search(context: Context, repo: str | None, commits: int) -> EvaluationOutput:
    """Search for recent commits' subjects, and compare the ranks with plain BM25's."""

    def print_progress(replay: SearchReplay) -> None:
        gofer = _rank_of_first_hit(replay.gofer, replay.changed)
        bm25 = _rank_of_first_hit(replay.bm25, replay.changed)
        print_note(f"{replay.sha[:7]} gofer {gofer}, BM25 {bm25}: {replay.question}")

    async with context.step("evaluate") as step:
        result = await evaluate_search(step, named_or_here(context, repo), commits, print_progress)
    gofer = result.gofer
    bm25 = result.bm25
    total = result.commits
    lines = [
        f"{count(total, 'commit')} of {result.repo}, each searched for by its subject",
        f"A changed file is first: {_count_and_percent(gofer.first, total)}; "
        f"plain BM25: {_count_and_percent(bm25.first, total)}",
        f"In the top five: {_count_and_percent(gofer.top_five, total)}; "
        f"plain BM25: {_count_and_percent(bm25.top_five, total)}",
    ]
    return EvaluationOutput(result, lines)


def _rank_of_first_hit(ranked_paths: Sequence[str], changed: Collection[str]) -> str:
    """Return the rank of the first changed file in a search's results, as `#3`, or "no"."""
    for rank, path in enumerate(ranked_paths, 1):
        if path in changed:
            return f"#{rank}"
    return "no"


async def _evaluate_logs(context: Context, folder: Path) -> EvaluationOutput:
    """Measure how often a log's excerpt holds its labelled error, against `tail`."""

    def print_progress(case: LogCase) -> None:
        lines = count(case.labelled, "labelled line")
        print_note(f"{case.name}: gofer {case.gofer}, tail {case.tail} of {lines}")

    result = await evaluate_logs(context, folder, print_progress)
    lines = [
        f"{count(result.logs, 'log')}, each cut to {result.tokens:,} tokens",
        f"The whole labelled error is sent: {_count_and_percent(result.gofer, result.logs)}",
        f"By tail: {_count_and_percent(result.tail, result.logs)}",
    ]
    return EvaluationOutput(result, lines)


async def _evaluate_reviews(context: Context, folder: Path) -> EvaluationOutput:
    """Measure how many of a benchmark's commented lines a review would read."""

    def print_progress(pull: PullCoverage) -> None:
        print_note(f"{pull.url}: {pull.shown} of {count(pull.comments, 'comment')}")

    result = await evaluate_reviews(context, folder, print_progress)
    shown = _count_and_percent(result.shown, result.comments)
    lines = [
        f"{result.measured} of {count(result.listed, 'pull request')} have their commits here",
        f"Comments whose every line reaches the model: {shown}",
        f"With --quick: {_count_and_percent(result.shown_when_quick, result.comments)}",
    ]
    return EvaluationOutput(result, lines)
