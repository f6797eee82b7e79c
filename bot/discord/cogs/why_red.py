"""The "Why red?" button of a status card."""

from bot.discord.cogs.explain import answer
from bot.discord.feature import Feature, Interaction, action
from bot.discord.reply import chosen
from bot.discord.repositories import find_by_key
from subagents.github.failures import failure_of_commit
from subagents.reading.material import from_text
from subagents.registry import run_step


class WhyRed(Feature):
    @action("why-red")
    async def why_red(self, interaction: Interaction, argument: str) -> None:
        key, _, sha = (argument or chosen(interaction)[0]).partition(":")
        is_private = bool(interaction.message and interaction.message.flags.ephemeral)
        context = await self.begin(interaction, private=is_private)
        repository = find_by_key(context, key)
        found = await run_step(
            context, "find_failure", lambda step: failure_of_commit(step, repository, sha)
        )
        failure = found.result
        log = from_text(failure.name, failure.text)
        await answer(
            interaction, context, log, repository.name, failure.revision, notices=found.notices
        )
