from dataclasses import replace
from typing import Annotated

import typer

from bot.phrases import dollars
from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.output import print_json, print_note, print_result
from bot.terminal.console.session import JsonFlag, ModelOption, in_context
from subagents.base.errors import GoferError
from subagents.base.serial import to_json
from subagents.base.text import count, one_line
from subagents.errands.git_commit_msg.evaluation import Evaluation, Replay, evaluate

app = typer.Typer(add_completion=False)


@app.command("evaluate")
def command(
    repo: RepoArgument = None,
    commits: Annotated[int, typer.Option(min=1, max=1000, help="How many to replay.")] = 20,
    model: ModelOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a model's commit messages on a repository's real commits. Needs commitlint."""
    result = in_context(
        lambda context: evaluate(
            replace(context, model=model), named_or_here(context, repo), commits, _progress
        )
    )
    if not result.answered:
        raise GoferError(f"No commit got a message. {result.replays[-1].error}")
    if as_json:
        print_json(to_json(result))
    else:
        print_result(_summary(result))


def _progress(replay: Replay) -> None:
    ours = (replay.message or f"(none) {replay.error}").partition("\n")[0]
    broken = f" [breaks {', '.join(replay.broken_rules)}]" if replay.broken_rules else ""
    print_note(f"{replay.sha[:7]} author: {replay.original}\n        gofer:  {ours}{broken}")


def _summary(result: Evaluation) -> str:
    usage, total = result.usage, result.commits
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
    return "\n".join(map(one_line, lines))
