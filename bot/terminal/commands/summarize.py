"""`gofer summarize`, which summarises a file."""

import typer

from bot.terminal.console.inputs import FileArgument, ThoroughFlag, read_input, run_reading
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag
from subagents.errands.summarize import ERRAND, SummaryRequest

app = typer.Typer(add_completion=False)


@app.command()
def summarize(
    file: FileArgument = None,
    thorough: ThoroughFlag = False,
    model: ModelOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Summarise FILE, or standard input."""
    material = read_input(file)
    request = SummaryRequest(
        material.text, name=material.name, images=material.images, thorough=thorough
    )
    run_reading(
        ERRAND,
        request,
        lambda result: result.summary,
        model=model,
        no_cache=no_cache,
        as_json=as_json,
    )
