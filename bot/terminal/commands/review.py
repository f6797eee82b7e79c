import typer

from bot.terminal.diffs import ChangesOption, FileOption, RepoArgument, given, run_on_diff
from bot.terminal.inputs import ThoroughFlag
from bot.terminal.render.review import render_review
from bot.terminal.session import JsonFlag, ModelOption, NoCacheFlag, show
from subagents.diffs.source import DiffRequest
from subagents.tasks.code_review import TASK

app = typer.Typer(add_completion=False)


@app.command()
def review(
    repo: RepoArgument = None,
    changes: ChangesOption = None,
    file: FileOption = None,
    thorough: ThoroughFlag = False,
    model: ModelOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Review what is staged, or else the working tree."""
    request = DiffRequest(repo=repo, changes=changes, thorough=thorough, **given(file))
    show(run_on_diff(TASK, request, model, no_cache), render_review, as_json=as_json)
