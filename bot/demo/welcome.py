"""The first message in the demo's channel."""

from bot.discord.messages.reply import Reply

_ON_SAMPLES = """\
**This is the real bot, on a sample shop.** Type one and press Enter:
`/radar` finds branches that will collide
`/standup` says who did what
`/gitstatus repo: api` looks closer
`/test repo: api` runs its tests
`/prove repo: api changes: feat/retries` shows that a fix works
`/help` lists the rest"""
_ON_THEIR_OWN = """\
**This is the real bot, on your repositories.** Type `/radar`, `/standup` or `/help` and press \
Enter."""


def welcome(*, on_samples: bool, has_model: bool) -> Reply:
    """Return the greeting, with things to try on the samples or on the visitor's repositories."""
    if on_samples:
        greeting = _ON_SAMPLES
        tasks = "`/review repo: api` (it has a bug) or `@Gofer fix the refund check`"
    else:
        greeting = _ON_THEIR_OWN
        tasks = "`/review`, `/commitmsg` or `@Gofer what changed this week?`"
    if has_model:
        return Reply(f"{greeting}\nTry {tasks}. Those call your model, at its usual price.")
    return Reply(f"{greeting}\nWith ANTHROPIC_API_KEY or OPENAI_API_KEY set, try {tasks}.")
