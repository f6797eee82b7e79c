import typer

from bot.terminal.console.diffs import ChangesOption, FileOption, RepoArgument, given, run_on_diff
from bot.terminal.console.inputs import ThoroughFlag
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag, show
from bot.terminal.render.review import render_review
from subagents.errands.code_review import ERRAND
from subagents.inputs.diffs.source import DiffRequest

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
    show(run_on_diff(ERRAND, request, model, no_cache), render_review, as_json=as_json)
