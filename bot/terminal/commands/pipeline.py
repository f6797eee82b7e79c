"""`gofer pipeline`, which checks, compiles, runs, resumes, shows and lists pipelines."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.phrases import footer
from bot.phrases.pipelines import headline, next_step
from bot.terminal.console.keyboard import terminal_approver
from bot.terminal.console.output import print_json, print_note, print_result
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag, in_context
from bot.terminal.render.pipelines import render_list, render_report, task_line
from subagents.base.errors import UsageError
from subagents.base.serial import to_json
from subagents.base.text import count, one_line
from subagents.engine import Context
from subagents.pipelines.compiler import compile_pipeline
from subagents.pipelines.definition import Pipeline
from subagents.pipelines.problems import PipelineError
from subagents.pipelines.report import RunReport

if TYPE_CHECKING:
    from subagents.pipelines.runs.run import PipelineRun


app = typer.Typer(add_completion=False, help="Check, compile and run pipelines of subagents.")

File = Annotated[str, typer.Argument(help="A pipeline file, or the name of one in the list.")]
RunName = Annotated[
    str | None, typer.Argument(help="A run's id or its pipeline's name. Leave out for the latest.")
]
Inputs = Annotated[
    list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="Set an input.")
]
ProfileOption = Annotated[str | None, typer.Option(help="open, standard or locked.")]


@app.command()
def check(file: File, as_json: JsonFlag = False) -> None:
    """Report every problem in a pipeline, with its file and line."""
    pipeline, _ = in_context(lambda context: _load(context, file, as_json=as_json))
    if as_json:
        print_json({"name": pipeline.name, "tasks": len(pipeline.tasks), "problems": []})
    else:
        print_result(f"{one_line(pipeline.name)}: {count(len(pipeline.tasks), 'task')}, valid.")


@app.command()
def compile(file: File, inputs: Inputs = None) -> None:
    """Print a pipeline as a Markdown command for Claude Code."""
    pipeline, _ = in_context(lambda context: _load(context, file))
    typer.echo(compile_pipeline(pipeline, _parse_inputs(inputs)).encode(), nl=False)


@app.command()
def run(
    file: File,
    inputs: Inputs = None,
    model: ModelOption = None,
    profile: ProfileOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a pipeline. After a crash, the same command goes on where it was cut off."""
    values = _parse_inputs(inputs)

    async def start(context: Context) -> RunReport:
        pipeline, repository = await _load(context, file, as_json=as_json)
        from subagents.pipelines.runs.hosting import start_run

        context = replace(
            context, approver=terminal_approver(), model=model, use_cache=not no_cache
        )
        async with start_run(context, pipeline, values, repository=repository) as started:
            return await _follow(context, started)

    _show_and_exit(in_context(start, profile=profile), as_json=as_json)


@app.command()
def resume(
    run: RunName = None,
    repeat: Annotated[
        bool, typer.Option("--repeat", help="Also run again what may have changed files.")
    ] = False,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Finish a run that crashed, failed or was stopped. No completed task runs again."""

    async def resume_and_follow(context: Context) -> RunReport:
        from subagents.pipelines.runs.history import find_run
        from subagents.pipelines.runs.hosting import resume_run

        context = replace(context, approver=terminal_approver())
        run_id = await find_run(context, run, unfinished=True)
        async with resume_run(context, run_id, repeat=repeat) as resumed:
            return await _follow(context, resumed)

    _show_and_exit(in_context(resume_and_follow, profile=profile), as_json=as_json)


@app.command()
def status(run: RunName = None, as_json: JsonFlag = False) -> None:
    """Show a run's tasks and results."""
    from subagents.pipelines.runs.history import run_status

    _show_report(in_context(lambda context: run_status(context, run)), as_json=as_json)


@app.command("list")
def list_all(as_json: JsonFlag = False) -> None:
    """List the pipelines in .gofer/pipelines, and recent runs."""

    async def print_list(context: Context) -> None:
        from subagents.pipelines.finding import list_pipelines
        from subagents.pipelines.runs.history import recent_runs

        names = [file.name for file in await list_pipelines(context)]
        runs = await recent_runs(context) if context.database.exists else []
        if as_json:
            print_json({"pipelines": names, "runs": to_json(runs)})
        else:
            print_result(render_list(names, runs))

    in_context(print_list)


async def _load(
    context: Context, file: str, *, as_json: bool = False
) -> tuple[Pipeline, str | None]:
    """Return the pipeline that `file` names, and the name of the repository that holds it.

    `file` is a path on disk or a listed pipeline's name. The second result is None for a file in
    no repository. With `as_json`, an invalid pipeline's problems are printed as JSON, and the
    command ends.
    """
    from subagents.pipelines.finding import find_pipeline
    from subagents.pipelines.loading import load_pipeline

    try:
        is_path = os.path.isfile(file) or file.lower().endswith((".yaml", ".yml"))
        if is_path:
            folders = Path(os.path.realpath(file)).parents
            names_by_path = {item.path: item.name for item in context.scope.repositories}
            innermost_repository = next(
                (names_by_path[folder] for folder in folders if folder in names_by_path), None
            )
            return load_pipeline(file, context.settings), innermost_repository
        listed = await find_pipeline(context, file)
        return await listed.load(context), listed.repository.name if listed.repository else None
    except PipelineError as error:
        if not as_json:
            raise
        print_json({"error": str(error), "problems": to_json(error.problems)})
        print_note(str(error))
        raise typer.Exit(1) from None


def _parse_inputs(options: list[str] | None) -> dict[str, str]:
    """Return the values of the `--input NAME=VALUE` options, by name."""
    inputs = {}
    for option in options or ():
        name, equals, value = option.partition("=")
        if not equals or name.strip() in inputs:
            raise UsageError(f"Write --input {one_line(name)}=VALUE, once.")
        inputs[name.strip()] = value
    return inputs


def _show_and_exit(report: RunReport, *, as_json: bool) -> None:
    """Print a run's report, and end with status 1 unless the run has completed."""
    _show_report(report, as_json=as_json)
    if report.status != "completed":
        raise typer.Exit(1)


async def _follow(context: Context, run: PipelineRun) -> RunReport:
    """Follow a run, with a line on standard error for each change."""
    printed_statuses: dict[str, str] = {}

    def print_changes(report: RunReport) -> None:
        for task in report.tasks:
            if printed_statuses.get(task.name, "pending") != task.status:
                printed_statuses[task.name] = task.status
                print_note(task_line(task))
        if report.status == "stopped":
            print_note(_next_step(report))

    print_note(f"{'Starting' if run.is_new else 'Going on with'} run {run.id}.")
    return await run.follow(context, print_changes)


def _show_report(report: RunReport, *, as_json: bool) -> None:
    """Print a run's report, with its notices, its cost and the next step on standard error."""
    if as_json:
        patches = {name: data.decode(errors="replace") for name, data in report.files.items()}
        document = to_json(report) | {"patches": patches}
        if report.status not in ("completed", "running"):
            document["error"] = headline(report)
        print_json(document)
        return
    print_result(render_report(report))
    for note in filter(None, (*report.notices, footer(report.usage, report.seconds))):
        print_note(note)
    advice = _next_step(report)
    if advice:
        print_note(advice)


def _next_step(report: RunReport) -> str:
    return next_step(report, f"gofer pipeline resume {report.id}", "--repeat")
