"""`gofer prove`, which tells with evidence whether a change is safe to merge."""

from dataclasses import replace
from typing import Annotated

import typer

from bot.terminal.console.diffs import ChangesOption, RepoArgument, default_to_here
from bot.terminal.console.output import print_note
from bot.terminal.console.posting import post_with_consent, require_postable
from bot.terminal.console.searches import RerunFlag, RunOption, with_search_progress
from bot.terminal.console.session import JsonFlag, in_context, show
from subagents.base.errors import UsageError
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.inputs.diffs.source import DiffRequest

app = typer.Typer(add_completion=False)


@app.command()
def prove(
    repo: RepoArgument = None,
    changes: ChangesOption = None,
    post: Annotated[
        bool, typer.Option("--post", help="Post it on the pull request, with a commit status.")
    ] = False,
    run: RunOption = None,
    no_cache: RerunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show whether a change's tests fail without it, and all pass with it."""
    from bot.terminal.render.test_runs import render_proof
    from subagents.testing.proof import report
    from subagents.testing.proof.result import Proof

    named = DiffRequest(repo=repo, changes=changes)

    async def run_proof(context: Context) -> Outcome[Proof]:
        name, spec = default_to_here(context, named).repo_and_changes
        request = report.ProofRequest(repo=name, changes=spec, run=run)
        return await report.prove(with_search_progress(context, no_cache), request)

    if not post:
        show(in_context(run_proof), render_proof, as_json=as_json)
        return
    from subagents.tools.forge import proofs

    if run:
        raise UsageError("A posted proof stands for the team's test command. Leave out --run.")
    require_postable("proof", named)
    outcome = in_context(run_proof)
    posted = post_with_consent("proof", lambda context: proofs.post_proof(context, outcome.result))
    outcome = replace(outcome, notices=outcome.notices + posted.notices)
    show(outcome, render_proof, as_json=as_json, error=posted.error, posted=posted.receipt)
    print_note(str(posted.receipt))
