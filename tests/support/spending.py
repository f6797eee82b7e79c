"""Model calls of a known cost."""

from dataclasses import dataclass, replace

from subagents.runner.prompt import Prompt
from tests.support.model_server import Say

MEMBER = {"guild_id": "10", "channel_id": "20", "user_id": "1"}


@dataclass
class Word:
    word: str


def costing(usd, **options):
    """A reply that costs `usd` on Haiku, which takes a dollar for a million tokens in."""
    return Say(output={"word": "done"}, tokens=(round(usd * 1e6), 0), **options)


async def ask(context, *, reserving=0.001, task="summarize", content="Say a word.", cache=False):
    """One call that reserves a little over `reserving` dollars on Haiku. Gives its notices."""
    prompt = Prompt(
        instructions="Answer.", content=content, output=Word, max_tokens=round(reserving * 2e5)
    )
    async with replace(context, use_cache=cache).step(task) as step:
        await context.engine.runner.ask(step, prompt)
        return step.span.notices
