"""Each subagent in two lines, under the one that started it."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from bot.phrases import percent
from bot.phrases.delegation import how_many_done
from bot.terminal.chat.activity import progress_bar
from subagents.agents.progress import Step, parallel_run
from subagents.base.text import one_line

_WIDTH = 30
_TURNS_BAR_WIDTH = 6
_LINES_PER_SUBAGENT = 2
_ICONS_AND_STYLES = {
    "pending": ("○", "dim"),
    "running": ("●", "$text-primary"),
    "asking": ("?", "$text-warning"),
    "completed": ("✓", "$text-success"),
    "stopped": ("■", "dim"),
    "error": ("✗", "$text-error"),
}


class Sidebar(VerticalScroll):
    """The pane that lists the subagents."""

    def compose(self) -> ComposeResult:
        yield Static(Content.styled("Subagents", "bold"), id="tally")
        yield Static(id="steps")

    def show(self, steps: Sequence[Step]) -> None:
        """Show these subagents, redrawing only what has changed."""
        heading = Content.styled(how_many_done(parallel_run(steps)) or "Subagents", "bold")
        if any(step.context_share is not None for step in steps):
            heading = _with_right_column(heading, "% of ctx")
        tally = self.query_one("#tally", Static)
        if tally.content != heading:
            tally.update(heading, layout=False)
        lines = [line for step in steps for line in (_title_line(step), _detail_line(step))]
        drawn = Content("\n").join(lines or [Content.styled("None at work.", "dim")])
        listing = self.query_one("#steps", Static)
        if listing.content != drawn:
            listing.update(drawn)
            self._keep_work_in_sight(steps)

    def _keep_work_in_sight(self, steps: Sequence[Step]) -> None:
        """Scroll to the first subagent at work, unless the person is using the pane.

        Finished subagents stay for minutes, and would push the others out of view.
        """
        first_running = next(
            (index for index, step in enumerate(steps) if step.ended is None), None
        )
        if first_running is not None and not (self.has_focus or self.is_mouse_over):
            self.scroll_to(y=_LINES_PER_SUBAGENT * first_running, animate=False)


def _title_line(step: Step) -> Content:
    """Return a subagent's first line: its icon and label, indented by depth, and its state."""
    state: str = step.state
    if step.stopped:
        state = "stopped"
    elif step.approvals:
        state = "asking"
    icon, style = _ICONS_AND_STYLES[state]
    tree_prefix = "  " * (step.depth - 2) + "└ " if step.depth > 1 else ""
    name = Content.assemble(tree_prefix, (icon, style), f" {one_line(step.label)}")
    return _with_right_column(name, state, style)


def _detail_line(step: Step) -> Content:
    """Return a subagent's second line: its turns, what it is doing, and its context's use."""
    if step.usage.cached and step.ended:
        return Content.assemble("  " * step.depth, ("from the cache", "dim"))
    turns = Content()
    if step.max_turns:
        styled_bar = (
            progress_bar(step.turn, step.max_turns, _TURNS_BAR_WIDTH),
            "dim" if step.ended else "$text-primary",
        )
        turns = Content.assemble(styled_bar, f" {step.turn}/{step.max_turns} ")
    if step.wait:
        doing = str(step.wait)
    elif step.tool:
        doing = f"{step.tool.tool} {step.tool.summary}"
    elif step.ended:
        doing = step.error or f"{step.seconds:.1f} s"
    else:
        doing = str(step.thought or step.plan or step.name)
    line = Content.assemble("  " * step.depth, turns, (one_line(doing), "dim"))
    return (
        line
        if step.context_share is None
        else _with_right_column(line, percent(step.context_share))
    )


def _with_right_column(left: Content, right: str, style: str = "dim") -> Content:
    """Fit `left` into the pane's width, with `right` at the line's end."""
    left_width = _WIDTH - len(right) - 1
    return Content.assemble(left.truncate(left_width, ellipsis=True, pad=True), " ", (right, style))
