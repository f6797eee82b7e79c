"""The "Why red?" button of a status card, the inbox and an alert."""

import asyncio

from bot.discord.cogs.explain import answer
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action
from bot.discord.interaction.responses import is_private, selected_values
from bot.discord.options.repositories import find_by_key
from bot.discord.render.searches import find_commit_controls
from subagents.core.outcome import run_step
from subagents.inputs.ci_failures import failure_of_commit
from subagents.inputs.material import from_text


class WhyRed(Feature):
    """The "Why red?" button and menu."""

    @action("why-red")
    async def why_red(self, interaction: Interaction, argument: str) -> None:
        """Explain the failed checks of the commit that a control names as `KEY:SHA`."""
        key, _, sha = (argument or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        repository = find_by_key(context, key)
        outcome = await run_step(
            context, "find_failure", lambda step: failure_of_commit(step, repository, sha)
        )
        failure = outcome.result
        log = await asyncio.to_thread(from_text, failure.name, failure.text)
        await answer(
            interaction,
            context,
            log,
            repository.name,
            failure.revision,
            notices=outcome.notices,
            breakage=failure.breakage,
            extra_controls=find_commit_controls({(repository.name, sha): repository.name}),
        )
