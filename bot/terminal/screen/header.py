"""The top line: model, tokens, cost and running subagents."""

from textual.content import Content
from textual.widgets import Static

from bot.phrases import dollars
from subagents.base.text import count, one_line, shorten
from subagents.core.usage import Usage


class Header(Static):
    """The line at the top of the screen."""

    def show(self, model: str, spent: Usage, running: int) -> None:
        """Show the model, what was spent, and how many subagents are `running`."""
        facts = f"{count(spent.tokens, 'token')} · {dollars(spent.cost_usd)}"
        facts += f" · {count(running, 'subagent')} running"
        # A local model's name can be a whole path, and it must not push the figures out.
        name = shorten(one_line(model), max(self.app.size.width - len(facts) - 5, 10))
        drawn = Content.assemble((name, "bold"), f" · {facts}")
        if self.content != drawn:
            self.update(drawn, layout=False)
