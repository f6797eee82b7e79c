"""The first message in the demo's channel."""

from bot.discord.messages.reply import Reply

_ON_SAMPLES = """\
**This is the real bot, on a sample shop.** Type one and press Enter:
`/radar` finds branches that will collide
`/standup` says who did what
`/gitstatus repo: api` looks closer
`/help` lists the rest"""
_ON_THEIR_OWN = """\
**This is the real bot, on your repositories.** Type `/radar`, `/standup` or `/help` and press \
Enter."""


def welcome(*, on_samples: bool, has_model: bool) -> Reply:
    tasks = (
        "`/review repo: api` (it has a bug) or `@Gofer fix the refund check`"
        if on_samples
        else "`/review`, `/commitmsg` or `@Gofer what changed this week?`"
    )
    models = (
        f"Try {tasks}. Those call your model, at its usual price."
        if has_model
        else f"With ANTHROPIC_API_KEY or OPENAI_API_KEY set, try {tasks}."
    )
    return Reply(f"{_ON_SAMPLES if on_samples else _ON_THEIR_OWN}\n{models}")
