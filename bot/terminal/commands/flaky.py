"""`gofer flaky`, which finds why a test both passes and fails."""

from typing import Annotated

import typer

from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.searches import RunOption, with_search_progress
from bot.terminal.console.session import JsonFlag, in_context, show
from subagents.core.outcome import Outcome
from subagents.engine import Context

app = typer.Typer(add_completion=False)


@app.command()
def flaky(
    repo: RepoArgument = None,
    test: Annotated[
        str | None, typer.Argument(help="A test's ID. Leave it out to hunt through the suite.")
    ] = None,
    rev: Annotated[
        str | None,
        typer.Option(
            "--rev", metavar="REV", help="A branch, tag, commit or #12, if not the working tree."
        ),
    ] = None,
    run: RunOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Find why a test is flaky, by running it in several ways."""
    from bot.terminal.render.searches import render_flaky
    from subagents.testing.flaky import report

    async def search(context: Context) -> Outcome[report.FlakyReport]:
        name = repo
        test_id = test
        if repo and not test and _is_a_test(context, repo):
            name = None
            test_id = repo
        request = report.FlakyRequest(
            repo=named_or_here(context, name), test=test_id, rev=rev, run=run
        )
        return await report.flaky(with_search_progress(context, no_cache=False), request)

    show(in_context(search), render_flaky, as_json=as_json)


def _is_a_test(context: Context, word: str) -> bool:
    """Return whether a lone argument has the form of a test's ID, and is no repository's name."""
    names = {repository.name.casefold() for repository in context.scope.repositories}
    has_form_of_id = any(mark in word.lstrip("./") for mark in ("::", ".", "#", "test_"))
    return has_form_of_id and word.casefold() not in names
