import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from bot.phrases import dollars
from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.output import print_json, print_note, print_result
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

# What `--json` prints, and the lines that are printed otherwise.
Report = tuple[Any, list[str]]


@app.command("evaluate")
def command(
    repo: RepoArgument = None,
    commits: Annotated[int, typer.Option(min=1, max=1000, help="How many to replay.")] = 20,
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
    """Measure a model's commit messages (needs commitlint), or what the errands read."""
    kinds: dict[str, Callable[[Context], Awaitable[Report]]] = {}
    if search:
        kinds["--search"] = lambda context: _search(context, repo, commits)
    if logs:
        kinds["--logs"] = lambda context: _logs(context, _folder("--logs", logs, repo))
    if reviews:
        kinds["--reviews"] = lambda context: _reviews(context, _folder("--reviews", reviews, repo))
    if len(kinds) > 1:
        raise UsageError(f"{' and '.join(kinds)} are separate evaluations. Give one of them.")
    if model and kinds:
        raise UsageError(f"{''.join(kinds)} asks no model. Leave out --model.")
    run = next(iter(kinds.values()), lambda context: _messages(context, repo, commits))
    result, lines = in_context(lambda context: run(replace(context, model=model)))
    if as_json:
        print_json(to_json(result))
    else:
        print_result("\n".join(map(one_line, lines)))


def _folder(option: str, folder: Path, repo: str | None) -> Path:
    if repo:
        raise UsageError(f"{option} reads a folder and no repository. Leave out {repo}.")
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder. Give {option} the folder of a data set.")
    return folder.resolve()


def _share(part: int, total: int) -> str:
    return f"{part} of {total} ({percent(part, total)})"


async def _messages(context: Context, repo: str | None, commits: int) -> Report:
    def progress(replay: Replay) -> None:
        ours = (replay.message or f"(none) {replay.error}").partition("\n")[0]
        broken = f" [breaks {', '.join(replay.broken_rules)}]" if replay.broken_rules else ""
        print_note(f"{replay.sha[:7]} author: {replay.original}\n        gofer:  {ours}{broken}")

    result = await evaluate(context, named_or_here(context, repo), commits, progress)
    if not result.answered:
        raise GoferError(f"No commit got a message. {result.replays[-1].error}")
    usage = result.usage
    total = result.commits
    return result, [
        f"{count(total, 'commit')} of {result.repo}, written again by {usage.model}",
        f"Got a message: {result.answered} of {total}",
        f"Valid under commitlint: {result.valid} of {total} (authors: {result.originals_valid})",
        f"Same type as the author: {result.same_type} of {result.typed} "
        f"(always the commonest type: {result.commonest_type})",
        f"Model calls: {usage.model_calls}",
        f"Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out",
        f"Cost: {dollars(usage.cost_usd)}",
    ]


async def _search(context: Context, repo: str | None, commits: int) -> Report:
    def progress(replay: SearchReplay) -> None:
        ours, plain = (
            next((f"#{n}" for n, path in enumerate(paths, 1) if path in replay.changed), "no")
            for paths in (replay.gofer, replay.bm25)
        )
        print_note(f"{replay.sha[:7]} gofer {ours}, BM25 {plain}: {replay.question}")

    async with context.step("evaluate") as step:
        result = await evaluate_search(step, named_or_here(context, repo), commits, progress)
    ours = result.gofer
    plain = result.bm25
    total = result.commits
    return result, [
        f"{count(total, 'commit')} of {result.repo}, each searched for by its subject",
        f"A changed file is first: {_share(ours.first, total)}; "
        f"plain BM25: {_share(plain.first, total)}",
        f"In the top five: {_share(ours.top_five, total)}; "
        f"plain BM25: {_share(plain.top_five, total)}",
    ]


async def _logs(context: Context, folder: Path) -> Report:
    def progress(case: LogCase) -> None:
        lines = count(case.labelled, "labelled line")
        print_note(f"{case.name}: gofer {case.gofer}, tail {case.tail} of {lines}")

    result = await evaluate_logs(context, folder, progress)
    return result, [
        f"{count(result.logs, 'log')}, each cut to {result.tokens:,} tokens",
        f"The whole labelled error is sent: {_share(result.gofer, result.logs)}",
        f"By tail: {_share(result.tail, result.logs)}",
    ]


async def _reviews(context: Context, folder: Path) -> Report:
    def progress(pull: PullCoverage) -> None:
        print_note(f"{pull.url}: {pull.shown} of {count(pull.comments, 'comment')}")

    result = await evaluate_reviews(context, folder, progress)
    return result, [
        f"{result.measured} of {count(result.listed, 'pull request')} have their commits here",
        f"Comments whose every line reaches the model: {_share(result.shown, result.comments)}",
        f"With --quick: {_share(result.shown_when_quick, result.comments)}",
    ]
