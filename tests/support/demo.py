"""`gofer demo` as a process, and a visitor to its page."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
# Any attempt to reach the real Discord fails.
PROGRAM = """
import discord
discord.http.Route.BASE = discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = ""
from bot.terminal.app import main
main()
"""


@contextmanager
def running_demo(*options, **variables):
    """Gives the page's address. Afterwards Ctrl-C must end the demo cleanly."""
    command = [sys.executable, "-c", PROGRAM, "demo", "--no-browser", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | variables, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            print(errors := process.communicate()[1])
    assert process.returncode == 0
    assert "Traceback" not in errors


class Visitor:
    def __init__(self, page):
        self.page = page
        self.channel = page.locator("#channel-message-list")

    def slash(self, command, **options):
        # The page drops clicks that come while it redraws, so each is repeated until it takes.
        composer = self.page.locator("#channel-composer-input")
        composer.wait_for()
        while composer.is_visible():
            composer.fill(f"/{command}")
            self._nudge("#command-picker-listbox [role=option]")
        for name, value in options.items():
            field = self.page.locator(f'.command-option-input[data-option="{name}"]')
            if not field.count():
                if not self.page.locator("#command-suggestion-listbox").count():
                    self.page.locator(".command-ghost").click()
                self.page.locator("#command-suggestion-listbox").get_by_text(name).first.click()
            field.fill(value)
        while not composer.is_visible():
            self._nudge("#send-message")

    def press(self, label):
        self._wait_until_ready()
        self.channel.get_by_role("button", name=label, exact=True).last.click()

    def sees(self, text):
        self.channel.get_by_text(text).filter(visible=True).last.wait_for()

    def _nudge(self, selector):
        self.page.evaluate("it => document.querySelector(it)?.click()", selector)
        self.page.wait_for_timeout(200)

    def _wait_until_ready(self):
        while not self.page.evaluate("Boolean(window.simcordPreview?.ready)"):
            self.page.wait_for_timeout(50)


@contextmanager
def visiting(url, width=1100, height=760):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(60_000)
        page.goto(url)
        yield Visitor(page)
        browser.close()
