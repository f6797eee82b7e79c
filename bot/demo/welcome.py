"""The first message in the demo's channel."""

from bot.discord.messages.reply import Reply

_MODEL_COMMANDS = "`/commitmsg`, `/review`, `/search`, `/summarize`, `/explain` and `/ask`"


def welcome(*, on_samples: bool, has_model: bool) -> Reply:
    where = "sample repositories" if on_samples else "your repositories"
    models = (
        f"{_MODEL_COMMANDS} call your model, at its usual price."
        if has_model
        else f"A model key adds {_MODEL_COMMANDS}: set ANTHROPIC_API_KEY or OPENAI_API_KEY."
    )
    return Reply(
        f"**This is the real bot, on {where}.** Type `/radar`, `/standup` or `/help` below, "
        f"pick it from the list, and press the arrow.\n{models}"
    )
