"""`/pipeline`, which runs, resumes, shows and lists pipelines."""

import re

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.live.destination import deliver_all
from bot.discord.live.front_end import answer_with_job
from bot.discord.options.repositories import Choices, complete_from
from bot.discord.render.pipelines import final_report, listing
from bot.phrases.pipelines import WORDS
from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.pipelines.finding import list_pipelines
from subagents.pipelines.report import RunSummary
from subagents.pipelines.runs.job import PIPELINE, import_runs_module

_PRIVATE = "Show it only to you"
_RUN = "A run's id or its pipeline's name; leave out for your latest"
# One `name=value`. A value is in quotes, or else lasts until the next `name=`.
_INPUT = re.compile(r'([\w-]+)=(?:["“]([^"”]*)["”]|(.*?)),?(?:\s+(?=[\w-]+=)|$)', re.DOTALL)


async def complete_pipeline(interaction: Interaction, typed: str) -> Choices:
    """Suggest the pipelines that this channel sees."""

    async def options(context: Context) -> dict[str, str]:
        return {file.name: file.name for file in await list_pipelines(context)}

    return await complete_from(interaction, typed, options)


async def complete_run(interaction: Interaction, typed: str) -> Choices:
    """Suggest the person's recent runs."""

    async def options(context: Context) -> dict[str, str]:
        runs = await _recent_runs(context)
        return {run.id: f"{run.id} · {WORDS[run.status]} · {run.name}" for run in runs}

    return await complete_from(interaction, typed, options)


class Pipelines(Feature):
    """The commands of `/pipeline`."""

    pipeline = app_commands.Group(
        name="pipeline",
        description="Run a team of subagents that a repository declares.",
        extras={"example": "/pipeline run pipeline: branch-review inputs: base=main"},
    )

    @pipeline.command(name="run")
    @app_commands.describe(
        name="One from .gofer/pipelines, or a YAML file's path",
        inputs='As base=main topic="how refunds work"',
        private=_PRIVATE,
    )
    @app_commands.rename(name="pipeline")
    @app_commands.autocomplete(name=complete_pipeline)
    @answers_errors
    async def start(
        self, interaction: Interaction, name: str, inputs: str = "", private: bool = False
    ) -> None:
        """Run a pipeline."""
        context = await self.begin(interaction, private=private)
        # `asks` lets the run ask people for approvals.
        request = {"name": name, "inputs": parse_inputs(inputs), "asks": True}
        await answer_with_job(interaction, context, PIPELINE, request)

    @pipeline.command()
    @app_commands.describe(
        run=_RUN, repeat="Also run again what may have changed files", private=_PRIVATE
    )
    @app_commands.autocomplete(run=complete_run)
    @answers_errors
    async def resume(
        self, interaction: Interaction, run: str = "", repeat: bool = False, private: bool = False
    ) -> None:
        """Finish a run that failed or was stopped. No completed task runs again."""
        context = await self.begin(interaction, private=private)
        # `asks` lets the run ask people for approvals.
        request = {"resume": run, "repeat": repeat, "asks": True}
        await answer_with_job(interaction, context, PIPELINE, request)

    @pipeline.command()
    @app_commands.describe(run=_RUN, private=_PRIVATE)
    @app_commands.autocomplete(run=complete_run)
    @answers_errors
    async def status(self, interaction: Interaction, run: str = "", private: bool = False) -> None:
        """Show the tasks and results of one of your runs."""
        context = await self.begin(interaction, private=private)
        # The module is slow to load, so it is first imported off the event loop.
        await import_runs_module("history")
        from subagents.pipelines.runs.history import run_status

        await deliver_all(interaction, final_report(await run_status(context, run)))

    @pipeline.command(name="list")
    @app_commands.describe(private=_PRIVATE)
    @answers_errors
    async def list_all(self, interaction: Interaction, private: bool = False) -> None:
        """List this channel's pipelines and your recent runs."""
        context = await self.begin(interaction, private=private)
        names = [file.name for file in await list_pipelines(context)]
        await deliver_all(interaction, listing(names, await _recent_runs(context)))


async def _recent_runs(context: Context) -> list[RunSummary]:
    # The module is slow to load, so it is first imported off the event loop.
    await import_runs_module("history")
    from subagents.pipelines.runs.history import recent_runs

    return await recent_runs(context)


def parse_inputs(text: str) -> dict[str, str]:
    """Return the inputs in a text such as `base=main topic="how refunds work"`, by name."""
    inputs: dict[str, str] = {}
    text = text.strip()
    position = 0
    while position < len(text):
        match = _INPUT.match(text, position)
        if match is None or match[1] in inputs:
            raise UsageError('Write each input once, as base=main topic="how refunds work".')
        name, quoted_value, bare_value = match.groups()
        inputs[name] = quoted_value or bare_value or ""
        position = match.end()
    return inputs
