import typer

from bot.phrases.pulls import blame
from bot.terminal.console.inputs import (
    BranchOption,
    FileArgument,
    RepoOption,
    ThoroughFlag,
    read_input,
    run_reading,
)
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag
from subagents.errands.explain import ERRAND, ExplainRequest, Explanation
from subagents.forges.pages import run_page
from subagents.inputs.material import Material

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
    run_reading(ERRAND, request, _render, model=model, no_cache=no_cache, as_json=as_json)


def _render(result: Explanation) -> str:
    parts = [result.explanation, result.fix and f"Fix:\n{result.fix}"]
    if result.breakage:
        found = blame(result.breakage, result.likely_commit)
        named = f"{found.commit.sha[:7]} {found.commit.subject}"
        if found.author:
            named += f" · {found.author}"
        parts.append(f"{found.heading}: {named}\n{found.basis}")
    return "\n\n".join(filter(None, parts))
