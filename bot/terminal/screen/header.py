"""The top line: model, tokens, cost and running subagents."""

from textual.content import Content
from textual.widgets import Static

from bot.phrases import dollars
from subagents.base.text import count, one_line, shorten
from subagents.core.usage import Usage

# The columns taken by the line's padding and by the " · " after the model's name.
_SPACING_COLUMNS = 5
_LEAST_NAME_COLUMNS = 10


class Header(Static):
    """The line at the top of the screen."""

    def show(self, model: str, spent: Usage, running: int) -> None:
        """Show the model, what was spent, and how many subagents are `running`."""
        facts = f"{count(spent.tokens, 'token')} · {dollars(spent.cost_usd)}"
        facts += f" · {count(running, 'subagent')} running"
        # A local model's name can be a whole path, and it must not push the figures out.
        name_columns = max(self.app.size.width - len(facts) - _SPACING_COLUMNS, _LEAST_NAME_COLUMNS)
        name = shorten(one_line(model), name_columns)
        drawn = Content.assemble((name, "bold"), f" · {facts}")
        if self.content != drawn:
            self.update(drawn, layout=False)
