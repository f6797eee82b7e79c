"""`/pipeline`."""

import logging
import re
from collections.abc import Sequence

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.live.approval import asking
from bot.discord.live.destination import Destination
from bot.discord.live.pipelines import load, show_run, take_up
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import Choices, complete_from
from bot.discord.render.pipelines import final_report, listing, problems_of
from bot.phrases.pipelines import WORDS
from subagents.base.errors import GoferError, UsageError
from subagents.engine import Context
from subagents.pipelines.finding import find_pipeline, list_pipelines
from subagents.pipelines.problems import PipelineError
from subagents.pipelines.report import RunSummary

log = logging.getLogger(__name__)

_PRIVATE = "Show it only to you"
_RUN = "A run's id or its pipeline's name; leave out for your latest"
_INPUT = re.compile(r'([\w-]+)=(?:["“]([^"”]*)["”]|(.*?)),?(?:\s+(?=[\w-]+=)|$)', re.DOTALL)


async def complete_pipeline(interaction: Interaction, typed: str) -> Choices:
    async def options(context: Context) -> dict[str, str]:
        return {file.name: file.name for file in await list_pipelines(context)}

    return await complete_from(interaction, typed, options)


async def complete_run(interaction: Interaction, typed: str) -> Choices:
    async def options(context: Context) -> dict[str, str]:
        runs = await _recent_runs(context)
        return {run.id: f"{run.id} · {WORDS[run.status]} · {run.name}" for run in runs}

    return await complete_from(interaction, typed, options)


class Pipelines(Feature):
    pipeline = app_commands.Group(
        name="pipeline",
        description="Run a team of subagents that a repository declares.",
        extras={"example": "/pipeline run pipeline: branch-review inputs: base=main"},
    )

    _has_recovered = False

    @Feature.listener()
    async def on_ready(self) -> None:
        if self._has_recovered or not self.bot.engine.database.exists:
            return
        self._has_recovered = True
        await load("orphans")
        from subagents.pipelines.runs.orphans import undelivered

        try:
            for run, address in (await undelivered(self.bot.engine.database)).items():
                self.keep_going(take_up(self.bot, run, address))
        except GoferError as error:
            log.warning("Interrupted pipelines were not taken up. %s", error)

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
        destination, context = await self._open(interaction, private)
        given = parse_inputs(inputs)
        file = await find_pipeline(context, name)
        try:
            pipeline = await file.load(context)
        except PipelineError as error:
            return await _post(destination, problems_of(error))
        await load("hosting")
        from subagents.pipelines.runs.hosting import start_run

        async def run() -> None:
            holder = file.repository.name if file.repository else None
            async with start_run(context, pipeline, given, repository=holder) as started:
                await show_run(destination, context, started)

        return await self.keep_going(run())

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
        destination, context = await self._open(interaction, private)
        await load("hosting")
        from subagents.pipelines.runs.history import find_run
        from subagents.pipelines.runs.hosting import resume_run

        async def go_on() -> None:
            found = await find_run(context, run, unfinished=True)
            async with resume_run(context, found, repeat=repeat) as resumed:
                await show_run(destination, context, resumed)

        await self.keep_going(go_on())

    @pipeline.command()
    @app_commands.describe(run=_RUN, private=_PRIVATE)
    @app_commands.autocomplete(run=complete_run)
    @answers_errors
    async def status(self, interaction: Interaction, run: str = "", private: bool = False) -> None:
        """Show the tasks and results of one of your runs."""
        destination, context = await self._open(interaction, private)
        await load("history")
        from subagents.pipelines.runs.history import run_status

        await _post(destination, final_report(await run_status(context, run)))

    @pipeline.command(name="list")
    @app_commands.describe(private=_PRIVATE)
    @answers_errors
    async def list_all(self, interaction: Interaction, private: bool = False) -> None:
        """List this channel's pipelines and your recent runs."""
        destination, context = await self._open(interaction, private)
        names = [file.name for file in await list_pipelines(context)]
        await _post(destination, listing(names, await _recent_runs(context)))

    async def _open(self, interaction: Interaction, private: bool) -> tuple[Destination, Context]:
        context = await self.begin(interaction, private=private)
        destination = Destination.of_command(interaction, private=private)
        return destination, asking(context, destination)


async def _post(destination: Destination, replies: Sequence[Reply]) -> None:
    for reply in replies:
        await destination.hand_over(reply)


async def _recent_runs(context: Context) -> list[RunSummary]:
    await load("history")
    from subagents.pipelines.runs.history import recent_runs

    return await recent_runs(context)


def parse_inputs(text: str) -> dict[str, str]:
    given = dict[str, str]()
    text = text.strip()
    at = 0
    while at < len(text):
        match = _INPUT.match(text, at)
        if match is None or match[1] in given:
            raise UsageError('Write each input once, as base=main topic="how refunds work".')
        given[match[1]] = match[2] or match[3] or ""
        at = match.end()
    return given
