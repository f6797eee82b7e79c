import typer

from bot.terminal.inputs import BranchOption, FileArgument, RepoOption, ThoroughFlag, read_input
from bot.terminal.reading import run_reading
from bot.terminal.session import JsonFlag, ModelOption, NoCacheFlag
from subagents.github.pages import run_page
from subagents.reading.material import Material
from subagents.tasks.explain import TASK, ExplainRequest, Explanation

app = typer.Typer(add_completion=False)


@app.command()
def explain(
    file: FileArgument = None,
    repo: RepoOption = None,
    branch: BranchOption = None,
    thorough: ThoroughFlag = False,
    model: ModelOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Explain the error, log or code in FILE, or in standard input, and give a fix."""
    given = Material("the run", file) if file and run_page(file) else read_input(file)
    request = ExplainRequest(given.text, repo, branch, given.name, given.images, thorough)
    run_reading(TASK, request, _render, model=model, no_cache=no_cache, as_json=as_json)


def _render(result: Explanation) -> str:
    return result.explanation + (f"\n\nFix:\n{result.fix}" if result.fix else "")
