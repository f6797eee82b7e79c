"""`gofer` as a process of its own, and its screen under Textual's pilot."""

import asyncio
import os
import pty
import select
import subprocess
import sys
import termios
from contextlib import asynccontextmanager, contextmanager

from bot.terminal.screen.app import ChatApp

GOFER = [sys.executable, "-c", "from bot.terminal.app import main; main()"]
PATIENCE = 90


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor, self.process, self.seen = descriptor, process, ""
        self._read_to = 0

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        """Read on until `text` shows, after what was expected last."""
        while (found := self.seen.find(text, self._read_to)) < 0:
            assert self._read(PATIENCE), f"Expected {text!r} after {self.seen[-2000:]!r}"
        self._read_to = found + len(text)

    def drain(self, seconds):
        """Read on until it has been quiet for that long."""
        while self._read(seconds):
            pass

    def _read(self, seconds):
        is_ready = select.select([self._descriptor], [], [], seconds)[0]
        self.seen += os.read(self._descriptor, 65_536).decode("latin-1") if is_ready else ""
        return is_ready


@contextmanager
def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*GOFER, *arguments], **streams) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)


class Viewer:
    """Someone who types, and reads only what is drawn."""

    def __init__(self, pilot):
        self.app, self.press, self.click = pilot.app, pilot.press, pilot.click

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    async def send(self, message):
        self.app.query_one("Composer").insert(message)
        await self.press("enter")

    async def sees(self, *texts, gone=None):
        try:
            async with asyncio.timeout(PATIENCE):
                while not all(text in self.text for text in texts) or (gone and gone in self.text):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise AssertionError(f"Expected {texts} without {gone!r} in:\n{self.text}") from None


@asynccontextmanager
async def viewing(context, prompt="", key="terminal:test"):
    async with ChatApp(context, key, prompt).run_test(size=(80, 24)) as pilot:
        yield Viewer(pilot)
