"""One line that says what a run is doing, for work that has no status of its own."""

from collections.abc import Awaitable, Callable

from subagents.base.text import one_line
from subagents.core.events import (
    Event,
    ModelAsked,
    ModelCalled,
    SearchAdvanced,
    WaitEnded,
    WaitStarted,
)
from subagents.jobs.status import StatusEditor


class ProgressLine:
    """A listener that calls `show` with the line after a `pause`, and again as the line changes.

    Quicker work shows nothing. Call `stop` before showing the result.
    """

    def __init__(self, show: Callable[[str], Awaitable[object]], *, pause: float = 1.0) -> None:
        self._activity = "Working"
        self._wait: WaitStarted | None = None
        self._model = ""
        self._calls_made = 0
        self._calls_ended = 0
        self._editor = StatusEditor(
            show, "", draw=self._draw, is_waiting=lambda: True, pause=lambda: pause
        )
        self._editor.note_news()

    def __call__(self, event: Event) -> None:
        match event:
            case ModelAsked():
                self._model = event.model
                self._calls_made += 1
            case ModelCalled() if not event.usage.cached:
                self._calls_ended += 1
            case SearchAdvanced():
                self._activity = str(event)
            case WaitStarted():
                self._wait = event
            case WaitEnded():
                self._wait = None
            case _:
                return
        self._editor.note_news()

    async def stop(self) -> None:
        await self._editor.freeze()

    def _draw(self) -> str:
        if self._wait:
            return f"Waiting {self._wait.what}"
        if self._calls_ended >= self._calls_made:
            return one_line(self._activity)
        if self._calls_made == 1:
            return f"Asking {self._model}"
        return f"Asking {self._model}: {self._calls_ended} of {self._calls_made} calls answered"
