"""`gofer search`, which finds the code that answers a question."""

from typing import Annotated

import typer

from bot.terminal.console.inputs import BranchOption, RepoOption, ThoroughFlag, run_reading
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag
from subagents.base.text import one_line
from subagents.errands.file_search import ERRAND, SearchRequest, SearchResult

app = typer.Typer(add_completion=False)


@app.command()
def search(
    question: Annotated[list[str], typer.Argument(help="What to find, in plain words.")],
    repo: RepoOption = None,
    branch: BranchOption = None,
    thorough: ThoroughFlag = False,
    model: ModelOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the files and lines that answer QUESTION."""
    request = SearchRequest(" ".join(question), repo, branch, thorough)
    run_reading(ERRAND, request, _render, model=model, no_cache=no_cache, as_json=as_json)


def _render(result: SearchResult) -> str:
    lines = (f"{one_line(match.path)}:{match.line}: {match.snippet}" for match in result.matches)
    return "\n".join(lines) or f"No matches. Searched for: {', '.join(result.terms)}."
