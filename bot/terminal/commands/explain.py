"""`gofer explain`, which explains an error, a log or code."""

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
from subagents.forges.pages import pull_page, run_page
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
    # FILE may also be the URL of a workflow run or a pull request, which the errand reads.
    is_address = run_page(file) or pull_page(file)
    material = Material("the address", file) if file and is_address else read_input(file)
    request = ExplainRequest(material.text, repo, branch, material.name, material.images, thorough)
    run_reading(ERRAND, request, _render, model=model, no_cache=no_cache, as_json=as_json)


def _render(result: Explanation) -> str:
    """Return the explanation, its fix, and for a red branch the commit to blame."""
    parts = [result.explanation]
    if result.fix:
        parts.append(f"Fix:\n{result.fix}")
    if result.breakage:
        blamed = blame(result.breakage, result.likely_commit)
        commit = f"{blamed.commit.sha[:7]} {blamed.commit.subject}"
        if blamed.author:
            commit += f" · {blamed.author}"
        parts.append(f"{blamed.heading}: {commit}\n{blamed.basis}")
    return "\n\n".join(filter(None, parts))
